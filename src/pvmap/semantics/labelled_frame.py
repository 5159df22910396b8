"""A network's output for one keyframe or one LiDAR scan."""

from dataclasses import dataclass, field

import numpy as np

from pvmap.geometry.frame import Frame


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    """A frame, with class probabilities on a grid that covers its image."""

    frame: Frame
    probabilities: np.ndarray  # (rows, columns, classes) float32, on a grid over the whole picture
    # The float32 probability of each of ROOM_KINDS, if the network can tell.
    room_kinds: np.ndarray | None = field(default=None, kw_only=True)

    def probability_of(self, channels: list[int]) -> np.ndarray:
        """Returns the grid of the probability that a point is of any of these classes."""
        return self.probabilities[..., channels].sum(axis=-1)


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """A LiDAR scan, with a colour and class probabilities for each point."""

    stamp_ns: int
    points: np.ndarray  # (n, 3), in the sensor's frame
    colours: np.ndarray  # (n, 3) uint8 RGB
    probabilities: np.ndarray  # (n, classes) float32
