"""The spherical network's input features, computed from a window of a cloud with z up."""

from dataclasses import dataclass

import numpy as np

from pvmap.networks.spherical.architecture import CloudArchitecture
from pvmap.networks.spherical.windows import Patches

CHANNELS = 28
ENDS_PERCENT = (1, 99)  # the percentiles taken as a window's bounds, to ignore outliers
SLAB, COLUMN = 0.04, 0.15  # widths, in units of `height_unit_m`


@dataclass(frozen=True, eq=False)
class Block:
    """One input of the network: points in farthest-point order, with their features."""

    points: np.ndarray
    spacings_m: np.ndarray  # from each point to the nearest one that was sampled before it
    features: np.ndarray  # (n, CHANNELS), each of about zero mean and unit variance


def block_of(
    sample: Patches, spacings_m: np.ndarray, config: CloudArchitecture, turn: np.ndarray
) -> Block:
    """Builds a block from a farthest-point sample, aligned with the axes, then turned by `turn`."""
    sample = sample.turned(turn @ sample.aligning_rotation())
    positions = sample.points / config.height_unit_m
    channels = [
        np.ones(len(sample)),  # tells an occupied cell from an empty one
        *_surface_features(sample),
        *_position_features(positions),
        *_context_features(positions, sample.normals),
        *_colour_features(sample, config.colour),
    ]
    return Block(sample.points, spacings_m, np.stack(channels, axis=1, dtype=np.float32))


def _surface_features(sample: Patches) -> list[np.ndarray]:
    """Returns channels for the normal, whatever its sign, and for the roughness."""
    (x, y, z), (least, middle) = sample.normals.T, sample.roughness.T
    return [2 * np.abs(z) - 1, x * x - y * y, 2 * x * y, 4 * least - 0.7, 4 * middle - 3]


def _position_features(positions: np.ndarray) -> list[np.ndarray]:
    """Returns channels for the distances to the window's floor, top and sides (often walls)."""
    low, high = np.percentile(positions, ENDS_PERCENT, axis=0)
    above, below = positions[:, 2] - low[2], high[2] - positions[:, 2]
    inside = np.minimum(positions - low, high - positions)[:, :2].clip(0).T
    return [
        np.minimum(above, 4) - 1,
        3 * np.exp(-np.abs(above) / 0.1),
        np.cos(4 * np.minimum(above, 2.75)),
        np.minimum(below, 4) - 1,
        *(2 * np.exp(-inside / 0.2) - 0.6),
    ]


def _context_features(positions: np.ndarray, normals: np.ndarray) -> list[np.ndarray]:
    """Returns channels for the area coplanar with each point, and for its column's extent."""
    in_plane = []
    for along, facing in zip(positions.T, normals.T**4, strict=True):
        slabs = _bins(along, SLAB)
        areas = np.convolve(np.bincount(slabs, facing), (0.5, 1, 0.5))[1:]
        in_plane.append(np.log1p(areas[slabs]) / 1.5 - 2)
    x, y, z = positions.T
    _, columns = np.unique(_bins(x, COLUMN) << 32 | _bins(y, COLUMN), return_inverse=True)
    tops, bottoms = np.full((2, len(z)), [[-np.inf], [np.inf]], z.dtype)
    np.maximum.at(tops, columns, z)
    np.minimum.at(bottoms, columns, z)
    reaches = tops[columns] - z, z - bottoms[columns]
    return [*in_plane, *(2 * np.sqrt(np.minimum(reach, 3)) - 1 for reach in reaches)]


def _bins(along: np.ndarray, width: float) -> np.ndarray:
    return ((along - along.min()) / width).astype(np.int64)


def _colour_features(sample: Patches, is_used: bool) -> list[np.ndarray]:
    """Returns channels for colour, glare and texture, and a flag for points without colour.

    Colour is also given relative to the median, because lighting and white balance vary.
    """
    red, green, blue = np.log(sample.colours.T + 16)
    tones = np.array([(red + green + blue) * 2 / 3 - 9.2, 5 * (red - green), 5 * (green - blue)])
    has_colour = is_used & np.isfinite(red)
    usual = np.median(tones[:, has_colour], axis=1, keepdims=True) if has_colour.any() else 0
    glare = np.maximum(sample.colours.min(axis=1) - 217, 0) / 10
    channels = [*tones, *(tones - usual), glare, *np.log(sample.texture.T + 0.01) + 2.7]
    return [*(np.where(has_colour, channel, 0) for channel in channels), ~has_colour]
