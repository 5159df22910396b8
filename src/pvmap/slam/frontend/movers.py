"""Keeps a mask of what moves, such as people, so that tracking can ignore it.

Labels come late, and for keyframes only. As in NGD-SLAM, tracking does not wait for them: the mask
is carried from frame to frame, by optical flow and depth.
"""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, thinned_size
from pvmap.geometry.poses import Pose, transform
from pvmap.sensors.self_filter import SelfFilter
from pvmap.slam.frontend.alignment import align
from pvmap.slam.frontend.anchor import (
    CLEARLY_IN_FRONT,
    THUMBNAIL_PIXELS,
    Anchor,
    Shape,
    depth_ratios,
)
from pvmap.slam.frontend.view import View

LIFE_S = np.float32(3)  # of a mask that nothing confirms
HISTORY_FRAMES, MAX_GAP_NS = 90, 200_000_000  # a label needs a frame of about its time among these
# The probabilities that start and keep a mask. The network misses more people than it imagines.
LIKELY, POSSIBLE = 0.05, 0.01
WATCH_PERIOD_NS = 90_000_000  # while there is no mask
# Shares of the view. A small mask is followed but not used, as robust weights cope with it.
MIN_SHARE, NEWS_SHARE, USED_SHARE, MAX_SHARE = 0.01, 0.02, 0.05, 0.85
CREASE = 0.006  # in inverse depth, in which a depth camera's noise is even
LIKE_DEPTH_M = 0.1  # from one frame to the next
SAME_SURFACE = 0.94, 1.15  # of how far an anchor saw, which is the least depth around a ray
FEW, PART, SOME, MUCH, MOST = 0.1, 0.15, 0.3, 0.4, 0.75  # shares of a patch
AROUND = np.ones((3, 3), np.uint8)

Nearby = Sequence[tuple[Anchor, Pose]]  # anchors, each with T_anchor_camera


class Glimpse:
    """A frame at about 80x60, which is enough to follow anything that is large enough to matter."""

    def __init__(self, frame: Frame) -> None:
        self.size = thinned_size(frame.depth, THUMBNAIL_PIXELS)
        self.stamp_ns, self.camera = frame.stamp_ns, frame.camera.subsampled(*self.size)
        self.depth = cv2.resize(frame.depth, self.size, interpolation=cv2.INTER_NEAREST)
        self.grey = cv2.cvtColor(cv2.resize(frame.rgb, self.size), cv2.COLOR_RGB2GRAY)
        self.life_s: np.ndarray | None = None  # the mask that it was tracked with

    @cached_property
    def patches(self) -> np.ndarray:
        """Numbers the smooth patches of surface, from 1. Steps and concave creases part them.

        Inverse depth is linear across a plane. It dips behind a step, and where feet meet a floor.
        """
        inverse = np.divide(1, self.depth, np.zeros_like(self.depth), where=self.depth > 0)
        wide = cv2.copyMakeBorder(inverse, 2, 2, 2, 2, cv2.BORDER_REPLICATE)
        around = np.maximum(wide[2:-2, :-4] + wide[2:-2, 4:], wide[:-4, 2:-2] + wide[4:, 2:-2]) / 2
        smooth = (around < inverse + CREASE) & (inverse > 0)
        return cv2.connectedComponents(smooth.view(np.uint8), connectivity=4)[1]

    @cached_property
    def free_m(self) -> np.ndarray:
        """How far each ray is clearly empty."""
        return CLEARLY_IN_FRONT * cv2.erode(self.depth, AROUND)

    def means(self, *images: np.ndarray) -> list[np.ndarray]:
        """Returns each image averaged within the patches. It is 0 between them."""
        patches = self.patches.ravel()
        weights = 1 / np.bincount(patches).clip(1)
        weights[0] = 0
        means = (weights * np.bincount(patches, image.ravel()) for image in images)
        return [mean.astype(np.float32)[self.patches] for mean in means]


class Movers:
    """Masks what the labels say moves, and what stands in space that anchors saw empty."""

    def __init__(self, self_filter: SelfFilter) -> None:
        self._self_filter, self._history = self_filter, deque[Glimpse](maxlen=HISTORY_FRAMES)
        # How long each pixel of the last glimpse stays masked. None if there is no mask.
        self._life_s: np.ndarray | None = None
        self._has_grown = self._has_left = self._is_in_doubt = False
        self._watched_ns = 0
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        # Compile now, and not at a live frame.
        depth_ratios(np.empty((0, 3), np.float32), np.empty((0, 0), np.float32), np.ones(4))

    @property
    def share(self) -> float:
        """The share of the last view that moves."""
        return 0.0 if self._life_s is None else np.count_nonzero(self._life_s) / self._life_s.size

    @property
    def has_news(self) -> bool:
        """Whether movers have been found that anchors may still hold."""
        return self._has_left or (self._has_grown and self.share >= USED_SHARE)

    @property
    def is_puzzled(self) -> bool:
        """Whether there are signs of a mover that has no mask: tracking failed, or one has left."""
        return self._has_left or self._is_in_doubt

    def view(self, frame: Frame) -> View:
        """Returns the next frame's view, with the movers blocked if the rest can be tracked."""
        view = View(frame, self._self_filter, self._follow)
        is_in_doubt, self._is_in_doubt = self._is_in_doubt, True  # until the view has been tracked
        if view.has_movers and (self.share > MAX_SHARE or (is_in_doubt and _is_too_plain(view))):
            self._life_s = None  # a seated person is more to go by than a bare wall
            return View(frame, self._self_filter)
        return view

    def label(self, stamp_ns: int, probability: np.ndarray) -> None:
        """Takes in how likely each part of a recent frame is to move, and catches up with it."""
        since = [glimpse for glimpse in self._history if glimpse.stamp_ns >= stamp_ns]
        if not since or since[0].stamp_ns - stamp_ns > MAX_GAP_NS:
            return
        then, probability = since[0], cv2.resize(probability, since[0].size)
        likely = probability > LIKELY
        life_s = _if_large(LIFE_S * (likely | (then.means(likely)[0] > PART)))
        if life_s is not None and then.life_s is not None:
            possible = probability > POSSIBLE
            life_s = np.maximum(life_s, then.life_s * (possible | (then.means(possible)[0] > FEW)))
        for old, new in pairwise(since):
            life_s = self._carried(life_s, old, new)
        if life_s is not None:  # otherwise the network may only have missed what geometry found
            self._life_s, self._has_grown, self._is_in_doubt = life_s, True, True

    def watch(self, anchors: Nearby) -> None:
        """Masks what stands where anchors saw nothing, and unmasks what is where they saw it."""
        now, before = self._history[-1], self.share
        self._has_grown = self._has_left = self._is_in_doubt = False
        if self._life_s is None and abs(now.stamp_ns - self._watched_ns) < WATCH_PERIOD_NS:
            return
        self._watched_ns = now.stamp_ns
        self._has_left = any(_vacated_share(*nearby, now) >= USED_SHARE for nearby in anchors)
        points = now.camera.back_project(np.where(now.depth > 0, now.depth, np.float32("nan")))
        ratios = np.array([anchor.shape.ratios(points, pose) for anchor, pose in anchors])
        in_front = np.max(ratios < CLEARLY_IN_FRONT, axis=0)
        intrudes = cv2.morphologyEx(in_front.view(np.uint8), cv2.MORPH_OPEN, AROUND).view(bool)
        if self._life_s is None and intrudes.mean() < MIN_SHARE:
            return
        stays = (ratios.clip(*SAME_SURFACE) == ratios).any(axis=0) & ~intrudes
        intruding, staying = now.means(intrudes, stays)
        moves = intrudes | ((intruding > SOME) & (~stays | (intruding > staying)))
        is_still = (staying > MUCH) & (intruding < FEW)
        kept_s = np.float32(0) if self._life_s is None else self._life_s * ~is_still
        self._life_s = _if_large(np.where(moves, LIFE_S, kept_s))
        self._has_grown = self.share - before >= NEWS_SHARE

    def remove_from(self, anchors: Nearby) -> None:
        """Removes from anchors what lies on the movers, or where the last view sees nothing."""
        now = self._history[-1]
        moves = self._life_s is not None and self._mask()
        reach_m = np.where(moves, now.depth + LIKE_DEPTH_M, now.free_m)

        def is_gone(points: np.ndarray, pose: Pose) -> np.ndarray:
            in_view = transform(np.linalg.inv(pose), points.reshape(-1, 3)).astype(np.float32)
            ratios = depth_ratios(in_view, reach_m, now.camera.pinhole)
            return ratios.reshape(points.shape[:-1]) < 1

        for anchor, pose in anchors:
            pyramid, seen_m, pinhole = anchor.shape
            surface = _surface(anchor.shape)
            pyramid = [surfels.without(is_gone(surfels.points, pose)) for surfels in pyramid]
            anchor.shape = Shape(pyramid, seen_m * ~is_gone(surface, pose), pinhole)

    def _mask(self) -> np.ndarray:
        """Returns the mask, closed over creases. Carrying it on closed would let it creep."""
        assert self._life_s is not None
        return cv2.morphologyEx((self._life_s > 0).view(np.uint8), cv2.MORPH_CLOSE, AROUND)

    def _follow(self, frame: Frame) -> np.ndarray | None:
        """Moves on to a frame, and returns the mask of its depth image, if there is one."""
        now, history = Glimpse(frame), self._history
        if history and history[-1].size == now.size and history[-1].stamp_ns <= now.stamp_ns:
            self._life_s = self._carried(self._life_s, history[-1], now)
        else:
            self._life_s = None
            history.clear()
        now.life_s = self._life_s
        history.append(now)
        if self.share < USED_SHARE:
            return None
        mask = cv2.morphologyEx(self._mask(), cv2.MORPH_OPEN, AROUND)  # specks cost a wide margin
        return cv2.resize(mask, frame.depth.shape[::-1]).view(bool)

    def _carried(self, life_s: np.ndarray | None, old: Glimpse, new: Glimpse) -> np.ndarray | None:
        """Carries a mask on by a frame. Pixels that kept their depth vote for their patches.

        If a patch's vote is split, a mover touches something, and each voter stays what it was.
        """
        if life_s is None or min(new.size) < 2 * self._flow.getPatchSize():
            return None
        flow = self._flow.calc(new.grey, old.grey, None)  # type: ignore[call-overload]
        u, v = np.clip(np.indices(new.size).T + flow + 0.5, 0, np.subtract(new.size, 1)).T
        source = v.T.astype(int), u.T.astype(int)
        votes = (np.abs(new.depth - old.depth[source]) < LIKE_DEPTH_M) & (new.depth > 0)
        life_s = life_s[source] * votes
        moving, voting, mean_s = new.means(life_s > 0, votes, life_s)
        is_whole = moving > np.maximum(np.where(votes, MOST, 0.5) * voting, FEW)
        life_s = np.where(is_whole, mean_s / moving.clip(FEW), life_s * (moving >= FEW * voting))
        return _if_large((life_s - (new.stamp_ns - old.stamp_ns) / 1e9).clip(0))


def _if_large(life_s: np.ndarray) -> np.ndarray | None:
    return life_s if np.count_nonzero(life_s) >= MIN_SHARE * life_s.size else None


def _is_too_plain(view: View) -> bool:
    """Says whether a view could not be tracked even against itself."""
    return not (view.has_depth and align(Shape.of(view).pyramid, view, np.eye(4)))


def _surface(shape: Shape) -> np.ndarray:
    """Returns the organised cloud of where an anchor's rays ended. It is NaN where none did."""
    _, seen_m, pinhole = shape
    depth = np.where(seen_m > 0, seen_m, np.float32("nan"))
    return Camera(depth.shape[1], len(depth), *pinhole).back_project(depth)


def _vacated_share(anchor: Anchor, T_anchor_camera: Pose, now: Glimpse) -> float:
    """Returns the share of an anchor's view that a glimpse sees through, apart from outlines."""
    moved = cv2.transform(_surface(anchor.shape), np.linalg.inv(T_anchor_camera)[:3])
    is_gone = depth_ratios(moved.reshape(-1, 3), now.free_m, now.camera.pinhole) < 1
    image = is_gone.view(np.uint8).reshape(moved.shape[:2])
    return float(cv2.morphologyEx(image, cv2.MORPH_OPEN, AROUND, iterations=2).mean())
