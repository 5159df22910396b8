"""Folders in the layout of the TUM RGB-D benchmark."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.recordings.calibration import read_camera
from pvmap.recordings.images import UnreadableImageError, read_depth, read_frame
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
        self.camera = read_camera(Path(settings.camera or folder / "camera.yaml"))

        colour, depth = read_image_list(folder / "rgb.txt"), read_image_list(folder / "depth.txt")
        pairs = pair_by_time(
            [stamp for stamp, _ in colour], [stamp for stamp, _ in depth], settings.max_pair_gap_s
        )
        if not pairs:
            raise InputError(
                f"In {folder}, no depth image is within {settings.max_pair_gap_s} s of a colour "
                "image. Check that rgb.txt and depth.txt use one clock."
            )
        self._files = [(*colour[i], depth[j][1]) for i, j in pairs]
        self.stamps_ns = [stamp_ns for stamp_ns, _, _ in self._files]
        self.dropped = +Counter({"no depth image close in time": len(colour) - len(pairs)})
        self._units_per_metre = settings.depth_scale or TUM_UNITS_PER_METRE
        self._check_depth_scale(given=bool(settings.depth_scale))

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[Frame]:
        for stamp_ns, colour, depth in self._files:
            try:
                frame = read_frame(stamp_ns, colour, depth, self.camera, self._units_per_metre)
            except UnreadableImageError:
                self.dropped["missing or damaged image"] += 1
                continue
            if frame.depth.any():
                yield frame.rectified()
            else:
                self.dropped["no valid depth"] += 1

    def _check_depth_scale(self, given: bool) -> None:
        readings = [np.empty(0)]
        for _, _, path in self._files[:: max(len(self) // 10, 1)]:
            with suppress(UnreadableImageError):
                depth = read_depth(path, self._units_per_metre)
                readings.append(depth[depth > 0][::16])
        if not any(map(len, readings)):
            return  # reading the frames will count what is wrong with them
        reach_m = np.percentile(np.concatenate(readings), 90)
        # Millimetres read as TUM's units shrink a room to under a metre, and so does a close-up.
        if not (0.05 if given else 1.0) < reach_m < 100:
            raise InputError(
                f"At {self._units_per_metre:g} depth units per metre, the scene is about "
                f"{reach_m:.3g} m deep. Give the unit with --depth-scale: 1000 for millimetres, "
                "5000 for TUM's."
            )


def pair_by_time(first: list[int], second: list[int], max_gap_s: float) -> list[tuple[int, int]]:
    """Indices of ascending stamps that are each other's nearest, so that none is used twice."""
    ours, theirs = np.array(first), np.array(second)
    partner, back = _nearest(theirs, ours), _nearest(ours, theirs)
    mutual = back[partner] == np.arange(len(ours))
    close = np.abs(theirs[partner] - ours) <= max_gap_s * 1e9
    return [(int(i), int(partner[i])) for i in np.flatnonzero(mutual & close)]


def _nearest(stamps: np.ndarray, queries: np.ndarray) -> np.ndarray:
    midpoints = stamps[:-1] + np.diff(stamps) // 2
    nearest = np.searchsorted(midpoints, queries)
    return np.searchsorted(stamps, stamps[nearest])  # the first of a repeated stamp
