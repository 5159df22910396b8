architecture:
  trunk:
    repository: facebook/dinov2-small
    revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
    image_pixels: 43316  # 238x182
  skip_width: 48
  skip_split: 2
  point_grid: 64
  window: 5
augmentation: {views: 10, zoom: [0.7, 1.7], blur_chance: 0.35, low_chance: 0.3}
fusion_rate: 1  # for this model it does as well as the usual 0.03 on 13 classes, and better on 40
lovasz_weight: 1
held_out: 0.05  # enough to fit the temperature on
stages:
  - {epochs: 8, learning_rate: 0.003, scales: 1}
  - {epochs: 3, learning_rate: 0.005, inherited_rate: 0.2}
  - {epochs: 12, learning_rate: 0.0007, trunk_rate: 0.0003}
