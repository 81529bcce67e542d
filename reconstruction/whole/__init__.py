"""Each view of a whole object is solved alone, and then `merging.py` makes one surface of them all."""
