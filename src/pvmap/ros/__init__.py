"""The ROS 2 nodes, each a thin wrapper of one stage."""
