# The paper's network and training (sections 3 and 4.2), at full size, on a frozen trunk.
architecture:
  trunk:
    family: vgg16
    repository: timm/vgg16.tv_in1k
    taps: [2, 3, 4, 5]  # pool2 to pool5
    image_pixels: 262144  # 512x512
  context_taps: 1
  context_layers: 6
  context_width: 512
  context_kernel: 5
  point_grid: 128
  point_width: 64
  geometry: position
  fusion: softmax_as_printed
  guided: false
augmentation: {views: 4, zoom: [0.9, 1.1], roll_chance: 0, exposure: 0, blur_chance: 0, hole_chance: 0}
optimiser: sgd
batch_size: 10
weight_decay: 0.0005
feature_dropout: 0
fusion_rate: 1
keep_priors: false
# The paper gives no lengths. New weights learn at 0.01, and inherited ones at a tenth of that.
stages:
  - {branch: pixel, epochs: 60, learning_rate: 0.01, policy: step}
  - {branch: voxel, epochs: 30, learning_rate: 0.01, policy: polynomial}
  - {fusions: 1, epochs: 10, learning_rate: 0.01, policy: polynomial, inherited_rate: 0.1}
  - {fusions: 2, epochs: 10, learning_rate: 0.01, policy: polynomial, inherited_rate: 0.1}
  - {fusions: 3, epochs: 10, learning_rate: 0.01, policy: polynomial, inherited_rate: 0.1}
