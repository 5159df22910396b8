"""Keyframe selection: choosing the frames that are worth labelling and mapping."""
