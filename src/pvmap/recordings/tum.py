"""Folders in the layout of the TUM RGB-D benchmark."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.recordings.calibration import read_camera
from pvmap.recordings.images import read_frame
from pvmap.recordings.stamped_lists import read_image_list
from pvmap.settings import InputSettings

TUM_UNITS_PER_METRE = 5000.0


class TumFolder:
    def __init__(self, folder: Path, settings: InputSettings | None = None) -> None:
        settings = settings or InputSettings()
        if not folder.exists():
            raise InputError(f"{folder} does not exist.")
        if not ((folder / "rgb.txt").is_file() and (folder / "depth.txt").is_file()):
            raise InputError(
                f"{folder} is not a TUM-layout folder: it needs rgb.txt and depth.txt."
            )
        if not settings.camera and not (folder / "camera.yaml").exists():
            raise InputError(
                f"{folder} has no camera.yaml. Put the colour camera's ROS calibration file "
                "there, or name it with --camera."
            )
        self.folder = folder
        self.camera = read_camera(Path(settings.camera or folder / "camera.yaml"))

        listed = read_image_list(folder / "rgb.txt")
        colour, depth = dict(listed), dict(read_image_list(folder / "depth.txt"))
        pairs = pair_by_time(list(colour), list(depth), settings.max_pair_gap_s)
        if not pairs:
            raise InputError(
                f"In {folder}, no depth image is within {settings.max_pair_gap_s} s of a colour "
                "image. Check that rgb.txt and depth.txt use one clock."
            )
        self._files = [(ours, colour[ours], depth[theirs]) for ours, theirs in pairs.items()]
        self.dropped = +Counter(
            {
                "repeated stamp": len(listed) - len(colour),
                "no depth image close in time": len(colour) - len(pairs),
            }
        )
        self._units_per_metre = settings.depth_scale or TUM_UNITS_PER_METRE
        self._check_depth_scale(given=bool(settings.depth_scale))

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[Frame]:
        for files in self._files:
            try:
                frame = read_frame(*files, self.camera, self._units_per_metre)
            except InputError:
                self.dropped["missing, damaged or odd-sized image"] += 1
                continue
            if frame.depth.any():
                yield frame.rectified()
            else:
                self.dropped["no valid depth"] += 1

    def _sample_depths(self) -> np.ndarray:
        """Readings from all over the recording. A fault that every sample has is raised."""
        depths, faults = [], []
        for files in self._files[:: max(len(self) // 10, 1)]:
            try:
                depths.append(read_frame(*files, self.camera, self._units_per_metre).depth)
            except InputError as fault:
                faults.append(fault)
        if not depths:
            raise faults[0]
        return np.concatenate([depth[depth > 0][::16] for depth in depths])

    def _check_depth_scale(self, given: bool) -> None:
        readings = self._sample_depths()
        if not len(readings):
            return  # reading the frames will count them as empty
        reach_m = np.percentile(readings, 90)
        # Millimetres read as TUM's units shrink a room to under a metre, and so does a close-up.
        if not (0.05 if given else 1.0) < reach_m < 100:
            raise InputError(
                f"At {self._units_per_metre:g} depth units per metre, the scene is about "
                f"{reach_m:.3g} m deep. Give the unit with --depth-scale: 1000 for millimetres, "
                "5000 for TUM's."
            )


def pair_by_time(colour_ns: list[int], depth_ns: list[int], max_gap_s: float) -> dict[int, int]:
    """For each colour stamp, the nearest of the ascending depth stamps, if it is near enough."""
    depth = np.array(depth_ns)
    nearest = depth[np.searchsorted(depth[:-1] + np.diff(depth) // 2, colour_ns)].tolist()
    pairs = zip(colour_ns, nearest, strict=True)
    return {ours: theirs for ours, theirs in pairs if abs(ours - theirs) <= max_gap_s * 1e9}
