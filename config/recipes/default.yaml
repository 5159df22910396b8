architecture:
  trunk:
    repository: facebook/dinov2-small
    revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
    image_pixels: 115248  # 392x294
  skip_width: 48
  skip_split: 2
held_out: 0.05  # enough to fit the temperature on
stages:
  - {epochs: 14, learning_rate: 0.003, scales: 1}
  - {epochs: 4, learning_rate: 0.005, scales: 2, inherited_rate: 0.2}
  - {epochs: 2, learning_rate: 0.004, inherited_rate: 0.1}
