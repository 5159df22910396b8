"""NYU Depth V2 as published, with the authors' splits.mat and Gupta et al.'s classMapping40.mat."""

from functools import cached_property
from pathlib import Path

import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, depth_in_metres
from pvmap.semantics.classes import nyu40
from pvmap.training.datasets.dataset import Sample
from pvmap.training.datasets.matlab import check_split, open_large, read_variable

FRAMES, CLASS_MAPPING = "nyu_depth_v2_labeled.mat", "classMapping40.mat"


class NyuV2:
    """The labelled frames of NYU Depth V2, with raw depth and the 40 usual classes."""

    camera = Camera(640, 480, 518.8579, 519.4696, 325.5824, 253.7362)

    def __init__(self, folder: Path) -> None:
        self.classes = nyu40()
        self._folder, self._file = folder, open_large(folder / FRAMES)

    def split(self, name: str) -> list[Sample]:
        check_split(name)
        numbers = range(1, len(self._file["images"]) + 1)
        if name != "all":
            numbers = read_variable(self._folder / "splits.mat", f"{name}Ndxs")
        files = self._folder / FRAMES, self._folder / CLASS_MAPPING
        return [Sample(f"{number:04d}", files, 1) for number in numbers]

    def frame(self, sample: Sample) -> Frame:
        depth = depth_in_metres(self._image("rawDepths", sample))  # with holes, as cameras give it
        return Frame(0, self._image("images", sample), depth, self.camera)

    def labels(self, sample: Sample) -> np.ndarray:
        return self._id_of_fine_class[self._image("labels", sample)]

    @cached_property
    def _id_of_fine_class(self) -> np.ndarray:
        mapping = read_variable(self._folder / CLASS_MAPPING, "mapClass")
        return np.insert(mapping, 0, 0).astype(np.uint8)

    def _image(self, variable: str, sample: Sample) -> np.ndarray:
        return np.ascontiguousarray(self._file[variable][int(sample.name) - 1].T)
