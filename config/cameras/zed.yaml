# zed_wrapper 5.1 or later. Before that, colour was zed/zed_node/rgb/image_rect_color.
/**:
  ros__parameters:
    colour_topic: zed/zed_node/rgb/color/rect/image
    depth_topic: zed/zed_node/depth/depth_registered
