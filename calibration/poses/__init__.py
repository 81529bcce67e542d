"""Where the board was at each stop."""
