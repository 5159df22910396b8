"""Plans how a labelled cloud is viewed: at which scale, in which frame, and from where."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pvmap.common.progress import Progress
from pvmap.networks.spherical.labeller import Labelling
from pvmap.pipeline.cloud_views.discs import Discs
from pvmap.pipeline.cloud_views.panoramas import RANGE_M
from pvmap.pipeline.cloud_views.viewpoints import Viewpoints

ROOM_CUBE_M, OUTDOOR_SCALE = 0.04, 4
WIDE_M, MIN_CEILING = 30, 0.02  # a wider cloud with a smaller share of ceiling is outdoors
FAR_M = 1000  # from the cloud's origin; further out, float32 is too coarse
SAMPLED = 10_000


@dataclass(frozen=True, eq=False)
class Survey:
    """A cloud's cubes as discs, and the poses from which they are seen, with z up."""

    origin_m: np.ndarray  # of its frame, in the cloud's
    scale: float  # of the scene, against a room
    discs: Discs
    viewpoints: Viewpoints

    @classmethod
    def of(cls, labelling: Labelling, scale: float, progress: Progress) -> Self:
        """Plans one tile at a time, so that the cost follows the cloud's area."""
        cubes, viewpoints = labelling.cubes, Viewpoints([], [])
        middle_m = cubes.corner_m(len(cubes) // 2)
        origin_m = middle_m.round(-1) * (np.abs(middle_m).max() > FAR_M) + 0.0
        discs = Discs.of(cubes, origin_m)
        for rows, own in progress(list(cubes.tiles(scale * RANGE_M)), "Choosing views"):
            found = Viewpoints.of(discs.points[rows] / scale, discs.normals[rows], own)
            for poses, more in zip(viewpoints, found, strict=True):
                poses += [np.column_stack([p[:, :3], [*scale * p[:3, 3], 1]]) for p in more]
        return cls(origin_m, scale, discs, viewpoints)


def scale_of(labelling: Labelling, is_indoors: bool) -> float:
    """Returns the scale of a scene against a room, which a coarser model also raises."""
    return max(labelling.cubes.edge_m / ROOM_CUBE_M, 1.0 if is_indoors else OUTDOOR_SCALE)


def seems_indoors(labelling: Labelling) -> bool:
    """Returns whether a cloud is no wider than a flat, or has a ceiling."""
    cubes, classes = labelling.cubes, labelling.classes
    rows = np.arange(0, len(cubes), len(cubes) // SAMPLED + 1)
    low, high = np.percentile(cubes.points(rows)[:, :2], (1, 99), axis=0)
    channels = classes.channel_of_id[labelling.top_k.labels[rows, 0]]
    ceiling = np.mean(channels == classes.find_channel("ceiling"))
    return bool((high - low).max() < WIDE_M or ceiling > MIN_CEILING)
