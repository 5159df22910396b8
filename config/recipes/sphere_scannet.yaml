# The paper's network at full size, for a GPU.
network: spherical
epochs: 300
learning_rate: 0.002
