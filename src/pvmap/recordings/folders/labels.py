"""The true labels of a TUM-layout folder: labels.txt lists images of class ids, as rgb.txt does."""

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame, rectified_nearest
from pvmap.io.images import read_labels
from pvmap.io.stamped_lists import read_image_list
from pvmap.recordings.folders.source import FolderSource
from pvmap.recordings.playback import Playback
from pvmap.semantics.classes import class_table_in


class TumLabels:
    """The ground-truth label images of a recording in the TUM layout."""

    def __init__(self, recording: Playback) -> None:
        if not (isinstance(source := recording.source, FolderSource) and source.lenses):
            raise InputError("Only a folder in the TUM layout can hold true labels.")
        self.classes, self._camera = class_table_in(source.layout.folder), source.lenses.colour
        self._paths = dict(read_image_list(source.layout.folder / "labels.txt"))

    def of(self, frame: Frame) -> np.ndarray | None:
        """Returns the rectified label image that has the frame's stamp, or None."""
        if path := self._paths.get(frame.stamp_ns):
            return rectified_nearest(read_labels(path, self._camera, self.classes), self._camera)
        return None
