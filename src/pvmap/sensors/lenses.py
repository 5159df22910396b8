"""Turns a camera's raw colour and depth images into one registered, rectified frame."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, rectified_colours
from pvmap.geometry.poses import Pose, make_pose
from pvmap.geometry.reprojection import Reprojection
from pvmap.settings import RigSettings

SAME_LENS_PIXELS = 0.6


@dataclass(frozen=True, eq=False)
class RgbdCalibration:
    """The calibration of an RGB-D camera: both intrinsics, and the extrinsic between them."""

    colour: Camera
    depth: Camera | None = None  # None if the depth images are registered to colour
    T_colour_depth: Pose = field(default_factory=lambda: np.eye(4))

    def frame(self, stamp_ns: int, rgb: np.ndarray, depth: np.ndarray) -> Frame:
        """Returns the images as a rectified frame, with depth registered to colour."""
        if self.depth is not None:
            self.colour.check_size_of(rgb, "colour")
            self.depth.check_size_of(depth, "depth")
        if self.depth is None or self._reprojection is None:
            return Frame(stamp_ns, rgb, depth, self.colour).rectified()
        pinhole = self.colour.rectified
        step = max(round(min(pinhole.fx / self.depth.fx, 8)), 1)  # no finer than it was measured
        coarse = pinhole.subsampled(max(pinhole.width // step, 1), max(pinhole.height // step, 1))
        registered = self._reprojection.onto(coarse, depth)
        return Frame(stamp_ns, rectified_colours(rgb, self.colour), registered, pinhole)

    @property
    def registers(self) -> bool:
        """Whether depth has to be reprojected, because it is not yet registered to colour."""
        return self._reprojection is not None

    @cached_property
    def _reprojection(self) -> Reprojection | None:
        if self.depth is None:
            return None
        scaled = self.colour.subsampled(self.depth.width, self.depth.height)
        is_near = np.abs(scaled.matrix - self.depth.matrix).max() < SAME_LENS_PIXELS
        same_lens = is_near and scaled.distortion == self.depth.distortion
        if same_lens and np.allclose(self.T_colour_depth, np.eye(4), atol=1e-4):
            return None
        if self.depth.fx < self.colour.fx / 100:
            raise InputError("The depth camera's focal length is under 1 % of the colour's.")
        return Reprojection.of(self.depth, self.T_colour_depth)

    def with_depth_sized(self, shape: tuple[int, ...]) -> "RgbdCalibration":
        """Returns the calibration with the depth camera scaled to an image's shape.

        Registered depth often shares the calibration of larger colour images.
        """
        return replace(self, depth=self.depth and self.depth.subsampled(*shape[::-1]))


def given_extrinsic(settings: RigSettings) -> Pose | None:
    """Returns T_colour_depth from the settings, or None if they do not give it."""
    values = settings.extrinsic_values
    return make_pose(values[:3], Rotation.from_euler("xyz", values[3:])) if values else None
