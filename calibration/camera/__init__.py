"""The camera's intrinsics and response."""
