# Gazebo's rgbd_camera sensor with the topic rgbd_camera, through ros_gz_bridge.
/**:
  ros__parameters:
    colour_topic: rgbd_camera/image
    depth_topic: rgbd_camera/depth_image
