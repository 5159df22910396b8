"""Reading frames and given poses from ROS bags, image folders and ROS messages."""
