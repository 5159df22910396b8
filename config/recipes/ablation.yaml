# The fast model's network, trained briefly on a frozen backbone. benchmarks/ablation.py varies it.
extends: fast
augmentation: {views: 5, zoom: [0.8, 1.4], blur_chance: 0.2, low_chance: 0}
lovasz_weight: 0
held_out: 0.15
stages:
  - {epochs: 2, learning_rate: 0.003, scales: 1}
  - {epochs: 4, learning_rate: 0.005, inherited_rate: 0.4}
