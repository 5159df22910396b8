"""Reading the images of a video file by their frame number."""

import os
from pathlib import Path

import cv2
import numpy as np

from pvmap.errors import InputError
from pvmap.io.images import check_size

FFMPEG_OPTIONS = "OPENCV_FFMPEG_CAPTURE_OPTIONS"  # the only way that OpenCV offers to set them


class Video:
    """A video that is decoded forwards, as seeking is slow, and inexact at a varying frame rate."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._rewind()

    def read(self, number: int) -> np.ndarray:
        """Returns a frame as RGB. Asking for an earlier one decodes from the start again."""
        if number < self._grabbed - 1:
            self._rewind()
        while self._grabbed <= number:
            if not self._capture.grab():
                raise InputError(f"{self.path} ends, or is damaged, before frame {number}.")
            self._grabbed += 1
        is_decoded, bgr = self._capture.retrieve()
        if not is_decoded:
            raise InputError(f"Frame {number} of {self.path} is damaged.")
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    def _rewind(self) -> None:
        # Stray Scanner stamps its first picture before zero, so the file's edit list hides it,
        # and each later one would meet the depth of the one before.
        before = os.environ.get(FFMPEG_OPTIONS)
        os.environ[FFMPEG_OPTIONS] = "|".join(filter(None, [before, "ignore_editlist;1"]))
        try:
            self._capture = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        finally:
            del os.environ[FFMPEG_OPTIONS]
            os.environ.update({FFMPEG_OPTIONS: before} if before else {})
        self._grabbed = 0
        if not self._capture.isOpened():
            raise InputError(
                f"OpenCV cannot open {self.path}: it is unreadable or was cut short, or this "
                "build lacks FFmpeg or the codec. Copy it again, and check that it plays."
            )
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)  # depth is not turned either
        sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
        width, height = (int(self._capture.get(side)) for side in sides)
        check_size(width, height, self.path)
