extends: default
architecture:
  trunk: {image_pixels: 43316}  # 238x182
  point_grid: 64
  window: 5
augmentation: {views: 5}
fusion_rate: 1  # for this model it does as well as the usual 0.03 on 13 classes, and better on 40
stages:
  - {epochs: 15, learning_rate: 0.003, scales: 1}
  - {epochs: 5, learning_rate: 0.005, inherited_rate: 0.2}
