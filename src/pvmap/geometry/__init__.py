"""Camera model, poses, surfaces and the records that pass between stages."""
