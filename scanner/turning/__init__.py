"""Taking the views of a whole object: the table turns, and the part is turned over by hand."""
