architecture:
  trunk:
    repository: facebook/dinov2-base
    revision: f9e44c814b77203eaa57a6bdbbd535f21ede1415
    image_pixels: 150528  # 448x336
  skip_width: 48
  skip_split: 2
  window: 5
augmentation: {views: 2}
feature_dropout: 0.2
held_out: 0.05  # enough to fit the temperature on
stages:
  - {epochs: 8, learning_rate: 0.003, scales: 1}
  - {epochs: 2, learning_rate: 0.005, scales: 2, inherited_rate: 0.2}
  - {epochs: 1, learning_rate: 0.004, inherited_rate: 0.1}
