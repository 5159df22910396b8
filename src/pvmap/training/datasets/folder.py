"""The reader of a user's own data set, which is a folder of images."""

import re
from functools import cached_property
from pathlib import Path

import numpy as np

from pvmap.common.text_files import read_lines
from pvmap.errors import InputError, errors_from
from pvmap.geometry.frame import Frame
from pvmap.io.calibration import read_camera
from pvmap.io.images import (
    COLOUR_SUFFIXES,
    MILLIMETRES,
    POSSIBLE_DEPTH_M,
    ROOM_DEPTH_M,
    check_depth_scale,
    read_colour,
    read_depth,
    read_labels,
)
from pvmap.semantics.classes import ClassTable, class_table_in
from pvmap.settings import InputSettings
from pvmap.training.datasets.dataset import Sample


class FolderDataset:
    """A folder with rgb/, depth/, labels/, camera.yaml, classes.csv and a list for each split."""

    def __init__(self, folder: Path, settings: InputSettings) -> None:
        self.folder = folder
        self.camera = read_camera(Path(settings.camera or folder / "camera.yaml"))
        self._units_per_metre = settings.depth_scale or MILLIMETRES
        self._depth_m = POSSIBLE_DEPTH_M if settings.depth_scale else ROOM_DEPTH_M

    @cached_property
    def classes(self) -> ClassTable:
        return class_table_in(self.folder)

    def split(self, name: str) -> list[Sample]:
        images = sorted((self.folder / "rgb").glob("[!.]*"), key=_counting_order)
        colour = {path.stem: path for path in images if path.suffix.lower() in COLOUR_SUFFIXES}
        listing = self.folder / f"{name}.txt"
        if name != "all" and not listing.exists():
            raise InputError(f"{listing} does not exist. Use --split all for every frame.")
        names = list(colour) if name == "all" else [line for _, line in read_lines(listing)]
        if missing := [frame for frame in names if frame not in colour]:
            raise InputError(f"{listing} names '{missing[0]}', which is not in {self.folder}/rgb.")
        if not names:
            raise InputError(f"Split '{name}' of {self.folder} has no frames.")
        depth, labels = self.folder / "depth", self.folder / "labels"
        samples = [
            Sample(n, (colour[n], depth / f"{n}.png", labels / f"{n}.png"), self._units_per_metre)
            for n in names
        ]
        check_depth_scale(self._some_frames(samples), self._depth_m)
        return samples

    def frame(self, sample: Sample) -> Frame:
        colour_path, depth_path, _ = sample.files
        rgb, depth = read_colour(colour_path), read_depth(depth_path, sample.units_per_metre)
        with errors_from(colour_path):
            return Frame(0, rgb, depth, self.camera)

    def labels(self, sample: Sample) -> np.ndarray:
        return read_labels(sample.files[2], self.camera, self.classes)

    def _some_frames(self, samples: list[Sample]) -> list[Frame]:
        """Reads about ten evenly spaced frames. Raises an error only if none can be read."""
        frames, faults = [], []
        for sample in samples[:: max(len(samples) // 10, 1)]:
            try:
                frames.append(self.frame(sample))
            except InputError as fault:
                faults.append(fault)
        if not frames:
            raise faults[0]
        return frames


def _counting_order(path: Path) -> str:
    """Sorts frame 9 before frame 10, so that held-out runs are neighbours in time."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)
