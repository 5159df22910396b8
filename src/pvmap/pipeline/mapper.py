"""The mapping stage: when a map is saved, corrected, searched for objects, finished and replaced.

`pvmap map` and the mapper's node both run this one class.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from pvmap.common.meter import Meter
from pvmap.geometry.poses import Pose
from pvmap.mapping.layers.objects.layer import LIVE_VOXELS
from pvmap.mapping.layers.objects.search import Findings, Search
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.volume import Changes
from pvmap.mapping.voxels.chunk import Key
from pvmap.pipeline import outputs
from pvmap.pipeline.known_map import store_place
from pvmap.semantics.classes import ClassTable
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import GridSettings, MapSettings

SAVE_PERIOD_S = 2.0
REST_S = 2.0  # without a keyframe; then even small corrections are followed
# Objects are searched for again: offline after so many keyframes, and live after so much time.
FIRST_SEARCH_KEYFRAMES, SEARCH_KEYFRAMES = 10, 100
SEARCH_PERIOD_S, IDLE_FOR_EACH_BUSY_S = 1.0, 4
READING_S = 0.025  # of a rebuild's chunks at a time, so that a live keyframe never waits long

# Called with the chunks in which a search has changed the voxels' objects or labels.
Publisher = Callable[[list[Key]], None]


class Mapper:
    """Fuses keyframes into a map, and schedules its saves, rebuilds and object searches."""

    def __init__(
        self,
        folder: MapFolder,
        classes: ClassTable,
        settings: MapSettings,
        meter: Meter | None = None,
        publisher: Publisher | None = None,
        read_only: bool = False,
        grid: GridSettings | None = None,
    ) -> None:
        """Opens the folder's map.

        With a publisher, the mapper is live: it searches for objects by the clock, and never waits
        for a search. Without one, it searches by the keyframe count, so that runs are repeatable.
        """
        self.folder, self.meter, self._publisher = folder, meter or Meter(), publisher
        self.map = SemanticMap(classes, settings, folder.database, read_only)
        self.grid = grid  # for the preview
        self._thread = ThreadPoolExecutor(1, "search")
        self._search: tuple[Search, Future[Findings]] | None = None
        self._is_correcting = False
        self._fused_s = self._save_at_s = self._search_at_s = 0.0
        self._search_at_keyframe = FIRST_SEARCH_KEYFRAMES

    @classmethod
    def of_stored(cls, folder: MapFolder) -> Self:
        """Opens an existing map with its own classes, voxel size and fusion."""
        with StoredMap(folder.database) as stored:
            kind = MapSettings.model_construct(
                voxel_size_m=stored.voxel_size_m, fusion=stored.fusion
            )
            return cls(folder, stored.classes, kind)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def idle_s(self) -> float:
        """The time since the last keyframe."""
        return time.monotonic() - self._fused_s

    @property
    def save_is_due(self) -> bool:
        return time.monotonic() > self._save_at_s

    @property
    def is_busy(self) -> bool:
        """Whether the map, or what has been published of it, is yet to change."""
        is_searching = self.map.needs_search or self._search is not None
        return is_searching or self._is_correcting or self.idle_s < REST_S

    def fuse(self, labelled: LabelledFrame, T_odom_camera: Pose, jump_m: float = 0.0) -> Changes:
        with self.meter.timing("fuse"):
            changes = self.map.fuse(labelled, T_odom_camera, jump_m)
            store_place(self.map.file, changes.keyframe, self.map.log.observation(changes.keyframe))
        self.meter.counts["keyframes"] += 1
        self._fused_s = time.monotonic()
        return changes

    def follow_corrections(self, seconds: float) -> None:
        """Rebuilds the map for about this long, if that is due. `finish` does what is left."""
        end_s, at_rest = time.monotonic() + seconds, self.idle_s > REST_S
        self._is_correcting = True
        while self._is_correcting and time.monotonic() < end_s:
            self._is_correcting = self.map.follow_corrections(at_rest)

    def run_due_tasks(self) -> bool:
        """Starts an object search and saves, if either is due. Returns whether a save was due."""
        if self._search_is_due():
            self._start_search()
        if is_due := self.save_is_due:
            self.map.save()
            self._save_at_s = time.monotonic() + SAVE_PERIOD_S
        return is_due

    def flush(self) -> None:
        """Finishes all work, so that the file holds the final map and its objects."""
        self.map.save()
        self._end_search()
        self.map.flush(whole=not self._publisher)  # live, what was published is what is saved

    def finish(self) -> None:
        """Flushes the map, and writes its point cloud and preview."""
        self.flush()
        self.map.volume.chunks.shrink_to(0)  # the export reads the file, and needs the memory
        outputs.export_map(self.folder.work, self.map, self.grid)

    def save_and_commit(self) -> None:
        """Exports the map as it is now, and makes it the folder's map. Mapping goes on."""
        outputs.export_map(self.folder.work, self.map, self.grid)
        if self.folder.is_apart:
            self._end_search()
            with ExitStack() as reopening:
                self.map.save()
                self.map.file.close()
                reopening.callback(lambda: self.map.file.open(self.folder.database))
                self.folder.commit()

    def reset(self) -> Path:
        """Starts an empty map, and returns where the old one is kept."""
        self._end_search()
        self.map.save()
        old = self.map
        old.close()
        try:
            return self.folder.set_aside()
        finally:
            self.map = SemanticMap(old.classes, old.settings, self.folder.database)

    def close(self) -> None:
        """Closes the map, and discards what has not been saved."""
        self._thread.shutdown()
        self.map.close()

    def _search_is_due(self) -> bool:
        if not self._publisher:
            return self.meter.counts["keyframes"] >= self._search_at_keyframe
        if self._search and self._search[1].done():
            self._end_search()
        is_time = time.monotonic() >= self._search_at_s or self.idle_s > REST_S
        return self.map.needs_search and not self._search and is_time

    def _start_search(self) -> None:
        self._end_search()
        self._search_at_keyframe = self.meter.counts["keyframes"] + SEARCH_KEYFRAMES
        limits = (READING_S, LIVE_VOXELS) if self._publisher else ()
        if not (search := self.map.next_search(*limits)):
            return
        held = ExitStack()
        file = held.enter_context(closing(MapFile(self.map.path)))
        held.enter_context(file.snapshot())  # of this moment, however late the thread starts

        def run() -> Findings:
            start_s = time.monotonic()
            with held:
                findings = search.run(file)
            rest_s = max(SEARCH_PERIOD_S, IDLE_FOR_EACH_BUSY_S * (time.monotonic() - start_s))
            self._search_at_s = time.monotonic() + rest_s
            return findings

        self._search = search, self._thread.submit(run)

    def _end_search(self) -> None:
        """Waits for the search, and takes in what it has found."""
        if self._search:
            (search, future), self._search = self._search, None
            keys = self.map.accept(search, future.result())
            if self._publisher:
                self._publisher(keys)
