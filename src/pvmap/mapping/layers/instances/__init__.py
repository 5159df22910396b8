"""Divides a map's voxels into instances, and judges the class of each. See docs/objects.md."""
