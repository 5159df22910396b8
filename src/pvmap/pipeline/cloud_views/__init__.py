"""Rendered views of a point cloud, through which it is labelled and mapped like a recording."""
