"""Work on an open rig, the workspace, patterns and inspection."""
