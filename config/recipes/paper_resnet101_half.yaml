extends: paper_resnet101
architecture:
  trunk: {image_pixels: 65536}  # 256x256
  point_grid: 64
