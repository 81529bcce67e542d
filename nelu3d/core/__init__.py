"""What every layer shares: errors, progress, the camera model, the board and the file formats."""
