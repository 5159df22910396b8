"""What a network says about one keyframe."""

from dataclasses import dataclass

import numpy as np

from pvmap.geometry.frame import Frame


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    frame: Frame
    probabilities: np.ndarray  # (rows, columns, classes) float32, on a grid over the whole picture
