"""Recordings that are ROS 1 or ROS 2 bags."""
