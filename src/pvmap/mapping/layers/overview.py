"""The whole map, downsampled to fit into one message."""

from collections.abc import Mapping

from pvmap.mapping.store.map_file import Header
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.mapping.voxels.chunk import SIDE, Key, Surface

Part = tuple[Voxels, float]  # a chunk's voxels, and the edge of the cubes that they stand for


class Overview:
    """A layer with one voxel for each cube. The cubes' edge doubles whenever there are too many."""

    def __init__(self, header: Header, max_voxels: int) -> None:
        self._ids, self._voxel_size_m = header.classes.ids, header.voxel_size_m
        self._max_voxels, self._cube_m, self._count = max_voxels, header.voxel_size_m, 0
        self.parts: dict[Key, Voxels] = {}

    def summarise(self, surface: Surface) -> Part | None:
        if not len(surface.voxels):
            return None
        voxels = Voxels.of_chunk(surface.key, surface.voxels, self._ids, self._voxel_size_m)
        return self._thinned(voxels, self._voxel_size_m), self._cube_m

    def apply(self, summaries: Mapping[Key, Part | None]) -> None:
        for key, part in summaries.items():
            self._count -= len(self.parts.pop(key, ()))
            if part:
                self.parts[key] = self._thinned(*part)
                self._count += len(self.parts[key])
            while self._count > self._max_voxels and self._cube_m < SIDE * self._voxel_size_m:
                self._cube_m *= 2
                self.parts = {key: each.thinned(self._cube_m) for key, each in self.parts.items()}
                self._count = sum(map(len, self.parts.values()))

    def _thinned(self, voxels: Voxels, cube_m: float) -> Voxels:
        return voxels.thinned(self._cube_m) if cube_m < self._cube_m else voxels
