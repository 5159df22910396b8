"""A keyframe's images, in the form in which the map fuses and stores them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from pvmap.common.compiling import jit
from pvmap.common.packing import pack, unpack
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, depth_in_metres
from pvmap.geometry.frustum import Frustum
from pvmap.mapping.voxels.bayes import VIEW_UNITS, view_costs
from pvmap.semantics.labelled_frame import LabelledFrame

MM_PER_M = 1000
JPEG_QUALITY, SHARP_QUALITY = 90, 80
EVEN_ODDS = round(VIEW_UNITS * np.log(2))


@dataclass(frozen=True, eq=False)
class Observation:
    """The depth, colour and class costs of one keyframe."""

    depth_mm: np.ndarray  # uint16; 0 is no reading
    colours: np.ndarray  # uint8 RGB, at the depth's size
    pinhole: np.ndarray  # fx, fy, cx, cy of both
    costs: np.ndarray  # (rows, columns, classes) uint8, on a grid over the whole picture
    # These two settings are stored with it, so that later settings do not change a rebuild.
    max_range_m: float
    moving_channels: np.ndarray
    # The colour image as JPEG, if it has more pixels than the depth. It is decoded only on demand.
    sharp_jpeg: np.ndarray | None = None

    @classmethod
    def of(cls, labelled: LabelledFrame, max_range_m: float, moving_channels: list[int]) -> Self:
        """Quantises a labelled frame, which must be rectified."""
        frame = labelled.frame
        if frame.camera != frame.camera.rectified:
            raise ValueError("Only rectified frames can be fused.")
        return cls(
            _in_millimetres(frame.depth),
            frame.colours,
            frame.depth_camera.pinhole,
            view_costs(labelled.probabilities),
            max_range_m,
            np.array(moving_channels, np.uint8),
            _jpeg(frame.rgb, SHARP_QUALITY) if frame.rgb.shape[1] > frame.depth.shape[1] else None,
        )

    @property
    def movers(self) -> np.ndarray:
        """A mask, of the costs' size, of where a moving class is more likely than not."""
        movers = np.zeros(self.costs.shape[:2], bool)
        for channel in self.moving_channels.tolist():
            movers |= self.costs[..., channel] < EVEN_ODDS
        return movers

    @cached_property
    def frustum(self) -> Frustum:
        far_m = min(int(self.depth_mm.max()) / MM_PER_M, self.max_range_m)
        return Frustum.of(self.pinhole, self.depth_mm.shape, far_m)

    def frame(self, stamp_ns: int) -> Frame:
        """Returns the colour and depth as a frame, without the labels."""
        camera = Camera(*self.depth_mm.shape[::-1], *self.pinhole.tolist())
        return Frame(stamp_ns, self.colours, depth_in_metres(self.depth_mm, MM_PER_M), camera)

    def sharp_frame(self) -> Frame:
        """Returns the depth with the sharpest colour image that was kept."""
        frame = self.frame(0)
        if self.sharp_jpeg is None:
            return frame
        height, width = (rgb := _decoded(self.sharp_jpeg)).shape[:2]
        return replace(frame, rgb=rgb, camera=frame.camera.subsampled(width, height))

    def packed(self) -> bytes:
        # Steps from row to row are small or zero, and so compress far better than the values.
        rows, columns, classes = (steps := np.diff(self.costs, axis=0, prepend=np.uint8(0))).shape
        return pack(
            depth_steps=np.diff(self.depth_mm, axis=0, prepend=np.uint16(0)),
            cost_steps=cv2.transpose(steps.reshape(-1, classes)).reshape(classes, rows, columns),
            jpeg=_jpeg(self.colours, JPEG_QUALITY),
            pinhole=self.pinhole,
            max_range_m=np.array([self.max_range_m], float),
            moving_channels=self.moving_channels,
            **({} if self.sharp_jpeg is None else {"sharp_jpeg": self.sharp_jpeg}),
        )

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        parts = unpack(packed)
        classes, rows, columns = (steps := parts["cost_steps"]).shape
        costs = cv2.transpose(steps.reshape(classes, -1)).reshape(rows, columns, classes)
        for row in range(1, len(costs)):  # many times as fast as cumsum over this axis
            costs[row] += costs[row - 1]
        depth_mm = parts["depth_steps"].cumsum(axis=0, dtype=np.uint16)
        return cls(
            depth_mm,
            _decoded(parts["jpeg"]),
            parts["pinhole"],
            costs,
            parts["max_range_m"].item(),
            parts["moving_channels"],
            parts.get("sharp_jpeg"),
        )


def _jpeg(rgb: np.ndarray, quality: int) -> np.ndarray:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]


def _decoded(jpeg: np.ndarray) -> np.ndarray:
    bgr = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    assert bgr is not None
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


@jit()
def _in_millimetres(depth: np.ndarray) -> np.ndarray:
    """What is too far for 16 bits becomes 0."""
    depth_mm = np.empty(depth.shape, np.uint16)
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            millimetres = depth[v, u] * np.float32(MM_PER_M) + np.float32(0.5)
            depth_mm[v, u] = np.int32(millimetres) if millimetres < 1 << 16 else 0
    return depth_mm
