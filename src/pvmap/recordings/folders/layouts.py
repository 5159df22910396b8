"""The ways in which data sets and users lay out a folder of frames."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from pvmap.common.text_files import MAX_LIST_BYTES, read_text
from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.io.depth_files import FLOAT_SUFFIXES, is_depth
from pvmap.io.images import COLOUR_SUFFIXES, MILLIMETRES, POSSIBLE_DEPTH_M, ROOM_DEPTH_M
from pvmap.io.stamped_lists import nanoseconds_of, read_frame_stamps, read_image_list
from pvmap.settings import InputSettings

Listing = list[tuple[int, Path]]  # by stamp

# From the benchmark's own pages, which advise against undistorting.
FREIBURG = {
    "1": Camera(640, 480, 517.3, 516.5, 318.6, 255.3),
    "2": Camera(640, 480, 520.9, 521.0, 325.1, 249.7),
    "3": Camera(640, 480, 535.4, 539.2, 320.1, 247.6),
}
SEVEN_SCENES = Camera(640, 480, 585, 585, 320, 240)
REPLICA = Camera(1200, 680, 600, 600, 599.5, 339.5)
TUM_UNITS, REPLICA_UNITS = 5000.0, 6553.5
CAMERA_FILES = (
    "camera.yaml", "camera.yml", "camera_info.yaml", "camera.json", "camera_intrinsic.json",
    "intrinsic.json", "intrinsics.json", "cam_params.json", "intrinsic/intrinsic_color.txt",
    "camera-intrinsics.txt", "intrinsic.txt", "intrinsics.txt", "camera.txt", "cam_K.txt", "K.txt",
    "camera_matrix.csv", "camera.xml", "camera.ini",
)  # fmt: skip
COLOUR_FOLDERS = ("color", "colour", "rgb", "image", "images")
IMAGE_SUFFIXES = (*COLOUR_SUFFIXES, ".pgm", ".tif", ".tiff")
FIRST_DATE_S = 10**9  # a larger number in a file's name is a time, and not a count


@dataclass(frozen=True)
class Layout:
    """A folder's stamped image files, and the depth units and calibration of its layout."""

    name: str
    folder: Path
    colour: Listing
    depth: Listing
    units_per_metre: float = MILLIMETRES
    usual_depth_m: tuple[float, float] = ROOM_DEPTH_M
    known_camera: Camera | None = None
    camera_files: list[Path] = field(default_factory=list)  # besides the usual ones
    video_frames: dict[int, int] = field(default_factory=dict)  # by stamp, if colour is a video
    confidence: Path | None = None  # a folder of images named as the depth's, with 0 for a guess

    @property
    def camera_file(self) -> Path | None:
        files = [*(self.folder / name for name in CAMERA_FILES), *self.camera_files]
        return next((file for file in files if file.is_file()), None)


def find_layout(folder: Path, settings: InputSettings) -> Layout | None:
    """Recognises a folder's layout by the names of its files, or returns None."""

    def listed(files: Iterable[Path]) -> Listing:
        images = (file for file in files if file.suffix.lower() in IMAGE_SUFFIXES)
        return stamped_by_name(images, settings.frame_rate_hz)

    def depths(pattern: str) -> Listing:
        """Lists depth files. Arrays are preferred to images that are only previews of them."""
        files = sorted(file for file in folder.glob(pattern) if not file.name.startswith("."))
        images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
        arrays = [file for file in files if file.suffix.lower() in FLOAT_SUFFIXES]
        if arrays and not (images and is_depth(images[0])):
            return stamped_by_name(arrays, settings.frame_rate_hz)
        return listed(images)

    if (folder / "rgb.txt").exists() or (folder / "depth.txt").exists():
        return _tum(folder)
    if colour := listed(folder.glob("frame-*.color.*")):
        depth = depths("frame-*.depth.*")
        above = [folder.resolve().parent / "camera-intrinsics.txt"]
        known = SEVEN_SCENES if colour[0][1].suffix == ".png" else None
        return Layout("7-Scenes", folder, colour, depth, known_camera=known, camera_files=above)
    if colour := listed(folder.glob("results/frame*")):
        depth = depths("results/depth*")
        above = [folder.resolve().parent / "cam_params.json"]
        return Layout("Replica", folder, colour, depth, REPLICA_UNITS, (0.3, 11), REPLICA, above)
    for name in COLOUR_FOLDERS:
        if (folder / "depth").is_dir() and (colour := listed(folder.glob(f"{name}/*"))):
            kind = "ScanNet" if (folder / "intrinsic").is_dir() else f"{name}/ and depth/"
            return Layout(kind, folder, colour, depths("depth/*"))
    if (folder / "rgb.mp4").exists() and (folder / "odometry.csv").exists():
        return _stray_scanner(folder, depths("depth/*"))
    return None


def stamped_by_name(files: Iterable[Path], frame_rate_hz: float) -> Listing:
    """Returns the files in order, stamped by the last number in each name: an index or a time."""
    listing, other_numbers = [], set()
    for file in files:
        if file.name.startswith("."):
            continue
        name = re.sub(r"(?<!\d)(\d{10})[_-](\d{9}|\d{6})(?!\d)", r"\1.\2", file.stem)
        if not (numbers := re.findall(r"\d+(?:\.\d+)?", name)):
            raise InputError(f"{file} has no number in its name, so its place in time is unknown.")
        if "." in (number := numbers.pop()) or int(number) >= FIRST_DATE_S:
            if number.isdigit() and len(number) in (13, 16):  # milliseconds, microseconds
                number = number.ljust(19, "0")
            listing.append((nanoseconds_of(Decimal(number), file), file))
            continue
        listing.append((round(int(number) * 1e9 / frame_rate_hz), file))
        other_numbers.add(tuple(numbers))
        if len(other_numbers) > 1:
            raise InputError(
                f"The names in {file.parent} differ in several numbers, so their order is unclear. "
                "Number the files, or list them with their times in rgb.txt and depth.txt."
            )
    listing.sort()
    for (stamp_ns, file), (next_ns, other) in pairwise(listing):
        if stamp_ns == next_ns:
            raise InputError(f"{file} and {other.name} end in one number. Keep one of each frame.")
    return listing


def _stray_scanner(folder: Path, depths: Listing) -> Layout:
    frames = read_frame_stamps(folder / "odometry.csv")
    files = {file.stem.zfill(9): file for _, file in depths}
    colour = [(stamp_ns, folder / "rgb.mp4") for stamp_ns, _ in frames]
    depth = [(stamp_ns, file) for stamp_ns, number in frames if (file := files.get(f"{number:09}"))]
    return Layout(
        "Stray Scanner", folder, colour, depth,
        usual_depth_m=POSSIBLE_DEPTH_M, video_frames=dict(frames), confidence=folder / "confidence",
    )  # fmt: skip


def _tum(folder: Path) -> Layout:
    colour, depth = read_image_list(folder / "rgb.txt"), read_image_list(folder / "depth.txt")
    names = folder.resolve().name + read_text(folder / "rgb.txt", MAX_LIST_BYTES)[:200]
    camera = re.search(r"(?:freiburg|(?<![a-z])fr)([123])(?!\d)", names)
    known = FREIBURG[camera[1]] if camera else None
    # Millimetres, read as TUM's units, shrink a room to under a metre.
    return Layout("TUM RGB-D", folder, colour, depth, TUM_UNITS, (1.0, 100.0), known)
