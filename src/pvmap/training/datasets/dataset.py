"""What every data set offers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.semantics.classes import ClassTable


@dataclass(frozen=True)
class Sample:
    name: str  # unique in its data set, and fit to name a file
    files: tuple[Path, ...]  # all that it is read from
    units_per_metre: float = 1000  # of its depth


class Dataset(Protocol):
    camera: Camera  # training crops frames of other shapes to this one's

    @property
    def classes(self) -> ClassTable: ...

    def split(self, name: str) -> list[Sample]:
        """'all' is every frame."""

    def frame(self, sample: Sample) -> Frame: ...

    def labels(self, sample: Sample) -> np.ndarray:
        """uint8 class ids at the colour image's size; 0 where unlabelled."""
