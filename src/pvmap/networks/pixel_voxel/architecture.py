"""The hyperparameters that decide a Pixel-Voxel network's layers and its input."""

import math
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from pvmap.common.text_files import Strict


class BackboneSpec(Strict):
    """Names a pretrained image network, and the layers (taps) that PixelNet reads."""

    family: Literal["dinov2", "vgg16", "resnet"] = "dinov2"
    repository: str = Field("facebook/dinov2-small", pattern=r"^[\w.-]+/[\w.-]+$")
    revision: str = Field("main", pattern=r"^[\w.-]+$")
    sha256: str = ""  # of the weights file; training records it, so other weights are refused
    # Layers or stages, shallow to deep: three for the skips, then the context stack's.
    taps: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (6, 9, 11, 12)
    image_pixels: int = Field(392 * 294, ge=64 * 64, le=1024 * 1024)

    def image_size(self, width: int, height: int) -> tuple[int, int]:
        """Returns an input (width, height) in whole strides, with about `image_pixels` pixels.

        It keeps the image's aspect ratio as nearly as the stride allows.
        """
        stride = 14 if self.family == "dinov2" else 32
        rows = max(round(math.sqrt(self.image_pixels * height / width) / stride), 1)
        return max(round(rows * width / height), 1) * stride, rows * stride


class Architecture(Strict):
    """The structure of a Pixel-Voxel network. The `trunk` field describes its backbone."""

    trunk: BackboneSpec = BackboneSpec()

    context_taps: int = Field(4, ge=1, le=4)  # how many of the deepest taps the context stack reads
    context_layers: int = Field(3, ge=1, le=12)
    context_width: int = Field(128, ge=1, le=1024)
    context_kernel: Literal[1, 3, 5] = 3
    skip_width: int = Field(64, ge=1, le=1024)
    skip_split: int = Field(1, ge=1, le=4)  # a skip scores each patch as split x split cells

    voxelnet: bool = True  # without it, PixelNet stands alone
    # The side of the finest square grid of points; 128 gives the paper's 16384, 4096 and 1024.
    point_grid: int = Field(128, ge=8, le=512, multiple_of=4)
    point_width: int = Field(32, ge=1, le=1024)
    # "position" is the paper's input; "surface" adds heights and normals.
    geometry: Literal["none", "position", "surface"] = "surface"
    # Equation 7's softmax runs over all channels as printed, or over the modalities of each class.
    fusion: Literal["equal", "softmax_as_printed", "softmax_per_class"] = "softmax_per_class"
    guided: bool = True  # points also feed the context stack and steer the upsampling
    window: Literal[3, 5] = 3  # the side of guided upsampling's window, in coarse cells

    @model_validator(mode="after")
    def _refuse_maps_of_different_sizes(self) -> Self:
        if self.trunk.family != "dinov2" and self.context_taps > 1:
            raise ValueError(f"context_taps must be 1 with a {self.trunk.family} backbone")
        return self
