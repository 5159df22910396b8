"""Reads some chunks of a saved map, and runs the whole method on them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.geometry.surface import levelling_pose
from pvmap.mapping.layers.instances.judging import Verdicts, judge
from pvmap.mapping.layers.instances.merging import find_instances
from pvmap.mapping.layers.instances.priors import Priors
from pvmap.mapping.layers.instances.regions import Regions
from pvmap.mapping.layers.instances.supervoxels import Supervoxels
from pvmap.mapping.layers.instances.views import Sightings, View
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import Header, MapFile
from pvmap.mapping.voxels.chunk import SIDE, Key, cells_of, centres_of

MAX_VIEWS = 250


class Area(NamedTuple):
    """The voxels of some chunks."""

    keys: list[Key]
    chunks: np.ndarray  # of each voxel, as an index into `keys`
    centres: np.ndarray
    records: np.ndarray
    costs: np.ndarray

    @classmethod
    def read(cls, file: MapFile, keys: Iterable[Key], taken: Sequence[int] = ()) -> Self | None:
        """Leaves out the voxels of the objects with the taken ids. None if no voxel is left."""
        generation, size_m = file.generation, file.header.voxel_size_m
        stored = ((key, file.labels(key, generation)) for key in sorted(keys))
        if not (chunks := {key: chunk for key, chunk in stored if chunk and chunk.size}):
            return None
        columns = (
            np.repeat(np.arange(len(chunks)), [chunk.size for chunk in chunks.values()]),
            np.concatenate([centres_of(k, cells_of(c.voxels), size_m) for k, c in chunks.items()]),
            np.concatenate([chunk.voxels for chunk in chunks.values()]),
            np.concatenate([chunk.costs for chunk in chunks.values()]),
        )
        is_free = ~np.isin(columns[2]["object"], taken)
        return cls(list(chunks), *(each[is_free] for each in columns)) if is_free.any() else None


class Segmentation(NamedTuple):
    """An area, divided into regions with a verdict on each."""

    area: Area
    keyframes: list[Keyframe]  # one for each view of the regions' sightings
    T_level_map: Pose
    graph: Supervoxels
    regions: Regions
    verdicts: Verdicts
    priors: Priors

    @classmethod
    def of(
        cls,
        area: Area,
        header: Header,
        keyframes: Sequence[Keyframe],
        up: np.ndarray,
        view_of: Callable[[int], View],
    ) -> Self:
        """`view_of` returns a keyframe's masks by its id."""
        size_m, priors, T = header.voxel_size_m, Priors.of(header.classes), levelling_pose(up)
        viewers = _viewers(keyframes, np.array(area.keys), SIDE * size_m)
        graph = Supervoxels.of(area.centres, area.records, area.costs, size_m, T[:3, :3])
        sightings = Sightings.of(graph, ((view_of(k.id), T @ k.T_map_camera) for k in viewers))
        regions = find_instances(graph, sightings, priors)
        return cls(area, viewers, T, graph, regions, judge(regions, graph, priors), priors)

    @property
    def of_voxels(self) -> np.ndarray:
        """The region that each voxel is in."""
        return self.regions.of_supervoxels[self.graph.of_voxels]

    @property
    def overruled(self) -> np.ndarray:
        """Whether each voxel takes its region's class. Wall never overrules floor, or the like."""
        regions, is_plane = self.of_voxels, self.priors.is_plane
        own, judged = self.area.records["channel"], self.verdicts.channels[regions]
        differs = (own != judged) & ~(is_plane[own] & is_plane[judged])
        return differs & self.verdicts.is_whole[regions]


def _viewers(keyframes: Sequence[Keyframe], cubes: np.ndarray, side_m: float) -> list[Keyframe]:
    """Returns the keyframes that may show some of the chunks, or an even sample of them."""
    low, high = side_m * cubes.min(axis=0), side_m * (cubes.max(axis=0) + 1)
    cameras = np.reshape([k.T_map_camera[:3, 3] for k in keyframes], (-1, 3))
    gaps_m = np.linalg.norm(cameras.clip(low, high) - cameras, axis=1).tolist()
    viewers = [
        k
        for k, gap_m in zip(keyframes, gaps_m, strict=True)
        if gap_m < 2 * k.frustum.far_m and k.frustum.meets(k.T_map_camera, cubes, side_m, 0).any()
    ]
    return viewers[:: -(len(viewers) // MAX_VIEWS + 1)][::-1]
