"""Reading RGB-D frames from a folder of images."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pvmap.errors import InputError, errors_from
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import mounted
from pvmap.io.calibration import read_camera
from pvmap.io.depth_files import read_raw_depth
from pvmap.io.images import POSSIBLE_DEPTH_M, depth_from, read_colour, read_image
from pvmap.recordings.folders.layouts import Layout
from pvmap.recordings.folders.video import Video
from pvmap.recordings.pose_files import file_pose_log
from pvmap.recordings.recording import LazyFrame, PoseLog
from pvmap.sensors.lenses import RgbdCalibration, given_extrinsic
from pvmap.sensors.pairing import Stamped, paired
from pvmap.settings import InputSettings, SlamSettings

SCANNET_DEPTH_CAMERA = "intrinsic/intrinsic_depth.txt"
POSE_FILES = ("groundtruth.txt", "traj.txt", "odometry.csv", "trajectory.log", "pose", "poses")


class FolderSource:
    """The `Source` for a folder: it pairs, reads and calibrates the image files of a layout."""

    image_frame = None

    def __init__(self, layout: Layout, settings: InputSettings) -> None:
        self.layout, self._settings = layout, settings
        self.notes: list[str] = []
        self.usual_depth_m = layout.usual_depth_m
        # Made at the first frame, as a matrix needs its size.
        self.lenses: RgbdCalibration | None = None
        self._camera_file = Path(settings.camera) if settings.camera else layout.camera_file
        if not layout.depth:
            raise InputError(f"{layout.folder} has colour images, but no depth images.")
        if not (self._camera_file or layout.known_camera):
            raise InputError(
                f"{layout.folder} has no calibration. Put the colour camera's there, as "
                "camera.yaml, intrinsic.json or intrinsics.txt, or name it with --camera."
            )
        self._video = Video(layout.colour[0][1]) if layout.video_frames else None

    def times_s(self) -> np.ndarray:
        stamps_ns = np.array([stamp_ns for stamp_ns, _ in self.layout.colour])
        return (stamps_ns - stamps_ns[0]) / 1e9

    def frames(self, dropped: Counter[str]) -> Iterator[LazyFrame]:
        files = [Stamped(stamp, True, path) for stamp, path in self.layout.colour]
        files += [Stamped(stamp, False, path) for stamp, path in self.layout.depth]
        files.sort(key=lambda file: file.stamp_ns)
        pairs = paired(files, self._settings.max_pair_gap_s, dropped, notes=self.notes)
        for stamp_ns, colour, depth in pairs:
            yield LazyFrame(stamp_ns, stamp_ns, partial(self._read, stamp_ns, colour, depth))

    def pose_log(self, settings: SlamSettings) -> PoseLog:
        if settings.pose_frame or (settings.poses == "tf" and not Path("tf").exists()):
            raise InputError(
                "A folder has no TF. Give --poses a file, and --mount if it needs one."
            )
        stamps_ns = [stamp for stamp, _ in self.layout.colour]
        inside = self.layout.folder / (path := Path(settings.poses))
        path = inside if inside.exists() and not path.exists() else path
        log = file_pose_log(path, stamps_ns, self._settings.frame_rate_hz)
        return log.with_offset(mounted(settings.mount_values)) if settings.mount else log

    def describe(self) -> dict[str, str]:
        layout = self.layout
        poses = [file for name in POSE_FILES if (file := layout.folder / name).exists()]
        poses += [layout.folder] if any(layout.folder.glob("*.pose.txt")) else []
        return {
            "calibration": str(self._camera_file or f"that of {layout.name}"),
            "choices for --poses": ", ".join(["slam", *map(str, poses)]),
        }

    def _read(self, stamp_ns: int, colour_file: Path, depth_file: Path) -> Frame:
        number = self.layout.video_frames.get(stamp_ns, 0)
        rgb = self._video.read(number) if self._video else read_colour(colour_file)
        depth = self._depth(depth_file)
        lenses = self.lenses or self._lenses_for(rgb, depth)
        with errors_from(colour_file):
            frame = lenses.frame(stamp_ns, rgb, depth)
        self.lenses = lenses
        return frame

    def _depth(self, file: Path) -> np.ndarray:
        raw, units_per_metre = read_raw_depth(file), self.layout.units_per_metre
        if raw.dtype.kind == "f":  # metres in any layout, so there are no units to mix up
            units_per_metre, self.usual_depth_m = 1.0, POSSIBLE_DEPTH_M
        depth = depth_from(raw, self._settings.depth_scale or units_per_metre)
        folder = self.layout.confidence
        if folder and (confidence_file := folder / f"{file.stem}.png").exists():
            if (confidence := read_image(confidence_file)).shape != depth.shape:
                raise InputError(f"{confidence_file} must have one channel, at the depth's size.")
            depth[confidence == 0] = 0
        return depth

    def _lenses_for(self, rgb: np.ndarray, depth: np.ndarray) -> RgbdCalibration:
        settings, camera_file = self._settings, self._camera_file
        colour_size, depth_size = (rgb.shape[1], rgb.shape[0]), (depth.shape[1], depth.shape[0])
        depth_file = Path(settings.depth_camera or self.layout.folder / SCANNET_DEPTH_CAMERA)
        has_depth_lens = bool(settings.depth_camera) or depth_file.exists()
        T_colour_depth = given_extrinsic(settings)
        if (T_colour_depth is None) == bool(settings.depth_camera):
            raise InputError("Unregistered depth needs both --depth-camera and --extrinsic.")
        is_overridden = settings.camera or settings.extrinsic
        if has_depth_lens and colour_size == depth_size and not is_overridden:
            camera_file = depth_file  # exporters of ScanNet often shrink colour to the depth's size
        colour = read_camera(camera_file, colour_size) if camera_file else self.layout.known_camera
        assert colour
        lens = read_camera(depth_file, depth_size) if has_depth_lens else None
        extrinsic = np.eye(4) if T_colour_depth is None else T_colour_depth
        return RgbdCalibration(colour, lens, extrinsic)
