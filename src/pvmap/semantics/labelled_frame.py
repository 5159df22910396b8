"""A network's output for one keyframe or one LiDAR scan."""

from dataclasses import dataclass, field

import numpy as np

from pvmap.geometry.frame import Frame

# A guess mixes so much of a distribution with the uniform one. A cell whose best class is less than
# UNSURE above the uniform probability is taken for a guess, whatever its origin.
GUESS, UNSURE = 0.07, 0.1


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    """A frame, with class probabilities on a grid that covers its image."""

    frame: Frame
    probabilities: np.ndarray  # (rows, columns, classes) float32, on a grid over the whole picture
    # The float32 probability of each of ROOM_KINDS, if the network can tell.
    room_kinds: np.ndarray | None = field(default=None, kw_only=True)

    def probability_of(self, channels: list[int]) -> np.ndarray:
        """Returns the grid of the probability that a point is of any of these classes.

        It is 0 where the labels are only a guess.
        """
        share = self.probabilities[..., channels].sum(axis=-1)
        uniform = 1 / self.probabilities.shape[-1]
        some = share > (1 - GUESS) * uniform / 2  # the maximum is slow, and elsewhere needless
        share[some] *= self.probabilities[some].max(axis=-1) >= min(uniform + UNSURE, 1)
        return share


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """A LiDAR scan, with a colour and class probabilities for each point."""

    stamp_ns: int
    points: np.ndarray  # (n, 3), in the sensor's frame
    colours: np.ndarray  # (n, 3) uint8 RGB
    probabilities: np.ndarray  # (n, classes) float32
