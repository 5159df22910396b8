"""Reads a point cloud file in parts, so that a large one need not fit in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import laspy
import numpy as np
from lazrs import LazrsError
from plyfile import PlyParseError

from pvmap.errors import InputError
from pvmap.geometry.cloud import PACKED_COLOURS, Cloud, point_colours
from pvmap.io.clouds.tables import PART_POINTS, kitti_records, pcd_records, ply_records

LAS_SUFFIXES = (".las", ".laz")
READERS = {".ply": ply_records, ".pcd": pcd_records, ".bin": kitti_records}
COLOUR_NAMES = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
)
PARSE_ERRORS = (
    PlyParseError,
    laspy.LaspyException,
    LazrsError,
    KeyError,
    IndexError,
    TypeError,
    ValueError,
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a missing file, or a parser's error in the block, into an InputError."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the cloud files in it.")
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        yield
    except PARSE_ERRORS as error:
        raise InputError(f"{path} is damaged, or is not a {path.suffix} file: {error}") from error


def cloud_parts(path: Path, label_field: str = "") -> Iterator[Cloud]:
    """Yields a file's points in parts, in the file's own axes and units."""
    with reading(path):
        if (suffix := path.suffix.lower()) in LAS_SUFFIXES:
            yield from _las_parts(path)
        elif suffix in READERS:
            yield from (_cloud_of(records, path, label_field) for records in READERS[suffix](path))
        else:
            raise InputError(f"{path} is not a .ply, .pcd, .las, .laz or KITTI .bin file.")


def _cloud_of(records: np.ndarray, path: Path, label_field: str) -> Cloud:
    names = set(records.dtype.names or ())
    if missing := {"x", "y", "z", label_field or "x"} - names:
        raise InputError(f"{path} lacks the field '{min(missing)}'.")
    points = np.column_stack([records[axis] for axis in "xyz"])
    points = points.astype(np.promote_types(points.dtype, "f4"))
    return Cloud(points, _colours(records, names), records[label_field] if label_field else None)


def _colours(records: np.ndarray, names: set[str]) -> np.ndarray | None:
    if channels := next((each for each in COLOUR_NAMES if names.issuperset(each)), None):
        return _eight_bits(np.column_stack([records[name] for name in channels]))
    for name in names.intersection(PACKED_COLOURS):
        if records.dtype[name] == np.float64:  # from text: the bits, or the float that they make
            values = np.nan_to_num(records[name])
            bits = values.clip(-(2**31), 2**32).astype("i8")
            bits = np.where(bits == values, bits.astype("u4"), values.astype("f4").view("u4"))
            return point_colours(bits.view([("rgb", "u4")]))
    return point_colours(records)


def _eight_bits(colours: np.ndarray) -> np.ndarray:
    """Converts colours to uint8, guessing their range from the largest value.

    Floats should run to 1 and 16 bits to 65535, but many programs write 0 to 255 into either.
    """
    if (top := (colours := np.nan_to_num(colours)).max(initial=0)) > 255:
        colours = colours // 256
    elif colours.dtype.kind == "f" and top <= 1:
        colours = np.rint(255 * colours)
    return colours.clip(0, 255).astype(np.uint8)


def _las_parts(path: Path) -> Iterator[Cloud]:
    with laspy.open(path) as file:
        has_colour, count = "red" in file.header.point_format.dimension_names, 0
        for part in file.chunk_iterator(PART_POINTS):
            colours = np.column_stack([part.red, part.green, part.blue]) if has_colour else None
            count += len(part)
            points = np.column_stack([part.x, part.y, part.z])
            yield Cloud(points, None if colours is None else _eight_bits(colours))
        if count < (promised := file.header.point_count):
            raise InputError(f"{path} is cut short: it promises {promised:,} points.")
