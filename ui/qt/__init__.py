"""What the window and the viewer share: the theme, common arrangements of Qt's widgets, and work in the background."""
