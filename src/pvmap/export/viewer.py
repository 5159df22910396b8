"""Shows a map in the Rerun viewer."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from pvmap.errors import InputError
from pvmap.export.object_style import (
    caption,
    goal_arrow,
    is_prominent,
    object_colours,
    room_colours,
    room_lines,
    room_sign,
)
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.layers.rooms.records import Room
from pvmap.mapping.stored_map import StoredMap

MAX_VOXELS = 2_000_000
PERIOD_S, IDLE_FOR_EACH_BUSY_S = 2.0, 5
ARROW_RADIUS_M, WHITE = 0.025, (255, 255, 255)
VIEWS = {"Labels": "labelled", "Colour": "colour", "Objects": "objects"}  # with their entities


class Viewer:
    """A Rerun window or recording, with the labels, the colours and the objects side by side."""

    def __init__(self, save_as: Path | None = None) -> None:
        """Opens a window, or with `save_as` a file that Rerun can open later."""
        if not find_spec("rerun"):
            raise InputError("The viewer is missing. Run: pip install 'pvmap[view]'")
        if not (save_as or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise InputError("There is no screen to show the map on. Use 'pvmap view --save FILE'.")
        try:
            import rerun
            from rerun import blueprint
        except ImportError as error:  # on NumPy 1, it names the remedy itself
            raise InputError(f"The viewer cannot start: {error}") from error

        self._stream = rerun.RecordingStream("pvmap")
        labels, colour, objects = (
            blueprint.Spatial3DView(name=name, contents=["/", f"/{entity}/**", "/path"])
            for name, entity in VIEWS.items()
        )
        layout = blueprint.Blueprint(
            blueprint.Horizontal(blueprint.Vertical(labels, colour), objects)
        )
        if save_as:
            self._stream.save(save_as, default_blueprint=layout)
        else:
            self._stream.spawn(default_blueprint=layout, hide_welcome_screen=True)

    def show(self, path: Path) -> None:
        """Sends the map's voxels, objects, rooms and camera path, in place of the last ones."""
        import rerun

        with StoredMap(path) as stored, stored.snapshot():
            (voxels, cube_m), graph = stored.overview(MAX_VOXELS), stored.scene_graph()
            positions, classes = [pose[:3, 3] for pose in stored.camera_poses()], stored.classes
            up = stored.up().direction
        things, floors_m = list(graph.objects), [storey.floor_z for storey in graph.storeys]
        own = voxels[voxels.objects > 0]  # walls and the ceiling would hide them
        axis = np.abs(up).argmax()  # Rerun takes only an axis
        axes = f"RIGHT_HAND_{'XYZ'[axis]}_{'UP' if up[axis] > 0 else 'DOWN'}"
        legend = [(id, name, classes.palette[id].tolist()) for id, name in classes.names.items()]
        shown: dict[str, list[Any]] = {
            "/": [getattr(rerun.ViewCoordinates, axes), rerun.AnnotationContext(legend)],
            "labelled/voxels": [
                rerun.Points3D(
                    voxels.centres, radii=0.6 * cube_m, class_ids=voxels.labels, show_labels=False
                )
            ],
            "objects/voxels": [
                rerun.Points3D(own.centres, radii=0.6 * cube_m, colors=object_colours(own.objects))
            ],
            "objects/boxes": [_boxes(things)],
            "objects/names": [_names([thing for thing in things if is_prominent(thing)], up)],
            "objects/goals": [_goals([thing for thing in things if thing.goal], floors_m)],
            "objects/rooms/outlines": [_outlines(graph.rooms)],
            "objects/rooms/names": [_room_names(graph.rooms)],
            "colour": [rerun.Points3D(voxels.centres, radii=0.6 * cube_m, colors=voxels.colours)],
            "path": [rerun.LineStrips3D([np.reshape(positions, (-1, 3))], colors=[WHITE])],
        }
        for entity, parts in shown.items():
            self._stream.log(entity, *parts, static=True)  # each replaces the last
        self._stream.flush()

    @contextmanager
    def following(self, place: Callable[[], Path]) -> Iterator[None]:
        """Refreshes the view on a thread while the block writes the map at `place()`."""

        def follow() -> None:
            wait_s = PERIOD_S
            while not done.wait(wait_s):
                start_s = time.monotonic()
                with suppress(InputError):  # it is not there yet, or is being moved
                    self.show(place())
                wait_s = max(PERIOD_S, IDLE_FOR_EACH_BUSY_S * (time.monotonic() - start_s))

        done = Event()
        with ThreadPoolExecutor(1) as thread:
            following = thread.submit(follow)
            try:
                yield
            finally:
                done.set()
        if not following.exception() and place().exists():  # the window may have been closed
            self.show(place())


def _boxes(things: list[MapObject]) -> Any:
    import rerun

    return rerun.Boxes3D(
        centers=np.reshape([thing.box.centre for thing in things], (-1, 3)),
        sizes=np.reshape([thing.box.size for thing in things], (-1, 3)),
        quaternions=np.reshape([thing.box.orientation for thing in things], (-1, 4)),
        colors=object_colours([thing.id for thing in things]),
        class_ids=[thing.label for thing in things],
        labels=[caption(thing) for thing in things],
        show_labels=False,
        fill_mode="majorwireframe",
    )


def _names(things: list[MapObject], up: np.ndarray) -> Any:
    """Returns white names on top of the boxes, whose own labels would vanish in their colour."""
    import rerun

    tops = np.reshape([t.box.centre + up * t.box.size[2] / 2 for t in things], (-1, 3))
    labels = [caption(thing) for thing in things]
    return rerun.Points3D(tops, colors=WHITE, labels=labels, show_labels=True)


def _outlines(rooms: Sequence[Room]) -> Any:
    import rerun

    colours = room_colours(rooms).repeat([len(room.rings) for room in rooms], axis=0)
    lines = [line for room in rooms for line in room_lines(room)]
    return rerun.LineStrips3D(lines, radii=ARROW_RADIUS_M, colors=colours)


def _room_names(rooms: Sequence[Room]) -> Any:
    import rerun

    signs = np.reshape([room_sign(room) for room in rooms], (-1, 3))
    colours, labels = room_colours(rooms), list(map(caption, rooms))
    return rerun.Points3D(signs, colors=colours, labels=labels, show_labels=True)


def _goals(things: list[MapObject], floors_m: list[float]) -> Any:
    import rerun

    ends = np.reshape([goal_arrow(thing, floors_m) for thing in things], (-1, 2, 3))
    return rerun.Arrows3D(
        origins=ends[:, 0],
        vectors=ends[:, 1] - ends[:, 0],
        radii=ARROW_RADIUS_M,
        colors=object_colours([thing.id for thing in things]),
        labels=[caption(thing) for thing in things],
        show_labels=False,
    )
