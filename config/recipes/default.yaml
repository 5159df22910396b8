architecture:
  trunk:
    repository: facebook/dinov2-small
    revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
    image_pixels: 115248  # 392x294
  skip_width: 48
  skip_split: 2
start_from: fast  # tuning the backbone at this size would take three times as long
augmentation: {views: 4, zoom: [0.7, 1.3], blur_chance: 0.35, low_chance: 0.3}
lovasz_weight: 1
held_out: 0.05  # enough to fit the temperature on
stages:
  - {epochs: 3, learning_rate: 0.001, scales: 1}
  - {epochs: 3, learning_rate: 0.003, scales: 2, inherited_rate: 0.2}
  - {epochs: 3, learning_rate: 0.003, inherited_rate: 0.1}
