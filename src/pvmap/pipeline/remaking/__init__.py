"""Makes a new map from the keyframes of stored ones: merging and relabelling."""
