"""The hyperparameters that decide a spherical network's layers and its input."""

from typing import Annotated, Literal

from pydantic import Field

from pvmap.common.text_files import Strict

Width = Annotated[int, Field(ge=1, le=2048)]
Widths = tuple[Width, Width, Width, Width, Width]  # from the finest level to the coarsest


class CloudArchitecture(Strict):
    """The structure of a spherical network, and the scale at which it samples a cloud."""

    # "none" is VoxelNet alone on the same input, as a baseline.
    kernel: Literal["sphere", "cubic", "none"] = "sphere"
    kernel_size: int = Field(1, ge=1, le=3)
    radius_m: float = Field(0.045, ge=0.001, le=10)  # of the first level's cells; it then doubles
    height_unit_m: float = Field(1.0, gt=0, le=100)  # heights are told apart up to four of these
    density: bool = True
    colour: bool = True
    encoder: Widths = (128, 160, 192, 256, 256)
    decoder: Widths = (128, 128, 160, 192, 256)
    head: Width = 128
    dropout: float = Field(0.5, ge=0, lt=1)
    block_points: int = Field(8192, ge=64, le=1_000_000)

    @property
    def spacing_m(self) -> float:
        """The minimum distance between the points that the network reads."""
        return self.radius_m

    @property
    def cube_m(self) -> float:
        """The edge of the cubes in which points are averaged before they are sampled."""
        return self.spacing_m / 2

    @property
    def margin_m(self) -> float:
        """The distance by which each tile of a large scene reaches into its neighbours."""
        return 24 * self.radius_m

    @property
    def level_spacings_m(self) -> list[float]:
        """The point spacing at each level, chosen so that most cells on a surface hold a point."""
        return [1.4 * self.radius_m * 2**level for level in range(5)]
