"""From photographs to normalised colours, each with its uncertainty."""
