"""What is done with a finished mesh: picking, distances, fits, cropping, comparison with CAD, and export."""
