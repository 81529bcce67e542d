"""What the window and the viewer share: starting an Open3D window, and laying out and drawing its controls."""
