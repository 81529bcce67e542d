"""The bundle adjustment of the camera's intrinsics, the board's shape and its poses, and the views that it needs."""
