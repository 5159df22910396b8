"""The up direction, which is opposite to gravity, and the confidence in it."""

from typing import NamedTuple

import numpy as np

Z = np.array([0, 0, 1.0])

# Confidence levels, as the log odds of a direction against one that is perpendicular to it.
UNSURE = 4.0  # below this, it is a guess
BY_CONVENTION = 5.0  # assumed to be the z axis of given poses
SENSED = 8.0  # measured by an IMU, or read from TF
SURE = 16.0  # no more evidence is sought
LEVELLED = 1000.0  # known from a mount, or because the frame is kept level
EXACT_DEGREES = 3  # an estimate from the scene is no better, so within this the poses' z is kept
ONE_VIEW_DEGREES = 6
IMU_DEGREES = 20  # an IMU also measures motion, so it overrules the poses' z only beyond this


class Up(NamedTuple):
    """An estimate of the up direction, as a von Mises-Fisher distribution.

    `direction` is a unit vector. `odds` is the concentration: the log odds of that direction
    against a perpendicular one.
    """

    direction: np.ndarray
    odds: float

    @classmethod
    def of_vector(cls, vector: np.ndarray) -> "Up":
        """Returns the estimate with the vector's direction, and its length as concentration."""
        odds = float(np.linalg.norm(vector))
        return cls(vector / odds, odds) if 0 < odds < np.inf else cls(Z, 0.0)

    @property
    def is_levelled(self) -> bool:
        """Whether up is known from a mount or a level frame, rather than estimated."""
        return self.odds > LEVELLED / 2

    def turned(self, rotation: np.ndarray) -> "Up":
        """Returns the estimate in another frame, given a rotation matrix or a pose."""
        return self._replace(direction=rotation[:3, :3] @ self.direction)

    def snapped(self, degrees: float) -> "Up":
        """Returns the estimate with its direction set to exactly z, if within `degrees` of z."""
        return self._replace(direction=Z) if degrees_between(self.direction, Z) < degrees else self


def degrees_between(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the angle between two unit vectors."""
    return float(np.degrees(np.arccos(np.clip(first @ second, -1, 1))))


def error_degrees(views: int) -> float:
    """Returns how far off an up direction that is estimated from so many views may be.

    Distorted depth and sloping surfaces both tilt it.
    """
    return EXACT_DEGREES + ONE_VIEW_DEGREES / views**0.5


def in_words(direction: np.ndarray) -> str:
    """Formats a direction as the name of an axis, such as -y, or else as three numbers."""
    axis = int(np.abs(direction).argmax())
    if abs(direction[axis]) > np.cos(np.radians(2)):
        return "-" * bool(direction[axis] < 0) + "xyz"[axis]
    return "({:.2f}, {:.2f}, {:.2f})".format(*direction)
