"""Sources of frames: folders, messages and the built-in room."""
