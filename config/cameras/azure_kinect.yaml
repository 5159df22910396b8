# azure_kinect_ros_driver, with color_enabled and depth_enabled.
/**:
  ros__parameters:
    colour_topic: rgb/image_raw
    depth_topic: depth_to_rgb/image_raw
