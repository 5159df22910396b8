"""Building blocks. Every map is channels-last: (batch, rows, columns, channels)."""

from torch import Tensor, nn
from torch.nn import functional


class ConvStack(nn.Sequential):
    """Conv + BN + ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class PointStack(nn.Sequential):
    """FC + BN + ReLU, with one set of weights for all points or pixels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        linear = nn.Linear(inputs, outputs, bias=False)
        super().__init__(linear, nn.BatchNorm1d(outputs), nn.ReLU(inplace=True))

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.flatten(0, -2)).unflatten(0, features.shape[:-1])


def silent_linear(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts at zero, so that adding it leaves a trained network as it was."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def resized(features: Tensor, like: Tensor) -> Tensor:
    planes = features.permute(0, 3, 1, 2)
    return functional.interpolate(planes, like.shape[1:3], mode="bilinear").permute(0, 2, 3, 1)


def halved(features: Tensor) -> Tensor:
    return functional.avg_pool2d(features.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


def gathered(features: Tensor, side: int) -> Tensor:
    """Squares of side x side cells: (batch, rows / side, columns / side, side * side, channels)."""
    return features.unflatten(2, (-1, side)).unflatten(1, (-1, side)).transpose(2, 3).flatten(3, 4)


def spread_out(squares: Tensor, side: int) -> Tensor:
    """The inverse of `gathered`."""
    return squares.unflatten(3, (side, side)).transpose(2, 3).flatten(3, 4).flatten(1, 2)
