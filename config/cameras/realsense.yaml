# realsense2_camera as it starts by default. pvmap registers its depth, by the driver's TF.
/**:
  ros__parameters:
    colour_topic: camera/camera/color/image_raw
    depth_topic: camera/camera/depth/image_rect_raw
