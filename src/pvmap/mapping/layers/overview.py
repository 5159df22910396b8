"""The whole map, downsampled to fit into one message."""

from collections.abc import Mapping

from pvmap.mapping.store.map_file import Header
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.mapping.voxels.chunk import SIDE, Key, Surface


class Overview:
    """A layer with one voxel for each cube, whose edge is a power of two times a voxel's."""

    def __init__(self, header: Header, max_voxels: int, voxels: int) -> None:
        """Starts with cubes that may do for a map of so many voxels."""
        self._ids, self._voxel_size_m = header.classes.ids, header.voxel_size_m
        self._max_voxels, self._edge, self._count = max_voxels, 1, 0  # the edge is in voxels
        while voxels > max_voxels * self._edge**2 and self._edge < SIDE:  # surfaces are thin
            self._edge *= 2
        self.parts: dict[Key, Voxels] = {}

    @property
    def cube_m(self) -> float:
        return self._edge * self._voxel_size_m

    def summarise(self, surface: Surface) -> Voxels | None:
        if not len(surface.voxels):
            return None
        voxels = Voxels.of_chunk(surface.key, surface.voxels, self._ids, self._voxel_size_m)
        return voxels.thinned(self.cube_m) if self._edge > 1 else voxels

    def apply(self, summaries: Mapping[Key, Voxels | None]) -> None:
        for key, part in summaries.items():
            self._count -= len(self.parts.pop(key, ()))
            if part:
                self.parts[key] = part
                self._count += len(part)

    def coarsen(self) -> bool:
        """Doubles the cubes' edge if there are too many. All parts must then be made anew."""
        if is_due := self._count > self._max_voxels and self._edge < SIDE:
            self._edge *= 2
        return is_due
