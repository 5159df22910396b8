"""The true labels of a TUM-layout folder: labels.txt lists images of class ids, as rgb.txt does."""

import numpy as np

from pvmap.classes import class_table_in
from pvmap.geometry.frame import Frame, rectified_picks
from pvmap.recordings.images import read_labels
from pvmap.recordings.stamped_lists import read_image_list
from pvmap.recordings.tum import TumFolder


class TumLabels:
    def __init__(self, recording: TumFolder) -> None:
        self.classes, self._camera = class_table_in(recording.folder), recording.camera
        self._paths = dict(read_image_list(recording.folder / "labels.txt"))

    def of(self, frame: Frame) -> np.ndarray | None:
        """The labels that have the colour image's stamp, if any."""
        if path := self._paths.get(frame.stamp_ns):
            return rectified_picks(read_labels(path, self._camera, self.classes), self._camera)
        return None
