"""The layer that keeps a map's objects, and knows where they are yet to be searched for."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.mapping.layers.instances.priors import Priors
from pvmap.mapping.layers.instances.views import View
from pvmap.mapping.layers.objects.records import Objects
from pvmap.mapping.layers.objects.search import Findings, Search
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.voxels.chunk import Key, Surface

MAX_VOXELS, MAX_CHUNKS = 250_000, 2000  # of the changed chunks in one search
LIVE_VOXELS = 40_000  # likewise; with their context, each takes over a kilobyte
CACHED_VIEWS = 400  # of 80 kB


class ObjectLayer:
    """Collects the chunks that have changed, and hands them out as searches of a bounded size."""

    def __init__(self, file: MapFile) -> None:
        self.objects = self._saved = Objects.model_validate_json(file.metadata("objects") or "{}")
        self._is_plane = Priors.of(file.header.classes).is_plane
        packed = file.metadata("unsearched")  # format 1 has none, and its objects are only blobs
        keys = map(tuple, unpack(packed)["keys"].tolist()) if packed else file.chunk_sizes()
        self.pending: dict[Key, None] = dict.fromkeys(keys)  # the latest change last
        self._searching: frozenset[Key] = frozenset()
        self._saved_keys: set[Key] | None = None
        self._bare: set[Key] = set()
        self._views: dict[int, View] = {}  # by keyframe, the latest added last

    def summarise(self, surface: Surface) -> bool:
        """Returns whether a chunk has nothing but wall, floor and ceiling."""
        voxels = surface.voxels
        is_marked = voxels["object"].any() or voxels["judged_confidence"].any()
        return bool(self._is_plane[voxels["channel"]].all() and not is_marked)

    def apply(self, summaries: Mapping[Key, bool]) -> None:
        for key, is_bare in summaries.items():
            if not (is_bare and key in self._bare):
                self.pending.pop(key, None)
                self.pending[key] = None
            (self._bare.add if is_bare else self._bare.discard)(key)

    def add_view(self, keyframe: int, seen: Observation) -> None:
        """Keeps a new keyframe's masks, which saves reading it from the file again."""
        self._keep({keyframe: View.of(seen)})

    def redo(self, sizes: Mapping[Key, int]) -> None:
        """Makes all chunks pending, if one search can take them all."""
        if sum(sizes.values()) < MAX_VOXELS and len(sizes) < MAX_CHUNKS:
            self.pending |= dict.fromkeys(sizes)

    def next_search(
        self,
        sizes: Mapping[Key, int],
        keyframes: Iterable[Keyframe],
        up: np.ndarray,
        max_voxels: int = MAX_VOXELS,
    ) -> Search:
        """Returns a search of the pending chunks that are nearest to the latest change."""
        keys = list(self.pending)
        nearest = np.argsort(np.abs(np.subtract(keys, keys[-1])).max(axis=1), kind="stable")
        keys = [keys[index] for index in nearest[:MAX_CHUNKS]]
        count = np.searchsorted(np.cumsum([sizes.get(key, 0) for key in keys]), max_voxels) + 1
        self._searching = frozenset(keys[:count])
        for key in self._searching:
            del self.pending[key]
        fused = [
            replace(k, T_map_camera=p) for k in keyframes if (p := k.T_volume_camera) is not None
        ]
        return Search(self._searching, self.objects, fused, up, dict(self._views))

    def accept(self, search: Search, findings: Findings) -> bool:
        """Takes a search's objects, unless a correction has moved the map since it began."""
        self._keep({id: view for id, view in search.views.items() if id not in self._views})
        if is_current := search.before is self.objects:
            self.objects = findings.objects
        else:
            self.pending = dict.fromkeys(self._searching) | self.pending
        self._searching = frozenset()
        return is_current

    def write(self, file: MapFile, unread: set[Key]) -> None:
        """Puts the objects into the file, with all that a later run would still have to search."""
        if self.objects is not self._saved:
            file.put_metadata("objects", self.objects.model_dump_json().encode())
        if (keys := unread.union(self.pending, self._searching)) != self._saved_keys:
            file.put_metadata(
                "unsearched", pack(keys=np.array(sorted(keys), np.int32).reshape(-1, 3))
            )
        self._saved, self._saved_keys = self.objects, keys

    def _keep(self, views: dict[int, View]) -> None:
        self._views |= views
        for id in list(self._views)[:-CACHED_VIEWS]:
            del self._views[id]
