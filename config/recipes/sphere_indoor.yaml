# Narrow enough to train on a CPU, from RGB-D frames.
network: spherical
architecture:
  radius_m: 0.08
  encoder: [32, 64, 96, 128, 128]
  decoder: [32, 48, 64, 96, 96]
  head: 48
  dropout: 0
  density: false
epochs: 90
optimiser: muon
learning_rate: 0.007
weight_decay: 0.1
batch_size: 6
scaling: 0.15
joined: 0.1
held_out: 0.05
