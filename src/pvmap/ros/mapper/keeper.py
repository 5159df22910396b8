"""The map that the mapper's node has open: its folder, its upkeep and its topics."""

from contextlib import ExitStack
from pathlib import Path

from pvmap.errors import InputError
from pvmap.geometry.poses import Pose
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.voxels.chunk import Key
from pvmap.mapping.words.lexicon import Lexicon
from pvmap.pipeline.mapper import Mapper
from pvmap.ros import topics
from pvmap.ros.base.node import StageNode
from pvmap.ros.parameters import TrunkSettings
from pvmap.ros.publishers.barred_objects import BarredObjects
from pvmap.ros.publishers.map_topics import MapTopics
from pvmap.ros.publishers.map_updates import MapUpdates
from pvmap.semantics.classes import ClassTable
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import GridSettings, MapSettings, WordSettings

WORK_S = 0.025  # at a time, so that a keyframe never waits long behind a correction
NEXT_KEYFRAME_S = 0.6  # within which one is likely to follow the last


class MapKeeper:
    """Opens, publishes and saves one map at a time."""

    folder: MapFolder
    _barred: BarredObjects  # of the open map

    def __init__(self, node: StageNode, grid: GridSettings, frame: str) -> None:
        self.grid, self._frame, self._meter = grid, frame, node.meter
        self._words = node.declare_settings(WordSettings)
        self._trunk = node.declare_settings(TrunkSettings).trunk
        self.topics = MapTopics(node, grid, frame)
        self._updates_publisher = node.advertise(topics.MAP_UPDATES)
        self.mapper: Mapper | None = None  # for a new map, made once its classes are known
        self._held, self._keyframes_at_save = ExitStack(), 0

    @property
    def map(self) -> SemanticMap:
        return self._existing().map

    @property
    def problem(self) -> str:
        return (self.topics.grids.problem or self._barred.problem) if self.mapper else ""

    def open(self, folder: MapFolder, settings: MapSettings, read_only: bool) -> None:
        """Saves the present map, and takes up the folder's. If that fails, the present goes on."""
        with ExitStack() as held:
            if not read_only:
                held.enter_context(folder)
            if self.mapper and not self.map.read_only:
                self._barred.stop()
                self.mapper.flush()
                self.mapper.save_and_commit()
            if read_only or folder.database.exists():
                with StoredMap(folder.database) as stored:
                    classes = stored.classes
                self._begin(held.enter_context(self._opened(folder, classes, settings, read_only)))
            self.folder, self._settings = folder, settings
            earlier, self._held = self._held, held.pop_all()
        earlier.close()

    def create(self, classes: ClassTable) -> None:
        """Starts the map in a folder that had none."""
        self._begin(self._held.enter_context(self._opened(self.folder, classes, self._settings)))

    def fuse(self, labelled: LabelledFrame, T_odom_camera: Pose, jump_m: float) -> None:
        self.topics.grids.follow_keyframes()
        self._meter.counts["unsettled"] = 1
        self.updates.send(self._existing().fuse(labelled, T_odom_camera, jump_m))

    def work(self) -> None:
        """Does a little of what is due: rebuilding, publishing, searching and saving."""
        mapper = self._existing()
        mapper.follow_corrections(WORK_S)
        self._barred.update()
        self.topics.grids.keep_out_of(self._barred.names, self._barred.ids)
        self.topics.update(WORK_S)
        self.updates.resend_next_part()
        # Saving would hold up a keyframe, so its time is just after one, or in a pause.
        keyframes = self._meter.counts["keyframes"]
        if keyframes > self._keyframes_at_save or mapper.idle_s > NEXT_KEYFRAME_S:
            self._keyframes_at_save = keyframes
            if mapper.run_due_tasks():
                self.updates.mark()
        self._meter.counts["voxels"] = len(mapper.map)
        self._meter.counts["unsettled"] = int(mapper.is_busy or self.topics.is_busy)

    def adjust(self, grid: GridSettings) -> None:
        """Makes the grids, masks and goals follow new settings, or refuses those."""
        if self.mapper is None:
            raise InputError("The mapper still waits for the class table. Try again in a moment.")
        self._barred.change_to(grid.keepout_names)
        self.topics.configure(grid)
        self.grid = self.mapper.grid = grid

    def resend(self) -> str:
        self._existing()
        self.updates.resend()
        return "The whole map follows."

    def save(self) -> str:
        self._to_change().save_and_commit()
        return f"Saved {len(self.map)} voxels in {self.folder.work}."

    def reset(self) -> Path:
        """Starts an empty map, and returns where the old one is kept."""
        mapper = self._to_change()
        try:
            return mapper.reset()
        finally:
            self._begin(mapper)

    def finish(self) -> str:
        """Completes and commits the map, and says what has become of it."""
        if self.mapper and self.map.read_only:
            return f"Nothing was added to the map in {self.folder.path}."
        if self.mapper:
            self._barred.stop()
            self.mapper.finish()
            self.mapper.close()
            self.folder.commit()
        if self.mapper and len(self.map):
            return f"The map is saved in {self.folder.path}."
        return "Nothing was mapped, so there is no map to save."

    def close(self) -> None:
        if self.mapper:
            self._barred.stop()
        self.topics.close()
        self._held.close()

    def _opened(
        self, folder: MapFolder, classes: ClassTable, settings: MapSettings, read_only: bool = False
    ) -> Mapper:
        return Mapper(folder, classes, settings, self._meter, self._refresh, read_only, self.grid)

    def _begin(self, mapper: Mapper) -> None:
        if self._words.taught_from:
            with StoredMap(self._words.taught_from) as other:
                Lexicon(mapper.map.file).take_over(other.lexicon)
        barred = BarredObjects(mapper.map, self.grid, self._words, self._trunk)  # checks the names
        if self.mapper:
            self._barred.stop()
        self.mapper, self._barred = mapper, barred
        self.updates = MapUpdates(self._updates_publisher, mapper.map, self._frame)
        self.topics.begin(mapper.map)

    def _refresh(self, keys: list[Key]) -> None:
        self.updates.refresh(keys)

    def _existing(self) -> Mapper:
        if self.mapper is None:
            raise InputError("The map is still empty.")
        return self.mapper

    def _to_change(self) -> Mapper:
        """Returns the mapper, with nothing else writing its file, so that it can be moved."""
        if not self.map.log.keyframes:
            raise InputError("The map is still empty.")
        if self.map.read_only:
            raise InputError("The mapper only localises, and leaves the map as it is.")
        self._barred.stop()
        return self._existing()
