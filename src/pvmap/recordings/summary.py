"""Summarising what a recording holds, and what of it would be mapped."""

from pathlib import Path
from typing import Any

import numpy as np

from pvmap.errors import InputError
from pvmap.recordings.bags.storage import Bag
from pvmap.recordings.bags.streams import find_streams
from pvmap.recordings.folders.layouts import Layout
from pvmap.recordings.opening import find_contents, source_of
from pvmap.recordings.playback import Playback
from pvmap.settings import InputSettings, SlamSettings


def summarise(path: Path, settings: InputSettings) -> dict[str, Any]:
    """Returns the report of `pvmap info`. If the recording cannot be mapped, it says why."""
    contents = find_contents(path, settings)
    summary = _about_bag(contents) if isinstance(contents, Bag) else _about_folder(contents)
    try:
        recording = Playback(source_of(contents, settings), settings, SlamSettings())
    except InputError as error:
        return summary | {"cannot be mapped": str(error)}
    first, camera = recording.sample[0], recording.sample[0].camera
    readings = np.concatenate([frame.depth[frame.depth > 0] for frame in recording.sample])
    summary |= recording.source.describe() | {
        "frames": f"{camera.width}x{camera.height}, with depth at "
        f"{first.depth.shape[1]}x{first.depth.shape[0]}",
        "lens": f"fx {camera.fx:g}, fy {camera.fy:g}, cx {camera.cx:g}, cy {camera.cy:g}",
        "usual depth": "{:.2f} to {:.2f} m".format(*np.percentile(readings, [5, 95])),
    }
    return summary | ({"notes": " ".join(recording.notes)} if recording.notes else {})


def _about_bag(bag: Bag) -> dict[str, Any]:
    pictures = {stream.topic: f"; {stream}" for stream in find_streams(bag)}
    topics = {
        name: f"{topic.count:,} {topic.type.rpartition('/')[2]}{pictures.get(name, '')}"
        for name, topic in bag.topics.items()
    }
    return {"format": bag.format, "duration": f"{bag.duration_s:.1f} s", "topics": topics}


def _about_folder(layout: Layout) -> dict[str, Any]:
    return {
        "format": f"folder ({layout.name})",
        "duration": f"{(layout.colour[-1][0] - layout.colour[0][0]) / 1e9:.1f} s",
        "images": f"{len(layout.colour):,} colour, {len(layout.depth):,} depth",
    }
