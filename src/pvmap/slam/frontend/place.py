"""What an anchor is recognised by. Unlike its surfels, this is always in memory."""

from typing import NamedTuple, Self

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.geometry.frame import Frame
from pvmap.sensors.self_filter import SelfFilter
from pvmap.slam.frontend.features import Features
from pvmap.slam.frontend.view import View


class Place(NamedTuple):
    """A view's features, and the median of its depth."""

    features: Features
    range_m: float

    @classmethod
    def of(cls, view: View) -> Self:
        return cls(view.features, view.range_m)

    @classmethod
    def of_frame(cls, frame: Frame) -> Self:
        """Describes a stored keyframe, which has been self-filtered already."""
        return cls.of(View(frame, SelfFilter()))

    def packed(self) -> bytes:
        points, descriptors = self.features.points, self.features.descriptors
        range_m = np.array([self.range_m])
        return pack(points=points.astype(np.float16), descriptors=descriptors, range_m=range_m)

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        parts = unpack(packed)
        features = Features(parts["points"].astype(np.float32), parts["descriptors"])
        return cls(features, parts["range_m"].item())
