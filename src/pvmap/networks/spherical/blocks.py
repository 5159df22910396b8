"""A window as the network reads it. Everything here comes from the cloud alone, with z up."""

from dataclasses import dataclass

import numpy as np

from pvmap.networks.spherical.architecture import CloudArchitecture
from pvmap.networks.spherical.windows import Patches

CHANNELS = 28
ENDS_PERCENT = (1, 99)  # a window's floor, top and sides, less strays
SLAB, COLUMN = 0.04, 0.15  # widths, in units of height


@dataclass(frozen=True, eq=False)
class Block:
    points: np.ndarray
    spacings_m: np.ndarray  # from each to the nearest one before it
    features: np.ndarray  # (n, CHANNELS), each of about zero mean and unit spread


def block_of(
    sample: Patches, spacings_m: np.ndarray, shape: CloudArchitecture, turn: np.ndarray
) -> Block:
    """From a farthest-point sample, which is squared up and then turned."""
    sample = sample.turned(turn @ sample.squaring_turn())
    places = sample.points / shape.height_unit_m
    channels = [
        np.ones(len(sample)),  # tells an occupied cell from an empty one
        *_surface(sample),
        *_place(places),
        *_company(places, sample.normals),
        *_colour(sample, shape.colour),
    ]
    return Block(sample.points, spacings_m, np.stack(channels, axis=1, dtype=np.float32))


def _surface(sample: Patches) -> list[np.ndarray]:
    (x, y, z), (least, middle) = sample.normals.T, sample.roughness.T
    return [2 * np.abs(z) - 1, x * x - y * y, 2 * x * y, 4 * least - 0.7, 4 * middle - 3]


def _place(places: np.ndarray) -> list[np.ndarray]:
    """Between the floor and the top, and from the sides, which are often walls."""
    low, high = np.percentile(places, ENDS_PERCENT, axis=0)
    above, below = places[:, 2] - low[2], high[2] - places[:, 2]
    inside = np.minimum(places - low, high - places)[:, :2].clip(0).T
    return [
        np.minimum(above, 4) - 1,
        3 * np.exp(-np.abs(above) / 0.1),
        np.cos(4 * np.minimum(above, 2.75)),
        np.minimum(below, 4) - 1,
        *(2 * np.exp(-inside / 0.2) - 0.6),
    ]


def _company(places: np.ndarray, normals: np.ndarray) -> list[np.ndarray]:
    """How much lies in the same planes as a point, and how far its column reaches up and down."""
    in_plane = []
    for along, facing in zip(places.T, normals.T**4, strict=True):
        slabs = _steps(along, SLAB)
        areas = np.convolve(np.bincount(slabs, facing), (0.5, 1, 0.5))[1:]
        in_plane.append(np.log1p(areas[slabs]) / 1.5 - 2)
    x, y, z = places.T
    _, columns = np.unique(_steps(x, COLUMN) << 32 | _steps(y, COLUMN), return_inverse=True)
    tops, bottoms = np.full((2, len(z)), [[-np.inf], [np.inf]], z.dtype)
    np.maximum.at(tops, columns, z)
    np.minimum.at(bottoms, columns, z)
    reaches = tops[columns] - z, z - bottoms[columns]
    return [*in_plane, *(2 * np.sqrt(np.minimum(reach, 3)) - 1 for reach in reaches)]


def _steps(along: np.ndarray, width: float) -> np.ndarray:
    return ((along - along.min()) / width).astype(np.int64)


def _colour(sample: Patches, is_used: bool) -> list[np.ndarray]:
    """Also against the usual colour, since the light and the camera's white balance vary."""
    red, green, blue = np.log(sample.colours.T + 16)
    tones = np.array([(red + green + blue) * 2 / 3 - 9.2, 5 * (red - green), 5 * (green - blue)])
    has_colour = is_used & np.isfinite(red)
    usual = np.median(tones[:, has_colour], axis=1, keepdims=True) if has_colour.any() else 0
    glare = np.maximum(sample.colours.min(axis=1) - 217, 0) / 10
    channels = [*tones, *(tones - usual), glare, *np.log(sample.texture.T + 0.01) + 2.7]
    return [*(np.where(has_colour, channel, 0) for channel in channels), ~has_colour]
