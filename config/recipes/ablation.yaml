# The fast model's network, trained briefly. benchmarks/ablation.py varies it.
extends: fast
held_out: 0.15
stages:
  - {epochs: 2, learning_rate: 0.003, scales: 1}
  - {epochs: 4, learning_rate: 0.005, inherited_rate: 0.4}
