architecture:
  trunk:
    repository: facebook/dinov2-small
    revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
    image_pixels: 115248  # 392x294
stages:
  - {epochs: 12, learning_rate: 0.003, scales: 1}
  - {epochs: 2, learning_rate: 0.002, inherited_rate: 0.2}
