"""Reads a map.db, also while it is being written. This is the public API: see docs/using.md."""

from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.up import Up
from pvmap.mapping.edits.journal import add_edit, edits_of
from pvmap.mapping.edits.wiping import uncropped
from pvmap.mapping.layers.columns import Columns
from pvmap.mapping.layers.grid import Grid, largest
from pvmap.mapping.layers.grid_layer import GridLayer
from pvmap.mapping.layers.objects.best_view import Viewpoints
from pvmap.mapping.layers.objects.goals import Route, path_lengths_m, route_to
from pvmap.mapping.layers.objects.records import MapObject, Objects
from pvmap.mapping.layers.objects.thumbnails import thumbnail
from pvmap.mapping.layers.rooms.narrowing import the_room
from pvmap.mapping.layers.rooms.records import Room, SceneGraph
from pvmap.mapping.layers.rooms.user_names import room_edit
from pvmap.mapping.map_summary import summary
from pvmap.mapping.map_up import up_of
from pvmap.mapping.migration import in_current_format
from pvmap.mapping.scan_views import RENDERED
from pvmap.mapping.store.folder_layout import database_of
from pvmap.mapping.store.map_file import EVERYWHERE, FORMAT, MapFile
from pvmap.mapping.stored_scene import Scenes
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.mapping.voxels.bayes import posterior
from pvmap.mapping.voxels.chunk import SIDE, Chunk, Key
from pvmap.mapping.voxels.free_space import Occupancy, occupancy_at
from pvmap.mapping.words.crops import TRIED_VIEWS, Crop, best_crops
from pvmap.mapping.words.lexicon import Lexicon, stored_objects
from pvmap.mapping.words.matching import Match, members
from pvmap.settings import GridSettings

PART_VOXELS = 200_000
FAR_M = 1e7
Point = Sequence[float] | np.ndarray
Measure = Literal["line", "path"]


@dataclass(frozen=True)
class Voxel:
    """One voxel, with its label and its whole class distribution."""

    centre: tuple[float, ...]
    label: int
    name: str
    confidence: float
    probabilities: dict[str, float]  # of every class, the likeliest first
    object: int = 0  # the id of the object that it is part of, if any


class StoredMap:
    """A read-only map. Points and boxes are in metres, in the map's frame.

    All reads inside a `with stored.snapshot():` block see the map as it was at one moment.
    """

    def __init__(self, path: str | PathLike[str], is_growing: bool = False) -> None:
        """Opens a map.db, or the one in a folder.

        With `is_growing`, it spends memory so that a new grid reads only the changed chunks.
        """
        self.file = MapFile(database_of(Path(path)))
        self.classes, self.voxel_size_m = self.file.header.classes, self.file.header.voxel_size_m
        self.path, self.fusion = self.file.path, self.file.header.fusion
        self.snapshot = self.file.snapshot
        self._held = ExitStack()
        self._held.callback(self.file.close)
        self.close = self._held.close
        self.check = self.file.check
        self._drawn: dict[str, dict[Hashable, list[Grid]]] = {}  # of the latest revision read
        self._is_growing = is_growing
        self._columns: dict[Hashable, dict[int, tuple[Key, Columns]]] = {}  # by the chunks' hashes
        self.scenes = Scenes(self.file, self.object_list, self._grids, self.barred_objects)
        self.lexicon = Lexicon(self.file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def info(self) -> dict[str, Any]:
        """Returns the summary that `pvmap info` prints."""
        with self.snapshot():
            return summary(self.file, self.parts(), self.object_list())

    def count(self) -> int:
        """Returns the number of voxels."""
        with self.snapshot():
            return sum(self.file.chunk_sizes().values())

    def voxels(self, box: tuple[Point, Point] | None = None) -> Voxels:
        """Returns all voxels, or those whose centres lie between two opposite corners."""
        if box is None:
            return Voxels.joined(self.parts())
        low, high = corners = np.sort(_checked(box, (2, 3)), axis=0)
        keys = np.floor(corners / (SIDE * self.voxel_size_m)).astype(int)
        return Voxels.joined(
            part[((part.centres >= low) & (part.centres <= high)).all(axis=1)]
            for part in self.parts(keys)
        )

    def parts(self, keys: np.ndarray = EVERYWHERE) -> Iterator[Voxels]:
        """Yields the voxels in batches, so that the map need not fit in memory."""
        batch, count, ids = [], 0, self.classes.ids
        with self.snapshot():
            for key, records in self.file.voxels(keys):
                batch.append(Voxels.of_chunk(key, records, ids, self.voxel_size_m))
                if (count := count + len(records)) >= PART_VOXELS:
                    yield Voxels.joined(batch)
                    batch, count = [], 0
        if batch:
            yield Voxels.joined(batch)

    def overview(self, max_voxels: int) -> tuple[Voxels, float]:
        """Returns a downsampled map, with one voxel for each cube, and the cubes' edge length.

        The edge starts at the voxel size, and doubles until at most `max_voxels` are left.
        """
        kept, cube_m = Voxels.joined([]), self.voxel_size_m
        for part in self.parts():
            kept = Voxels.joined(
                [kept, part.thinned(cube_m) if cube_m > self.voxel_size_m else part]
            )
            while len(kept) > max(max_voxels, 8):  # cubes never merge across the axes
                kept = kept.thinned(cube_m := 2 * cube_m)
        return kept, cube_m

    def at(self, point: Point, within_m: float = 0.1) -> Voxel | None:
        """Returns the voxel nearest to the point, or None if none is within `within_m`."""
        point, reach_m = _checked(point), within_m + self.voxel_size_m
        with self.snapshot():
            near = self.voxels((point - reach_m, point + reach_m))
            gaps = np.maximum(np.abs(near.centres - point) - self.voxel_size_m / 2, 0)
            if not near or (distances_m := np.linalg.norm(gaps, axis=1)).min() > within_m:
                return None
            voxel = near[distances_m.argmin(keepdims=True)]
            key, cell = np.divmod(np.floor(voxel.centres[0] / self.voxel_size_m).astype(int), SIDE)
            chunk = self.file.labels(tuple(key.tolist()), self.file.generation)
        assert chunk
        shares = posterior(chunk.costs[chunk.rows[cell @ (SIDE**2, SIDE, 1)] - 1]).tolist()
        by_name = zip(self.classes.names.values(), shares, strict=True)
        label = int(voxel.labels[0])
        centre = tuple(voxel.centres[0].astype(float).round(4).tolist())
        ranked = dict(sorted(by_name, key=lambda entry: -entry[1]))
        name, confidence = self.classes.names[label], float(voxel.confidence[0])
        return Voxel(centre, label, name, confidence, ranked, int(voxel.objects[0]))

    def occupancy(self, point: Point) -> Occupancy:
        """Returns whether the point is "free", "occupied" or "unknown"."""
        point, file = _checked(point), self._fused
        key, within = np.divmod(np.floor(point / self.voxel_size_m).astype(int), SIDE)
        with file.snapshot():
            chunk = file.chunk(tuple(key.tolist()), file.generation)
        return occupancy_at(chunk, *within.tolist()) if chunk else "unknown"

    def objects(
        self,
        name: str = "",
        box: tuple[Point, Point] | None = None,
        settings: GridSettings | None = None,
    ) -> list[MapObject]:
        """Returns the objects, or only those of the named class and those that touch the box.

        A taught name, or words that have been prepared, may stand for the class. The goals are for
        the robot and the grid that `settings` describe.
        """
        if self.lexicon.words_among([name]):
            things = members(self.matches(name, settings))
        else:
            things = list(self.objects_with_goals(settings).objects)
            things = self.lexicon.of_class(things, name) if name else things
        return things if box is None else self.touching(things, box)

    @staticmethod
    def touching(things: Sequence[MapObject], box: tuple[Point, Point]) -> list[MapObject]:
        """Returns those objects that touch the box between two opposite corners."""
        low, high = np.sort(_checked(box, (2, 3)), axis=0)
        return [t for t in things if (t.corners[0] <= high).all() and (t.corners[1] >= low).all()]

    def object(self, id: int, settings: GridSettings | None = None) -> MapObject:
        """Returns the object that has this id, or has merged with it. Raises InputError if none."""
        return self.objects_with_goals(settings).with_id(id)

    def matches(self, words: str, settings: GridSettings | None = None) -> list[Match]:
        """Returns the objects that fit words which `Words` has prepared, the best first."""
        with self.snapshot():
            return self.lexicon.matches(words, self.objects_with_goals(settings))

    def barred_objects(self, settings: GridSettings) -> frozenset[int]:
        """Returns the ids of the objects that fit the words and taught names to keep out of."""
        if not (words := self.lexicon.words_among(settings.keepout_names)):
            return frozenset()
        if self.file.format < FORMAT:
            raise InputError(
                f"'{words[0]}' is no class, and the voxels of a map of format 1 do not know their "
                "objects. To keep out of what words describe, first convert it by resuming it."
            )
        return self.lexicon.ids_fitting(words, self.object_list())

    def crops_of(self, things: Sequence[MapObject]) -> Iterator[list[Crop]]:
        """Yields for each object the pictures from which it is embedded."""
        file, up = self._fused, self.up().direction
        viewpoints = Viewpoints(file.keyframes())
        for thing in things:
            with file.snapshot():  # only briefly, and a running mapper may have culled a keyframe
                best = viewpoints.several_of(thing, TRIED_VIEWS) if viewpoints else []
                views = [
                    (file.observation(i).sharp_frame(), T) for i, T in best if file.has_keyframe(i)
                ]
            yield best_crops(views, self.voxels_of(thing).centres, up, self.voxel_size_m)

    def voxels_of(self, thing: MapObject) -> Voxels:
        """Returns an object's own voxels."""
        near = self.voxels((thing.corners[0], thing.corners[1]))
        is_older = thing.first_seen_ns is None  # format 1, whose voxels do not know their objects
        return near[near.labels == thing.label if is_older else near.objects == thing.id]

    def thumbnail(self, thing: MapObject) -> np.ndarray:
        """Returns an upright RGB picture of an object, cut from the keyframe that shows it best."""
        with self.snapshot():
            if viewpoints := self.viewpoints():
                id, pose = viewpoints.of(thing)
                points = np.vstack([self.voxels_of(thing).centres, thing.box.centre])
                frame = self.file.observation(id).sharp_frame()
                if (image := thumbnail(frame, pose, points, self.up().direction)) is not None:
                    return image
        raise InputError(f"The map has kept no keyframe that shows object {thing.id}.")

    def nearest(
        self, name: str, point: Point, by: Measure = "line", settings: GridSettings | None = None
    ) -> MapObject | None:
        """Returns the first object of `by_distance`, if there is one."""
        return next((thing for _, thing in self.by_distance(name, point, by, settings)), None)

    def by_distance(
        self, name: str, point: Point, by: Measure = "line", settings: GridSettings | None = None
    ) -> list[tuple[float, MapObject]]:
        """Returns what `nearest_first` does for the objects of the named class."""
        with self.snapshot():
            return self.nearest_first(self.objects(name, settings=settings), point, by, settings)

    def nearest_first(
        self,
        things: Sequence[MapObject],
        point: Point,
        by: Measure = "line",
        settings: GridSettings | None = None,
    ) -> list[tuple[float, MapObject]]:
        """Returns objects with their distances in metres from a point, the nearest first.

        By "line", that is straight to an object's box. By "path", it is what the robot drives to
        the object's goal, and those that it cannot reach are left out.
        """
        if by not in ("line", "path"):
            raise InputError(f"Distances are by 'line' or by 'path', not by {by!r}.")
        start, settings = _checked(point), settings or GridSettings()
        with self.snapshot():
            if by == "path":
                grids, radius_m = self._grids(settings), settings.robot_radius_m
                lengths_m = path_lengths_m(things, start, grids, self.viewpoints(), radius_m)
            else:
                lengths_m = [thing.distance_to(start.tolist()) for thing in things]
        pairs = (pair for pair in zip(lengths_m, things, strict=True) if pair[0] < np.inf)
        return sorted(pairs, key=lambda pair: pair[0])

    def route(
        self, thing: MapObject, point: Point, settings: GridSettings | None = None
    ) -> Route | None:
        """Returns the shortest route from a point to an object's goal, or None if there is none."""
        start, settings = _checked(point), settings or GridSettings()
        with self.snapshot():
            grids = self._grids(settings)
            return route_to(thing, start, grids, self.viewpoints(), settings.robot_radius_m)

    def up(self) -> Up:
        """Returns which way is up. Its `direction` is a unit vector in the map's frame."""
        with self.snapshot():
            return up_of(self.file)

    def storeys(self, settings: GridSettings | None = None) -> list[float]:
        """Returns the z of each storey's floor, ascending. Raises InputError if there is none."""
        with self.snapshot():
            return self._grid_layer(settings).storeys_m(self.up())

    def floor_plans(self, settings: GridSettings | None = None) -> list[Grid]:
        """Returns each storey's occupancy grid, from the lowest. Raises as `storeys` does."""
        return deepcopy(self._grids(settings or GridSettings()))

    def floor_plan(self, settings: GridSettings | None = None) -> Grid:
        """Returns the occupancy grid of the storey with the most free space."""
        return largest(self.floor_plans(settings))

    def chunks(self) -> Generator[tuple[Key, Chunk], None, None]:
        """Yields each chunk that has a distance field."""
        with (file := self._fused).snapshot():
            for key in sorted(file.chunk_sizes()):
                if (chunk := file.chunk(key, file.generation)) and chunk.has_field:
                    yield key, chunk

    def keyframes(self) -> Iterator[tuple[Frame, Pose]]:
        """Yields the RGB-D keyframes of the main piece, each with its T_map_camera."""
        for keyframe in self.file.keyframes():
            with self.snapshot():  # only briefly, so as not to keep a writer from starting
                kept = keyframe.in_map and self.file.has_keyframe(keyframe.id)
                seen = self.file.observation(keyframe.id) if kept else None
            if seen:
                yield seen.frame(keyframe.stamp_ns), keyframe.T_map_camera

    def edition(self) -> tuple[int, int]:
        """Returns a value that changes when the volume is rebuilt or the file is replaced."""
        return self.file.edition

    def identity(self) -> str:
        """Returns an id that is unique to this map, and stays the same as it grows."""
        return self.file.identity

    def pieces(self) -> dict[int, list[int]]:
        """Returns the stamps of the keyframes in each piece, by piece number."""
        stamps_ns: dict[int, list[int]] = {}
        for keyframe in self.file.keyframes():
            stamps_ns.setdefault(keyframe.piece, []).append(keyframe.stamp_ns)
        return stamps_ns

    def camera_poses(self) -> list[Pose]:
        """Returns T_map_camera for each uncropped keyframe of the main piece, oldest first."""
        if self.file.metadata(RENDERED):  # no camera has been there, so the way need not be free
            return []
        keyframes, edits = self.file.keyframes(), edits_of(self.file).values()
        kept = uncropped(keyframes, edits, Viewpoints(keyframes).pose, self.file.header)
        return [keyframe.T_map_camera for keyframe in kept if keyframe.in_map]

    def viewpoints(self) -> Viewpoints:
        """Returns where the keyframes of the main piece were taken."""
        return Viewpoints(self.file.keyframes())

    def object_list(self) -> Objects:
        """Returns the stored objects and the next free id, at no cost for goals, as it has none."""
        return stored_objects(self.file)

    def objects_with_goals(self, settings: GridSettings | None = None) -> Objects:
        """Returns `object_list` with goals, relations and taught names."""
        return self.lexicon.with_taught_names(self.scenes.of(settings or GridSettings()).objects)

    def rooms(self, settings: GridSettings | None = None) -> list[Room]:
        """Returns the rooms of all storeys. Raises InputError if the map can have no grid."""
        if not (found := self.scenes.named_rooms(settings or GridSettings())).storeys:
            self.floor_plans(settings)  # raises, and says why
        return list(found.rooms)

    def scene_graph(self, settings: GridSettings | None = None) -> SceneGraph:
        """Returns the storeys, rooms and objects, and the relations between them."""
        with self.snapshot():
            found = self.scenes.named_rooms(settings or GridSettings())
            return SceneGraph.of(found, self.objects_with_goals(settings))

    def rename_room(self, room: str | int, name: str, settings: GridSettings | None = None) -> Room:
        """Stores a name for the room with this id or name, and returns the room as it was."""
        with self.snapshot():
            edit = room_edit(rooms := self.rooms(settings), self.viewpoints(), room, name, None)
        add_edit(self.file, edit)
        return the_room(rooms, room)

    @property
    def _fused(self) -> MapFile:
        """The file, or a copy of it while it is too old to have a distance field and free space."""
        return self.file if self.file.format == FORMAT else self._migrated_copy

    @cached_property
    def _migrated_copy(self) -> MapFile:
        return self._held.enter_context(in_current_format(self.file))

    def _grids(self, settings: GridSettings) -> list[Grid]:
        """Draws the grids only once, as goals, paths, exports and the preview all need them."""
        settings = settings.model_copy(update={"robot_radius_m": 0.0})  # which they do not show
        with self.snapshot():
            drawn = self._drawn.get(revision := self.file.revision, {})
            if (key := (settings, self.barred_objects(settings))) not in drawn:
                path = np.reshape([pose[:3, 3] for pose in self.camera_poses()], (-1, 3))
                drawn[key] = self._grid_layer(settings).grids(self.up(), path)
        self._drawn = {revision: drawn}
        return drawn[key]

    def _grid_layer(self, settings: GridSettings | None) -> GridLayer:
        layer = GridLayer(self.file.header, settings := settings or GridSettings())
        layer.bar(barred := self.barred_objects(settings))
        known = self._columns.get(basis := (settings, barred), {})
        with (file := self._fused).snapshot():
            columns = {
                digest: (surface.key, layer.summarise(surface)) if surface else known[digest]
                for digest, surface in file.surfaces(known)
            }
        layer.apply(dict(columns.values()))
        self._columns = {basis: columns} if self._is_growing else {}
        return layer


def _checked(points: Any, shape: tuple[int, ...] = (3,)) -> np.ndarray:
    with suppress(TypeError, ValueError):
        if (values := np.asarray(points, float)).shape == shape and not np.isnan(values).any():
            return values.clip(-FAR_M, FAR_M)
    raise InputError(
        f"{points} will not do: a point is x, y and z in metres, and a box two points."
    )
