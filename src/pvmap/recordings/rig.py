"""Making frames from a camera's messages, for bags and for running drivers alike."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.cloud import point_colours
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import T_BODY_OPTICAL, Pose
from pvmap.io.calibration import read_camera
from pvmap.sensors.cloud_lens import CloudLens, find_lens
from pvmap.sensors.lenses import RgbdCalibration, given_extrinsic
from pvmap.settings import RigSettings

MIN_AXIS_COSINE = np.cos(np.radians(40))  # of the angle between the two lenses' optical axes
NO_CALIBRATION = (
    "The colour images have no calibration: no valid CameraInfo goes with them. Give a "
    "calibration file with --camera."
)


class SensorImage(NamedTuple):
    """A decoded image or organised cloud, with the TF frame that its header names."""

    frame_id: str
    pixels: np.ndarray  # RGB, metres, or a cloud's records


class Rig:
    """A colour and a depth camera, whose images it turns into rectified, registered frames.

    Depth counts as registered only if it is stamped with the colour's TF frame.
    """

    def __init__(self, settings: RigSettings, locate: Callable[[str, str], Pose | None]) -> None:
        """`locate(a, b)` gives T_a_b from TF."""
        self.calibrations: dict[str, Camera] = {}  # from CameraInfo, for "colour" and "depth"
        self.cloud_lens: CloudLens | None = None
        self.lenses: RgbdCalibration | None = None
        self._settings, self._locate = settings, locate
        self.has_body_axes = False  # whether the colour's frame has x forward
        self._lenses_key: object = None

    def frame(self, stamp_ns: int, colour: SensorImage | None, depth: SensorImage) -> Frame:
        """Returns the frame of two images. Without `colour`, the cloud's own is used."""
        if depth.pixels.dtype.names:
            if not self.cloud_lens or not self.cloud_lens.camera.has_size_of(depth.pixels):
                self.cloud_lens = find_lens(depth.pixels)
            colour = colour or _own_colour(depth)
            metres = self.cloud_lens.depth_of(depth.pixels, self._settings.depth_scale)
            depth = SensorImage(depth.frame_id, metres)
        assert colour
        shapes = [(picture.frame_id, picture.pixels.shape) for picture in (colour, depth)]
        key = shapes, dict(self.calibrations), self.has_body_axes
        if self.lenses is None or key != self._lenses_key:
            self.lenses, self._lenses_key = self._lenses_for(colour, depth), key
        return self.lenses.frame(stamp_ns, colour.pixels, depth.pixels)

    def _lenses_for(self, colour: SensorImage, depth: SensorImage) -> RgbdCalibration:
        settings, cloud = self._settings, self.cloud_lens
        colour_lens = self._lens("colour", settings.camera, colour)
        depth_lens = cloud.camera if cloud else self._lens("depth", settings.depth_camera, depth)
        T_colour_depth = given_extrinsic(settings)
        one_frame = colour.frame_id == depth.frame_id
        if cloud and one_frame and not colour_lens:
            colour_lens = cloud.camera.subsampled(*colour.pixels.shape[1::-1])
        if not colour_lens:
            raise InputError(NO_CALIBRATION)
        if T_colour_depth is None and one_frame:
            if settings.camera and not (cloud or settings.depth_camera):
                return RgbdCalibration(colour_lens)  # the file overrules the CameraInfo of both
            return _in_one_frame(RgbdCalibration(colour_lens, depth_lens), depth)
        if T_colour_depth is None:
            T_colour_depth = self._extrinsic_from_tf(colour.frame_id, depth.frame_id)
        if not depth_lens and not np.allclose(T_colour_depth, np.eye(4), atol=1e-4):
            raise InputError(
                "Depth is not registered to colour, and no valid CameraInfo goes with it. Give "
                "the depth camera's calibration file with --depth-camera."
            )
        return RgbdCalibration(colour_lens, depth_lens, T_colour_depth)

    def _lens(self, kind: str, file: str, picture: SensorImage) -> Camera | None:
        height, width = picture.pixels.shape[:2]
        return read_camera(Path(file), (width, height)) if file else self.calibrations.get(kind)

    def _extrinsic_from_tf(self, colour_frame: str, depth_frame: str) -> Pose:
        """Returns T_colour_depth between the optical frames, whichever axes the TF frames have."""
        if (pose := self._locate(colour_frame, depth_frame)) is None:
            raise InputError(
                f"Depth is in frame '{depth_frame}' and colour in '{colour_frame}', so it is not "
                "registered, and TF has no transform between them. Provide /tf_static, or give "
                "--extrinsic ('0 0 0 0 0 0' if they are registered after all)."
            )
        pose = pose @ self.cloud_lens.T_cloud_optical if self.cloud_lens else pose
        # Either frame may have x forward. The lenses themselves face the same way.
        rotated = np.linalg.inv(T_BODY_OPTICAL) @ pose
        usual = rotated @ T_BODY_OPTICAL if self.has_body_axes else pose
        for T_colour_depth in usual, rotated, pose @ T_BODY_OPTICAL:
            if T_colour_depth[2, 2] > MIN_AXIS_COSINE:
                return T_colour_depth
        raise InputError(
            f"By TF, '{depth_frame}' and '{colour_frame}' face different ways, so depth and colour "
            "would not show the same scene. Mend TF, or give --extrinsic."
        )


def _in_one_frame(lenses: RgbdCalibration, depth: SensorImage) -> RgbdCalibration:
    if lenses.depth and np.array_equal(lenses.depth.matrix, lenses.colour.matrix):
        lenses = lenses.with_depth_sized(depth.pixels.shape)
    if lenses.registers and not depth.frame_id:
        raise InputError(
            "Depth has another calibration than colour, and neither names its frame, so it may "
            "not be registered. Give --extrinsic."
        )
    return lenses


def _own_colour(cloud: SensorImage) -> SensorImage:
    if (colours := point_colours(cloud.pixels)) is None:
        raise InputError("The cloud has no field 'rgb', and no colour images go with it.")
    return SensorImage(cloud.frame_id, colours)
