"""Tracking: aligning each frame with the anchors near it."""
