"""Where the camera is, and which frames are worth labelling."""
