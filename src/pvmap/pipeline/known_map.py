"""Hands a stored map to SLAM, and keeps with each keyframe what SLAM recognises it by."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.geometry.pose_graph import KnownMap
from pvmap.mapping.map_up import up_of
from pvmap.mapping.sessions.graph import keyframe_graph, saved_graph
from pvmap.mapping.store.folder_layout import DATABASE
from pvmap.mapping.store.map_file import PLACE, MapFile
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.store.session import sessions_of
from pvmap.slam.frontend.place import Place

Read = TypeVar("Read")


def known_map(path: Path, is_frozen: bool = False) -> KnownMap:
    """Reads a map's pose graph. With `is_frozen`, it has only the main piece, which cannot move."""
    path = (path / DATABASE if path.is_dir() else path).absolute()
    with closing(MapFile(path)) as file, file.snapshot():
        keyframes = [each for each in file.keyframes() if each.in_map or not is_frozen]
        graph, shown = keyframe_graph(saved_graph(file), keyframes)
        by_slam = {each.number for each in sessions_of(file) if not each.poses_are_given}
        given = [is_frozen or each.session not in by_slam for each in keyframes]
        is_rigid = np.isin(np.arange(len(shown)), graph.keyframes[given, 2])
        dropped = {each.id for each in keyframes if each.is_dropped}
        places = [b"" if id in dropped else file.metadata(f"{PLACE}{id}") for id in shown.tolist()]
        up, identity, class_ids = up_of(file).direction, file.identity, file.header.classes.ids

    def reader(convert: Callable[[Observation], Read]) -> Callable[[int], Read | None]:
        def read(node: int) -> Read | None:
            if (id := int(shown[node])) in dropped:
                return None
            # Only briefly: a mapper may be culling keyframes, or putting another map here.
            with suppress(InputError), closing(MapFile(path)) as file, file.snapshot():
                if file.identity == identity and file.has_keyframe(id):
                    return convert(file.observation(id))
            return None

        return read

    labels = reader(lambda seen: class_ids[seen.costs.argmin(axis=2)])
    return KnownMap(graph, is_rigid, up, places, reader(still_frame), labels, is_frozen)


def store_place(file: MapFile, id: int, seen: Observation) -> None:
    """Stores a keyframe's features, so that SLAM can start without reading any picture."""
    file.put_metadata(f"{PLACE}{id}", Place.of_frame(still_frame(seen)).packed())


def store_missing_places(file: MapFile) -> None:
    """Stores the features of the keyframes that an earlier version has left without."""
    stored = set(file.names_under(PLACE))
    for keyframe in file.keyframes():
        if f"{PLACE}{keyframe.id}" not in stored:
            store_place(file, keyframe.id, file.observation(keyframe.id))


def still_frame(seen: Observation) -> Frame:
    """Returns a keyframe's colour and depth, with no depth on what the labels say moves."""
    frame = seen.sharp_frame()
    moving = cv2.resize(seen.movers.view(np.uint8), frame.depth.shape[::-1])
    return replace(frame, depth=np.where(moving, np.float32(0), frame.depth))
