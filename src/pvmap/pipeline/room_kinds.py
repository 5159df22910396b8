"""Finds the kinds of room for a stored map whose keyframes were labelled without them."""

import math
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

from pvmap.common.progress import Progress, silently
from pvmap.mapping.map_up import up_of
from pvmap.mapping.scan_views import is_cube_face
from pvmap.mapping.store.keyframe_kinds import annotate_room_kinds, without_room_kinds
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.stored_map import StoredMap
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.networks.room_probe import IMAGE_PIXELS
from pvmap.settings import SegmenterSettings

MAX_KEYFRAMES = 200


def add_room_kinds(path: Path, progress: Progress = silently, trunk: str = "") -> None:
    """Annotates an even sample of the camera's keyframes that lack kinds, once.

    `trunk` may name a folder with the default model's backbone.
    """
    with StoredMap(path) as stored:
        path = stored.path
    with closing(MapFile(path)) as file:
        if not (lacking := without_room_kinds(file)):
            return
        settings = SegmenterSettings(trunk=trunk, device="cpu")  # a GPU takes longer to start
        segmenter = cache(lambda: Segmenter(read_model("default"), settings))  # not for a LiDAR
        up, kinds = up_of(file), {}
        sample = lacking[:: math.ceil(len(lacking) / MAX_KEYFRAMES)]
        for keyframe in progress(sample, "Recognising rooms"):
            with file.snapshot():  # a running mapper may cull it
                seen = file.observation(keyframe.id) if file.has_keyframe(keyframe.id) else None
            if seen and not is_cube_face(seen.pinhole, seen.max_range_m, file.header.voxel_size_m):
                its_up = up.turned(keyframe.T_map_camera.T) if keyframe.in_map else None
                frame = replace(seen.sharp_frame(), up=its_up)
                kinds[keyframe.id] = segmenter().room_kinds(frame, IMAGE_PIXELS)
        annotate_room_kinds(file, kinds, lacking[-1].id)
