"""Turns a labelled scan into keyframes, by projecting it onto a cube map around the sensor."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import R_BODY_OPTICAL, Pose, make_pose
from pvmap.mapping.store.map_file import MapFile
from pvmap.semantics.labelled_frame import LabelledFrame, LabelledScan
from pvmap.settings import MapSettings

YAWS_AND_PITCHES = [(0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, -90)]
FACES = Rotation.from_euler("ZY", YAWS_AND_PITCHES, degrees=True) * R_BODY_OPTICAL
MIN_PIXELS, MAX_PIXELS = 64, 512  # along a face
# The metadata that marks the map of a cloud, whose keyframes are rendered, and its two values.
RENDERED, IN_COLOUR, IN_GREY = "rendered", b"colour", b"grey"


def views_of(scan: LabelledScan, settings: MapSettings) -> Iterator[tuple[LabelledFrame, Pose]]:
    """Yields a pinhole view for each cube face that has points, with its T_sensor_camera.

    A pixel is as wide as a voxel at the maximum range, within limits on the image size.
    """
    points, colours, probabilities = scan.points, scan.colours, scan.probabilities
    focal = _focal_length(settings.max_range_m, settings.voxel_size_m)
    depths = points @ FACES.as_matrix()[:, :, 2].T
    face_of, depth = depths.argmax(axis=1), depths.max(axis=1)
    mapped = np.flatnonzero((depth > 0) & (depth <= settings.max_range_m))
    mapped = mapped[np.argsort(depth[mapped])]
    for face in np.unique(face_of[mapped]):
        rows = mapped[face_of[mapped] == face]
        plane = (points[rows] @ FACES[face].as_matrix())[:, :2] / depth[rows, None]
        pixels = np.rint(focal * plane).astype(int)
        corner, (width, height) = pixels.min(axis=0), (np.ptp(pixels, axis=0) + 1).tolist()
        filled, nearest = np.unique((pixels - corner) @ (1, width), return_index=True)
        images = []
        for values, empty in (colours, np.median(colours[rows])), (depth, 0), (probabilities, 0):
            image = np.full((height * width, *values.shape[1:]), empty, values.dtype)
            image[filled] = values[rows[nearest]]
            images.append(image.reshape(height, width, *values.shape[1:]))
        camera = Camera(width, height, focal, focal, *(-corner).tolist())
        frame = Frame(scan.stamp_ns, images[0], images[1].astype(np.float32), camera)
        yield LabelledFrame(frame, images[2]), make_pose(np.zeros(3), FACES[face])


def is_cube_face(pinhole: np.ndarray, max_range_m: float, voxel_size_m: float) -> bool:
    """Tells a scan's view from a camera's picture by its fx, fy, cx and cy."""
    fx, fy, cx, cy = pinhole.tolist()
    return fx == fy == _focal_length(max_range_m, voxel_size_m) and cx % 1 == cy % 1 == 0


def check_coloured(file: MapFile, purpose: str) -> None:
    """Refuses the map of a cloud without colour, whose keyframes are plain grey."""
    if file.metadata(RENDERED) == IN_GREY:
        raise InputError(f"This map is of a cloud without colour, so it has no pictures {purpose}.")


def _focal_length(max_range_m: float, voxel_size_m: float) -> int:
    return math.ceil(np.clip(2 * max_range_m / voxel_size_m, MIN_PIXELS, MAX_PIXELS) / 2)
