architecture:
  trunk:
    repository: facebook/dinov2-base
    revision: f9e44c814b77203eaa57a6bdbbd535f21ede1415
    image_pixels: 150528  # 448x336
  skip_width: 48
  skip_split: 2
  window: 5
augmentation: {views: 3, zoom: [0.7, 1.3], blur_chance: 0.35, low_chance: 0.3}
feature_dropout: 0.2
lovasz_weight: 1
held_out: 0.05  # enough to fit the temperature on
stages:
  - {epochs: 4, learning_rate: 0.003, scales: 1}
  - {epochs: 2, learning_rate: 0.005, scales: 2, inherited_rate: 0.2}
  - {epochs: 1, learning_rate: 0.004, inherited_rate: 0.1}
  - {epochs: 4, learning_rate: 0.0007, trunk_rate: 0.0003}
