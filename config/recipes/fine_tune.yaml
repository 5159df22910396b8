# For some 50 of your own frames. The architecture is that of the model given with --from.
augmentation: {views: 4}
batch_size: 4
held_out: 0.2
stages:
  - {epochs: 16, learning_rate: 0.001}
