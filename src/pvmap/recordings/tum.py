"""Folders in the layout of the TUM RGB-D benchmark."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.recordings.calibration import read_camera
from pvmap.recordings.images import POSSIBLE_DEPTH_M, check_depth_scale, read_frame, sample_frames
from pvmap.recordings.registration import find_registration
from pvmap.recordings.stamped_lists import read_image_list
from pvmap.settings import InputSettings

TUM_UNITS_PER_METRE = 5000.0
USUAL_DEPTH_M = (1.0, 100.0)  # millimetres, read as TUM's units, shrink a room to under a metre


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
        depth_m = POSSIBLE_DEPTH_M if settings.depth_scale else USUAL_DEPTH_M
        images = [files[1:] for files in self._files]
        sample = sample_frames(images, self.camera, self._units_per_metre)
        check_depth_scale(sample, self._units_per_metre, depth_m)
        self.registration = find_registration(sample) if settings.mend_registration else None
        self.notes = [str(self.registration)] if self.registration else []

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
                mended = self.registration.applied_to(frame) if self.registration else frame
                yield mended.rectified()
            else:
                self.dropped["no valid depth"] += 1


def pair_by_time(colour_ns: list[int], depth_ns: list[int], max_gap_s: float) -> dict[int, int]:
    """For each colour stamp, the nearest of the ascending depth stamps, if it is near enough."""
    depth = np.array(depth_ns)
    nearest = depth[np.searchsorted(depth[:-1] + np.diff(depth) // 2, colour_ns)].tolist()
    pairs = zip(colour_ns, nearest, strict=True)
    return {ours: theirs for ours, theirs in pairs if abs(ours - theirs) <= max_gap_s * 1e9}
