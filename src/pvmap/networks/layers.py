"""Shared layers. Every feature map is channels-last: (batch, rows, columns, channels)."""

from torch import Tensor, nn
from torch.nn import functional


class ConvStack(nn.Sequential):
    """A convolution, batch normalisation and ReLU, which keep the map's size."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class PointStack(nn.Sequential):
    """A linear layer, batch normalisation and ReLU, shared by all points or pixels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        linear = nn.Linear(inputs, outputs, bias=False)
        super().__init__(linear, nn.BatchNorm1d(outputs), nn.ReLU(inplace=True))

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.flatten(0, -2)).unflatten(0, features.shape[:-1])


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """Returns a zero-initialised linear layer, which leaves a trained network's output as it is."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def resized(features: Tensor, like: Tensor) -> Tensor:
    """Resizes a map bilinearly to the rows and columns of `like`."""
    planes = features.permute(0, 3, 1, 2)
    return functional.interpolate(planes, like.shape[1:3], mode="bilinear").permute(0, 2, 3, 1)


def halved(features: Tensor) -> Tensor:
    """Halves a map's rows and columns by average pooling."""
    return functional.avg_pool2d(features.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


def to_squares(features: Tensor, side: int) -> Tensor:
    """Groups cells into squares: (batch, rows / side, columns / side, side * side, channels)."""
    return features.unflatten(2, (-1, side)).unflatten(1, (-1, side)).transpose(2, 3).flatten(3, 4)


def from_squares(squares: Tensor, side: int) -> Tensor:
    """Lays squares of cells out as one map again, which is the inverse of `to_squares`."""
    return squares.unflatten(3, (side, side)).transpose(2, 3).flatten(3, 4).flatten(1, 2)
