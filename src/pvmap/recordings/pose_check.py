"""Noticing given poses that are not the camera's: inverted, of another frame, or in other units."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, is_within, transform
from pvmap.recordings.recording import Shot

STEP_M, STEP_DEGREES = 0.25, 12.0
PAIRS, MIN_PAIRS, SHOTS_AT_REST = 12, 2, 30
POINTS, MIN_OVERLAP = 80 * 60, 0.1
SAME_SURFACE = 0.04  # of the depth
MIN_AGREEMENT = 0.5


def check_against_depth(posed: Iterable[tuple[Shot, Pose]], name: str) -> None:
    shares = list(islice(_agreements(posed), PAIRS))
    if len(shares) >= MIN_PAIRS and np.median(shares) < MIN_AGREEMENT:
        raise InputError(
            f"The poses in {name} do not fit the depth images: at them, only "
            f"{np.median(shares):.0%} of two neighbouring views coincide. They must take the "
            "camera's optical frame (x right, y down, z forward) to the map, in metres. For "
            "poses of a robot's base, give --mount or --pose-frame. Check --depth-scale too. "
            "To use them anyway, set slam.check_poses to false in a --config file."
        )


def _agreements(posed: Iterable[tuple[Shot, Pose]]) -> Iterator[float]:
    """For pairs of views a step apart, the share of one that lands on the other's surfaces."""
    last: tuple[Frame, Pose] | None = None
    for index, (shot, pose) in enumerate(posed):
        has_moved = not (last and is_within(last[1], pose, STEP_M, STEP_DEGREES))
        if not has_moved and index % SHOTS_AT_REST:
            continue
        with suppress(InputError):
            if not (frame := shot.read().shrunk(POINTS, POINTS)).depth.any():
                continue
            share = _agreement(last[0], frame, np.linalg.inv(pose) @ last[1]) if last else 1.0
            # At rest, a good fit shows nothing, but a bad one shows poses that are stuck.
            if last and (has_moved or share < MIN_AGREEMENT):
                yield share
            if has_moved:
                last = frame, pose


def _agreement(first: Frame, second: Frame, T_second_first: Pose) -> float:
    points = transform(T_second_first, first.points[first.depth > 0])
    ahead = points[points[:, 2] > 0]
    pixels = np.rint(second.depth_camera.project(ahead))
    inside = ((pixels >= 0) & (pixels < second.depth.shape[::-1])).all(axis=1)
    measured = second.depth[tuple(pixels[inside].astype(int).T[::-1])]
    same = np.abs(measured - ahead[inside, 2]) < SAME_SURFACE * measured
    return float(same.sum() / max(np.count_nonzero(measured), MIN_OVERLAP * len(points)))
