"""Writes a recording's keyframes as a data set, with model-labelled masks to be corrected."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pvmap.common.files import check_folder
from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.io.calibration import write_camera
from pvmap.io.images import MILLIMETRES, write_image, write_labels
from pvmap.keyframes.selector import KeyframeSelector
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.pipeline.tracking import Tracking
from pvmap.semantics.classes import write_class_table
from pvmap.sensors.self_filter import SelfFilter
from pvmap.settings import Settings

NAMES = ("rgb", "depth", "labels", "camera.yaml", "classes.csv", "train.txt")


def check_unused(folder: Path) -> None:
    """Refuses a folder with a data set, even with --overwrite: it may hold hours of corrections."""
    if taken := [name for name in NAMES if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}. Choose a new folder for a data set.")
    check_folder(folder, overwrite=True)


def write_keyframes(
    folder: Path, frames: Iterable[Frame], segmenter: Segmenter, settings: Settings
) -> int:
    """Writes the keyframes and returns their number. The data set is valid after each one."""
    tracking, finder, count = Tracking(settings), segmenter.up_finder(), 0
    selector = KeyframeSelector(settings.keyframes, SelfFilter(settings.sensor))
    for frame in frames:
        pose = tracking.process(frame)
        if pose is None or not (keyframe := selector.select(frame, pose)):
            continue
        up = finder.update(keyframe, pose, tracking.poses.up).turned(pose.T)
        labels, _ = segmenter.segment(replace(keyframe, up=up)).label_image()
        millimetres = np.rint(keyframe.depth * MILLIMETRES)
        depth = np.where(millimetres < np.iinfo(np.uint16).max, millimetres, 0).astype(np.uint16)
        name = f"{count:06d}"
        write_labels(folder / "labels" / f"{name}.png", labels, segmenter.classes)
        write_image(folder / "depth" / f"{name}.png", depth)
        write_image(folder / "rgb" / f"{name}.png", keyframe.rgb)
        if not count:
            write_camera(folder / "camera.yaml", keyframe.camera)
            write_class_table(folder / "classes.csv", segmenter.classes)
        with (folder / "train.txt").open("a") as listing:
            print(name, file=listing)
        count += 1
    if not count:
        raise InputError("No frame could be tracked. Check the depth images, or give --poses.")
    return count
