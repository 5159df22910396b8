"""Detects given poses that are not the camera's: inverted, of another frame, or in other units."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import T_BODY_OPTICAL, Pose, is_within, transform

STEP_M, STEP_DEGREES = 0.25, 12.0
PAIRS, MIN_PAIRS, FRAMES_AT_REST = 12, 2, 30
POINTS, MIN_OVERLAP = 80 * 60, 0.1
DEPTH_TOLERANCE = 0.04  # of the depth
MIN_AGREEMENT = 0.5
AS_GIVEN = np.eye(4)


class Pair(NamedTuple):
    """Two frames, each with its given pose."""

    first: tuple[Frame, Pose]
    second: tuple[Frame, Pose]

    def agreement(self, T_given_optical: Pose = AS_GIVEN) -> float:
        """Returns the share of the first frame's overlapping points that match the second."""
        (first, start), (second, end) = self
        step = np.linalg.inv(end @ T_given_optical) @ start @ T_given_optical
        points = transform(step, first.points[first.depth > 0])
        ahead = points[points[:, 2] > 0]
        pixels = np.rint(second.depth_camera.project(ahead))
        inside = ((pixels >= 0) & (pixels < second.depth.shape[::-1])).all(axis=1)
        measured = second.depth[tuple(pixels[inside].astype(int).T[::-1])]
        same = np.abs(measured - ahead[inside, 2]) < DEPTH_TOLERANCE * measured
        return float(same.sum() / max(np.count_nonzero(measured), MIN_OVERLAP * len(points)))


class PoseCheck:
    """Collects pairs of frames on which given poses can be tested against the depth images."""

    def __init__(self) -> None:
        self.moving = deque[Pair](maxlen=PAIRS)
        # At rest, a good fit shows nothing, but a bad one may show poses that are stuck.
        self.stuck = deque[Pair](maxlen=PAIRS)
        self._last: tuple[Frame, Pose] | None = None
        self._frames = 0

    def add(self, read: Callable[[], Frame], pose: Pose) -> None:
        """Considers the next frame. `read` is called only for the few frames that are needed."""
        last, self._frames = self._last, self._frames + 1
        has_moved = not (last and is_within(last[1], pose, STEP_M, STEP_DEGREES))
        if not has_moved and self._frames % FRAMES_AT_REST:
            return
        with suppress(InputError):
            if not (frame := read().shrunk(POINTS, POINTS)).depth.any():
                return
            self._last = (frame, pose) if has_moved else last
            if last and has_moved:
                self.moving.append(Pair(last, (frame, pose)))
            elif last and (pair := Pair(last, (frame, pose))).agreement() < MIN_AGREEMENT:
                self.stuck.append(pair)
            else:
                self.stuck.clear()


def fit(pairs: Iterable[Pair], T_given_optical: Pose = AS_GIVEN) -> bool:
    """Returns whether the poses agree with the depth images, or there are too few pairs to tell."""
    shares = [pair.agreement(T_given_optical) for pair in pairs]
    return len(shares) < MIN_PAIRS or bool(np.median(shares) >= MIN_AGREEMENT)


def misfit(pairs: list[Pair], name: str, body_remedy: str) -> str:
    """Returns the message that explains why the poses do not fit, with the likely remedy."""
    share = np.median([pair.agreement() for pair in pairs])
    cause = (
        f"They fit as those of a body, with x forward and z up. {body_remedy}"
        if fit(pairs, T_BODY_OPTICAL)
        else "They must take the camera's optical frame (x right, y down, z forward) to the map, "
        f"in metres and on the camera's clock. {body_remedy} Check --depth-scale too."
    )
    return (
        f"The poses in {name} do not fit the depth images: at them, only {share:.0%} of two "
        f"neighbouring views coincide. {cause}"
    )
