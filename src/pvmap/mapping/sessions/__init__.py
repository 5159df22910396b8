"""Places and moves the keyframes of all sessions, by the pose graph."""
