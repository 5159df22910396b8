"""Which way is up, and how sure that is."""

from typing import NamedTuple

import numpy as np

Z = np.array([0, 0, 1.0])

# How sure a direction is: the logarithm of its odds against one that is perpendicular to it.
UNSURE = 4.0  # below this, it is a guess
BY_CONVENTION = 5.0  # the z of given poses
SENSED = 8.0  # by an IMU, or by TF
SURE = 16.0  # no more evidence is sought
LEVELLED = 1000.0  # by a mount, or by whoever made the frame level, and keeps it so
EXACT_DEGREES = 3  # the scene shows it no better, so within this the poses' z is believed
ONE_VIEW_DEGREES = 6
IMU_DEGREES = 20  # an IMU also feels the motion, so it overrules the poses' z only beyond this


class Up(NamedTuple):
    """A von Mises-Fisher distribution: a unit vector and its concentration."""

    direction: np.ndarray
    odds: float

    @classmethod
    def of_vector(cls, vector: np.ndarray) -> "Up":
        odds = float(np.linalg.norm(vector))
        return cls(vector / odds, odds) if 0 < odds < np.inf else cls(Z, 0.0)

    @property
    def is_levelled(self) -> bool:
        return self.odds > LEVELLED / 2

    def turned(self, rotation: np.ndarray) -> "Up":
        """In another frame, by a rotation or a pose."""
        return self._replace(direction=rotation[:3, :3] @ self.direction)

    def snapped(self, degrees: float) -> "Up":
        """Exactly z, if it is within so much of that."""
        return self._replace(direction=Z) if degrees_between(self.direction, Z) < degrees else self


def degrees_between(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.clip(first @ second, -1, 1))))


def error_degrees(views: int) -> float:
    """How far distorted depth and sloping surfaces may tilt the up that so many views show."""
    return EXACT_DEGREES + ONE_VIEW_DEGREES / views**0.5


def in_words(direction: np.ndarray) -> str:
    """The name of an axis, such as -y, or else three numbers."""
    axis = int(np.abs(direction).argmax())
    if abs(direction[axis]) > np.cos(np.radians(2)):
        return "-" * bool(direction[axis] < 0) + "xyz"[axis]
    return "({:.2f}, {:.2f}, {:.2f})".format(*direction)
