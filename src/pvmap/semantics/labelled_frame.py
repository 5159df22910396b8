"""What a network says about one keyframe, or one scan of a LiDAR."""

from dataclasses import dataclass

import numpy as np

from pvmap.geometry.frame import Frame


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    frame: Frame
    probabilities: np.ndarray  # (rows, columns, classes) float32, on a grid over the whole picture


@dataclass(frozen=True, eq=False)
class LabelledScan:
    stamp_ns: int
    points: np.ndarray  # (n, 3), in the sensor's frame
    colours: np.ndarray  # (n, 3) uint8 RGB
    probabilities: np.ndarray  # (n, classes) float32
