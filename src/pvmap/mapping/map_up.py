"""Stores and reads a map's up direction, which the grid, the preview and the viewer all use."""

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.geometry.surface import USUAL_UP, coarse_normals, flat_normals, up_direction
from pvmap.geometry.up import EXACT_DEGREES, UNSURE, Up
from pvmap.mapping.store.map_file import MapFile

SAMPLED_KEYFRAMES = 20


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
