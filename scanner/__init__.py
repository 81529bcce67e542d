"""Work on an open rig, on recordings, and on the workspace that keeps them."""
