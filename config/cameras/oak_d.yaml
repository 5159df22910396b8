# depthai_ros_driver 2 or 3 as it starts by default, with depth aligned to colour.
/**:
  ros__parameters:
    colour_topic: oak/rgb/image_raw
    depth_topic: oak/stereo/image_raw
