"""Scoring the candidate up directions and units of a cloud."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from pvmap.common.paths import MODELS
from pvmap.geometry.axes import dominant_axes
from pvmap.geometry.up import Z
from pvmap.networks.cloud_up.network import UprightNet
from pvmap.networks.cloud_up.sample import Sample
from pvmap.networks.cloud_up.spin_images import Region, patches_of

WEIGHTS = MODELS / "upright.npz"
MIN_POINTS, MIN_SIZE_M = 1000, 0.7  # a smaller cloud is not scored
REGIONS, IMAGES, SPARSE_PATCHES = 3, 48, 1000
# Up snaps to the file's x, y or z within these angles. Ground can slope, so z has more leeway.
LEEWAY_DEGREES = np.array([4, 4, 10])


class CloudConvention(NamedTuple):
    """An interpretation of a cloud's coordinates: its up direction and its unit in metres."""

    up: np.ndarray  # a unit vector in the file's axes
    unit_m: float


Scores = list[tuple[float, CloudConvention]]


def scored_conventions(sample: Sample, up: np.ndarray | None, units_m: Sequence[float]) -> Scores:
    """Returns candidate conventions with their log odds, best first, or none for a tiny cloud.

    Without `up`, both directions of z and of the cloud's dominant axes are tried.
    """
    if len(points := sample.spread) < MIN_POINTS:
        return []
    size, nearby = _size_of(points), sample.nearby
    if not (units_m := [unit_m for unit_m in units_m if size * unit_m >= MIN_SIZE_M]):
        return []
    axes, net, scores = _axes_to_try(points) if up is None else [up], _shipped_net(), []
    for unit_m in units_m:
        regions = _regions(points * unit_m, nearby * unit_m)
        images = [[region.spin_images(axis, IMAGES) for axis in axes] for region in regions]
        with torch.no_grad():
            by_axis = net(torch.from_numpy(np.array(images))).mean(dim=0).tolist()
        for axis, (along, against) in zip(axes, by_axis, strict=True):
            if up is None:
                scores.append((along, CloudConvention(_snapped(axis), unit_m)))
                scores.append((against, CloudConvention(_snapped(-axis), unit_m)))
            else:
                scores.append((along, CloudConvention(up, unit_m)))
    return sorted(scores, key=lambda pair: -pair[0])


def axes_of(points: np.ndarray) -> np.ndarray:
    """Returns the dominant surface normals of points in random order, whatever their unit."""
    patches, _ = patches_of(points, _size_of(points) / 80)
    rough = patches.roughness[:, 0]
    return dominant_axes(patches.normals[rough <= max(0.25, np.quantile(rough, 0.1))])


def _size_of(points: np.ndarray) -> float:
    """Returns the diagonal of the points' bounding box, ignoring outliers."""
    return float(np.linalg.norm(np.ptp(np.percentile(points[:10_000], [5, 95], axis=0), axis=0)))


def _axes_to_try(points: np.ndarray) -> list[np.ndarray]:
    axes = list(axes_of(points))
    return axes if any(abs(_snapped(axis)[2]) == 1 for axis in axes) else [*axes, Z]


def _snapped(axis: np.ndarray) -> np.ndarray:
    """Returns the coordinate axis within LEEWAY_DEGREES of `axis`, or else `axis` itself."""
    near = np.abs(axis) > np.cos(np.radians(LEEWAY_DEGREES))
    return np.sign(axis) * near if near.any() else axis


def _regions(spread_m: np.ndarray, nearby_m: np.ndarray) -> list[Region]:
    """Returns the regions to score. The dense `nearby_m` stands in for any that are too sparse."""
    regions = [Region.around(spread_m, centre_m) for centre_m in spread_m[:REGIONS]]
    dense = [region for region in regions if len(region.patches) >= SPARSE_PATCHES]
    return dense if len(dense) == REGIONS else [*dense, Region.around(nearby_m, np.zeros(3))]


def _shipped_net() -> UprightNet:
    net = UprightNet()
    with np.load(WEIGHTS) as weights:
        net.load_state_dict({name: torch.from_numpy(weight) for name, weight in weights.items()})
    return net
