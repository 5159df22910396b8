"""Recordings that are folders of image files."""
