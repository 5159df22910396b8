"""The interface that all RGB-D data sets share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.semantics.classes import ClassTable


@dataclass(frozen=True)
class Sample:
    """A reference to one frame or cloud of a data set."""

    name: str  # unique in its data set, and fit to name a file
    files: tuple[Path, ...]  # all that it is read from
    units_per_metre: float = 1000  # of its depth


class Dataset(Protocol):
    """A data set of labelled RGB-D frames."""

    camera: Camera  # training crops frames of other shapes to this one's

    @property
    def classes(self) -> ClassTable: ...

    def split(self, name: str) -> list[Sample]:
        """Returns the samples of a split. The name 'all' gives every frame."""

    def frame(self, sample: Sample) -> Frame: ...

    def labels(self, sample: Sample) -> np.ndarray:
        """Returns uint8 class ids at the colour image's size, with 0 where unlabelled."""
