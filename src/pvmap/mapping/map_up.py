"""Stores and reads a map's up direction, which the grid, the preview and the viewer all use."""

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.geometry.surface import USUAL_UP, coarse_normals, flat_normals, up_direction
from pvmap.geometry.up import EXACT_DEGREES, SURE, UNSURE, Up, degrees_between
from pvmap.mapping.keyframe_log import KeyframeLog
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile

SAMPLED_KEYFRAMES = 20
LEVELLED_DEGREES = 20  # how far SLAM may have re-levelled its frame since a keyframe
UP_GROWTH = 1.25  # of the keyframes, from one costly estimate of up to the next


def stored_up(file: MapFile) -> Up | None:
    if not (packed := file.metadata("up")):
        return None
    *direction, odds = unpack(packed)["up"].tolist()
    return Up(np.array(direction), odds)


def store_up(file: MapFile, up: Up) -> None:
    up = up.snapped(EXACT_DEGREES)
    if file.metadata("up") != (packed := pack(up=np.append(up.direction, up.odds))):
        file.put_metadata("up", packed)


def up_of(file: MapFile) -> Up:
    """Returns the stored up, or else estimates it from surface normals and an upright camera."""
    if up := stored_up(file):
        return up
    if not (keyframes := [keyframe for keyframe in file.keyframes() if keyframe.in_map]):
        return Up.of_vector(np.zeros(3))
    guess = sum(keyframe.T_map_camera[:3, :3] @ USUAL_UP for keyframe in keyframes)
    normals = [
        flat_normals(coarse_normals(file.observation(each.id).frame(0)))[::8]
        @ each.T_map_camera[:3, :3].T
        for each in keyframes[:: len(keyframes) // SAMPLED_KEYFRAMES + 1]
    ]
    usual = Up.of_vector(np.asarray(guess)).snapped(60).direction
    return Up(up_direction(np.vstack(normals), usual), UNSURE).snapped(2 * EXACT_DEGREES)


class UpKeeper:
    """Keeps the up of a map that is being written, from what its keyframes tell."""

    def __init__(self, file: MapFile, log: KeyframeLog) -> None:
        self._file, self._log = file, log
        self._earlier_keyframes, self._earlier_up = len(log.keyframes), up_of(file)
        self._estimated_up, self._estimate_at = self._earlier_up, 0.0  # if no keyframe tells
        self._ups: dict[int, tuple[Keyframe, Up]] = {}  # by piece: the latest, in its camera frame

    def add(self, keyframe: Keyframe, up: Up) -> None:
        self._ups[keyframe.piece] = keyframe, up

    def forget_estimate(self) -> None:
        self._estimate_at = 0

    def current(self) -> Up:
        """Returns which way is up, by all keyframes so far."""
        self.write()
        if up := stored_up(self._file):
            return up
        if (latest := self._log.latest) and latest.id >= self._estimate_at:
            self._log.write()
            self._estimated_up, self._estimate_at = up_of(self._file), UP_GROWTH * latest.id + 1
        return self._estimated_up

    def write(self) -> None:
        """Stores the latest up, unless earlier runs were sure and had more keyframes."""
        if not (in_map := [(k.id, k, up) for k, up in self._ups.values() if k.in_map]):
            return
        _, keyframe, up = max(in_map, key=lambda each: each[0])
        up, earlier = up.turned(keyframe.T_map_camera), self._earlier_up
        if up.is_levelled:  # SLAM only repeats the up of a map that it has found itself in
            is_repeated = degrees_between(up.direction, earlier.direction) < LEVELLED_DEGREES
            up = (
                earlier if self._earlier_keyframes and is_repeated else up.snapped(LEVELLED_DEGREES)
            )
        elif earlier.odds >= SURE and len(self._log.keyframes) <= 2 * self._earlier_keyframes:
            up = earlier
        store_up(self._file, up)
