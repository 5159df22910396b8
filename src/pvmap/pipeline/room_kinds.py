"""Finds the kinds of room for a stored map whose keyframes were labelled without them."""

import math
from dataclasses import replace
from functools import cache

from pvmap.common.progress import Progress, silently
from pvmap.mapping.scan_views import is_cube_face
from pvmap.mapping.stored_map import StoredMap
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.networks.room_probe import IMAGE_PIXELS
from pvmap.settings import SegmenterSettings

MAX_KEYFRAMES = 200


def add_room_kinds(stored: StoredMap, progress: Progress = silently, trunk: str = "") -> None:
    """Annotates an even sample of the camera's keyframes that lack kinds, once.

    `trunk` may name a folder with the default model's backbone.
    """
    if not (lacking := stored.scenes.kinds.lacking()):
        return
    settings = SegmenterSettings(trunk=trunk, device="cpu")  # a GPU takes longer to start
    segmenter = cache(lambda: Segmenter(read_model("default"), settings))  # not for a LiDAR
    file, up, kinds = stored.file, stored.up(), {}
    sample = lacking[:: math.ceil(len(lacking) / MAX_KEYFRAMES)]
    for keyframe in progress(sample, "Recognising rooms"):
        with file.snapshot():  # a running mapper may cull it
            seen = file.observation(keyframe.id) if file.has_keyframe(keyframe.id) else None
        if seen and not is_cube_face(seen.pinhole, seen.max_range_m, stored.voxel_size_m):
            its_up = up.turned(keyframe.T_map_camera.T) if keyframe.in_map else None
            frame = replace(seen.sharp_frame(), up=its_up)
            kinds[keyframe.id] = segmenter().room_kinds(frame, IMAGE_PIXELS)
    stored.scenes.kinds.add(kinds, lacking[-1].id)
