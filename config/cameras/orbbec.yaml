# orbbec_camera, with or without depth_registration.
/**:
  ros__parameters:
    colour_topic: camera/color/image_raw
    depth_topic: camera/depth/image_raw
