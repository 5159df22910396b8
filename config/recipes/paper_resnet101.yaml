extends: paper_vgg16
architecture:
  trunk: {family: resnet, repository: microsoft/resnet-101, taps: [1, 2, 3, 4]}
