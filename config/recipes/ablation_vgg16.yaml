# The paper's VGG-16 network at half size, with a narrow context stack that a CPU can train.
extends: ablation
architecture:
  trunk: {family: vgg16, repository: timm/vgg16.tv_in1k, revision: main, taps: [2, 3, 4, 5], image_pixels: 65536}
  context_taps: 1
  context_layers: 6
  context_kernel: 5
  context_width: 96
  skip_split: 1
augmentation: {views: 1}
stages:
  - {epochs: 3, learning_rate: 0.003, scales: 1}
  - {epochs: 2, learning_rate: 0.005, inherited_rate: 0.4}
