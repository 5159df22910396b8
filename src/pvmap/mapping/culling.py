"""Chooses the keyframes that a map can do without, so that it grows with space and not with time.

The first and the latest views of everything stay. So if any one session is dropped, what another
has seen is still shown. No rule asks for a keyframe's session, or stopping and resuming a run would
change its map.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from pvmap.mapping.cover import CLEARING_VIEWS, Cover
from pvmap.mapping.store.keyframe import Keyframe

KEPT_FROM_ONE_POSE = 6
SAME_SPOT_M, SAME_DIRECTION = 0.2, 0.2
SPOTS_A_PLACE = 5  # along its edge
SIDE_STEP = 0.77  # in the optical axis's coordinates, which gives eight sides all round
VISIT = 100  # keyframes; the first and the latest visit to a place are left whole
COVER_PERIOD = 4  # keyframes; about as many as it takes to cross a place
MAX_UNCOVERED = 0.02
AROUND = list(product((-1, 0, 1), repeat=3))


class Cell(NamedTuple):
    """Keys that keyframes share if they are taken from about the same pose."""

    place: tuple[int, ...]  # the piece, and a cube of a metre
    side: Hashable  # roughly where it looks, and with which lens
    pose: Hashable


class Culling:
    """Indexes keyframes by place, so that a new one costs the same in a map of any size."""

    def __init__(self, keyframes: Sequence[Keyframe] = ()) -> None:
        """The keyframes come oldest first."""
        self._places: defaultdict[tuple[int, ...], dict[Keyframe, Cell]] = defaultdict(dict)
        for keyframe, cell in zip(keyframes, _cells(keyframes), strict=True):
            self._places[cell.place][keyframe] = cell

    def add(self, new: Keyframe) -> list[int]:
        """Takes in a keyframe, and returns the ids of the older ones that are no longer needed."""
        (cell,), culled = _cells([new]), []
        (place := self._places[cell.place])[new] = cell
        here = {k: its for k, its in place.items() if _can_share(k, new)}
        alike = [keyframe for keyframe, its in here.items() if its.pose == cell.pose]
        if len(alike) > KEPT_FROM_ONE_POSE:
            culled = [_most_redundant(alike)]
        elif new.id % COVER_PERIOD == 0 and (doubtful := _in_between(here)):
            cover = Cover([k for k in self._around(cell.place) if _can_share(k, new)])
            for keyframe in doubtful:
                if cover.share_lost(keyframe, MAX_UNCOVERED) < MAX_UNCOVERED:
                    cover.remove(keyframe)
                    culled.append(keyframe)
        for keyframe in culled:
            del place[keyframe]
        return [keyframe.id for keyframe in culled]

    def _around(self, place: tuple[int, ...]) -> Iterator[Keyframe]:
        piece, x, y, z = place
        for i, j, k in AROUND:
            yield from self._places.get((piece, x + i, y + j, z + k), ())


def redundant(keyframes: Iterable[Keyframe]) -> set[int]:
    """Returns the ids that a map would have culled, had it got these keyframes in this order."""
    culling = Culling()
    return {id for keyframe in keyframes if not keyframe.is_dropped for id in culling.add(keyframe)}


def _can_share(keyframe: Keyframe, new: Keyframe) -> bool:
    """Whether two keyframes show one map. The older may have changed since it was indexed."""
    return keyframe.piece == new.piece and not keyframe.is_dropped


def _most_redundant(alike: list[Keyframe]) -> Keyframe:
    """Returns the keyframe, after the first, that adds least to the others; the oldest on a tie.

    A keyframe adds the pixels in which it sees clearly further than all the others.
    """
    depths = np.array([keyframe.thumbnail_mm for keyframe in alike])
    second_furthest = np.sort(depths, axis=0)[-2]
    unique_pixels = (0.9 * depths > second_furthest).sum(axis=(1, 2))
    return alike[1 + unique_pixels[1:-CLEARING_VIEWS].argmin()]


def _in_between(here: dict[Keyframe, Cell]) -> list[Keyframe]:
    """Returns a place's keyframes, except its first and latest visit, and those of each side."""
    oldest, newest = next(iter(here)), next(reversed(here))
    firsts = {cell.side: keyframe for keyframe, cell in reversed(here.items())}
    lasts = {cell.side: keyframe for keyframe, cell in here.items()}
    return [
        k
        for k, cell in here.items()
        if oldest.id + VISIT < k.id < newest.id - VISIT
        and k not in (firsts[cell.side], lasts[cell.side])
    ]


def _cells(keyframes: Sequence[Keyframe]) -> list[Cell]:
    poses = np.array([keyframe.T_map_camera for keyframe in keyframes]).reshape(-1, 4, 4)
    steps = np.rint(poses[:, :3, 1:] / (2 * SAME_DIRECTION, SAME_DIRECTION, SAME_SPOT_M)).astype(
        int
    )
    cubes, sides = steps[..., 2] // SPOTS_A_PLACE, np.rint(poses[:, :3, 2] / SIDE_STEP)
    return [
        Cell((k.piece, *cube), (round(k.frustum.left, 1), *side), pose.tobytes())
        for k, cube, side, pose in zip(
            keyframes, cubes.tolist(), sides.tolist(), steps, strict=True
        )
    ]
