# kinect2_bridge (iai_kinect2 and its ROS 2 ports), at qhd.
/**:
  ros__parameters:
    colour_topic: kinect2/qhd/image_color_rect
    depth_topic: kinect2/qhd/image_depth_rect
