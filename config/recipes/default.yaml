architecture:
  trunk:
    repository: facebook/dinov2-small
    revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
    image_pixels: 115248  # 392x294
  skip_width: 48
  skip_split: 2
augmentation: {views: 8, zoom: [0.7, 1.4], blur_chance: 0.35, low_chance: 0.25}
lovasz_weight: 1
held_out: 0.05  # enough to fit the temperature on
stages:
  - {epochs: 6, learning_rate: 0.003, scales: 1}
  - {epochs: 2, learning_rate: 0.005, scales: 2, inherited_rate: 0.2}
  - {epochs: 1, learning_rate: 0.004, inherited_rate: 0.1}
  - {epochs: 12, learning_rate: 0.0007, trunk_rate: 0.0003}
