"""Anchors, which are SLAM's own keyframes."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple, Self

import cv2
import numpy as np

from pvmap.common.compiling import jit
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, transform
from pvmap.sensors.self_filter import SelfFilter
from pvmap.slam.frontend.place import Place
from pvmap.slam.frontend.surfels import Surfels, pick_surfels
from pvmap.slam.frontend.view import LEVELS, View

STRIDE = 4
CLEARLY_IN_FRONT = 0.9  # of the depth that was measured along the same ray
MIN_TEXTURED_SHARE = 0.35  # of the surfels; furnished rooms have about 0.6
THUMBNAIL_PIXELS = 80 * 64
BLANK = Frame(
    0,
    np.zeros((120, 160, 3), np.uint8),
    np.zeros((120, 160), np.float32),
    Camera(160, 120, 130, 130, 80, 60),
)


class Shape(NamedTuple):
    """The surface that a view shows, and the space that it shows to be empty."""

    pyramid: list[Surfels]
    free_m: np.ndarray  # a coarse image of how far each ray was seen to be empty
    free_pinhole: np.ndarray  # fx, fy, cx, cy of that image

    @classmethod
    def of(cls, view: View) -> Self:
        nearest = cv2.erode(view.depth, np.ones((2 * STRIDE + 1,) * 2))
        free_m = nearest[::STRIDE, ::STRIDE].copy()
        pyramid = [pick_surfels(view, level) for level in range(LEVELS)]
        return cls(pyramid, free_m, view.depth_pinhole / STRIDE)

    def ratios(self, points: np.ndarray, T_own_points: Pose) -> np.ndarray:
        """Returns the depth of points (..., 3) over how far the view saw along their rays."""
        moved = transform(T_own_points.astype(np.float32), points.reshape(-1, 3))
        return depth_ratios(moved, self.free_m, self.free_pinhole).reshape(points.shape[:-1])


class Anchor:
    """A keyframe of SLAM: a view that later views are aligned to, and a node of the pose graph.

    The keyframes that are labelled and fused into the map are chosen apart from these. All of an
    anchor is in its own camera's frame, so a loop closure only has to change its pose.
    """

    def __init__(self, place: Place, read: Callable[[], Frame | None] = lambda: None) -> None:
        """`read` gives a stored map's keyframe, when it is first needed. It may be gone by then."""
        self.features, self.range_m = place
        self._read = read
        self._stamp_ns: int | None = None  # a stored anchor's is by another clock

    @classmethod
    def of(cls, view: View, earlier: Sequence[tuple["Anchor", Pose]] = ()) -> "Anchor":
        """Makes an anchor from a view, given earlier anchors and T_anchor_camera for each.

        Surfels in space that those saw empty are left out, since they belong to moving things.
        """
        new, shape = cls(Place.of(view)), Shape.of(view)
        pyramid = shape.pyramid
        for anchor, pose in earlier:
            ratios = partial(anchor.shape.ratios, T_own_points=pose)
            pyramid = [s.without(ratios(s.points) < CLEARLY_IN_FRONT) for s in pyramid]
        new.shape, new.thumbnail = shape._replace(pyramid=pyramid), _thumbnail(view.frame)
        new._stamp_ns = view.stamp_ns
        return new

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.view())

    @cached_property
    def thumbnail(self) -> Frame:
        """Its colour and depth at about 80x60."""
        return _thumbnail(self._read() or BLANK)

    @property
    def pyramid(self) -> list[Surfels]:
        return self.shape.pyramid

    @property
    def is_bare(self) -> bool:
        """Whether it has so little texture that tracking rests on its shape alone."""
        contrasts = self.pyramid[1].contrasts
        return bool(np.isfinite(contrasts).sum() < MIN_TEXTURED_SHARE * len(contrasts))

    def is_older(self, age_ns: int, now_ns: int) -> bool:
        return self._stamp_ns is None or abs(now_ns - self._stamp_ns) > age_ns

    def view(self) -> View:
        """Returns a stored anchor's view. That of any other is blank, as it is not kept."""
        return View(self._read() or BLANK, SelfFilter())


def _thumbnail(frame: Frame) -> Frame:
    return frame.shrunk(THUMBNAIL_PIXELS, THUMBNAIL_PIXELS)


@jit(error_model="numpy")
def depth_ratios(points: np.ndarray, depth: np.ndarray, pinhole: np.ndarray) -> np.ndarray:
    """Returns each point's depth over that of an image along its ray, or NaN if that has none."""
    fx, fy, cx, cy = pinhole
    ratios = np.full(len(points), np.nan, np.float32)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        u, v = np.rint(fx * x / z + cx), np.rint(fy * y / z + cy)
        if z > 0 and 0 <= u < depth.shape[1] and 0 <= v < depth.shape[0]:
            measured = depth[int(v), int(u)]
            ratios[i] = z / measured if measured > 0 else np.nan
    return ratios
