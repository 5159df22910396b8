"""What a network says about one keyframe."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class LabelledCloud:
    stamp_ns: int
    points: np.ndarray  # (n, 3) float32 metres, in the sensor's frame
    colours: np.ndarray  # (n, 3) uint8 RGB
    probabilities: np.ndarray  # (n, classes) float32, in the class table's order
