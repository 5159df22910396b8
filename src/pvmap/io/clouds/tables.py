"""Reads PLY, PCD and KITTI files, which hold one record for each point, as record arrays."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyListProperty

from pvmap.errors import InputError
from pvmap.geometry.cloud import PACKED_COLOURS, as_records

PART_POINTS = 500_000
KITTI_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "remission")])
MAX_HEADER_LINES = 1000


def ply_records(path: Path) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        lines = [w for w in _header(file, "end_header") if w[0] not in ("comment", "obj_info")]
        counts = [int(words[2]) for words in lines if words[0] == "element"]
        # plyfile would take in all of a text file at once, so it is given only the header.
        emptied = (" ".join([*w[:2], "0"] if w[0] == "element" else w) + "\n" for w in lines)
        header = PlyData.read(BytesIO("".join(emptied).encode()), mmap=False)
        if (vertices := header.elements[0]).name != "vertex":
            raise InputError(f"{path} does not start with vertices.")
        if any(isinstance(each, PlyListProperty) for each in vertices.properties):
            raise InputError(f"{path} has a list among its vertices' properties.")
        yield from _records(file, vertices.dtype(header.byte_order), counts[0], header.text)
        if header.text and not any(counts[1:]):
            _check_end(file)


def pcd_records(path: Path) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        header = {name: values for name, *values in _header(file, "DATA")}
        names = [f"_{i}" if name == "_" else name for i, name in enumerate(header["FIELDS"])]
        kinds = map("<{}{}".format, map(str.lower, header["TYPE"]), header["SIZE"])
        shapes = [() if n == "1" else (int(n),) for n in header.get("COUNT", "1" * len(names))]
        point = np.dtype(list(zip(names, kinds, shapes, strict=True)))
        count, form = int(header["WIDTH"][0]) * int(header["HEIGHT"][0]), header["DATA"][0].lower()
        if int(header.get("POINTS", [count])[0]) != count:
            raise ValueError("POINTS is not WIDTH times HEIGHT")
        if form == "binary_compressed":
            packed, unpacked = np.fromfile(file, "<u4", 2).tolist()
            if unpacked != count * point.itemsize or file.tell() + packed > path.stat().st_size:
                raise ValueError("its data has another size than its header says")
            yield from _unpacked_pcd(path) if count else ()
        elif form == "binary":
            yield from _records(file, point, count, is_text=False)
        elif form == "ascii":
            yield from _records(file, point, count, is_text=True)
            _check_end(file)
        else:
            raise ValueError(f"'{form}' is no form of DATA")


def kitti_records(path: Path) -> Iterator[np.ndarray]:
    count, rest = divmod(path.stat().st_size, KITTI_POINT.itemsize)
    start = np.fromfile(path, "<f4", 1000)
    # nuScenes adds a fifth number, the ring index. Read as fours, remissions turn negative.
    has_five = (start[4::5] == np.rint(start[4::5])).all() and (start[3::4] < 0).any()
    if rest or has_five:
        raise InputError(f"{path} is not a KITTI scan: four float32 for each point.")
    with path.open("rb") as file:
        yield from _records(file, KITTI_POINT, count, is_text=False)


def _header(file: BinaryIO, last: str) -> Iterator[list[str]]:
    """Yields the words of each header line, up to the line that starts with `last`."""
    for _ in range(MAX_HEADER_LINES):
        if words := file.readline(10_000).decode("utf-8-sig", "replace").split():
            yield words
            if words[0] == last:
                return
    raise ValueError(f"its header has no line '{last}'")


def _records(file: BinaryIO, point: np.dtype, count: int, is_text: bool) -> Iterator[np.ndarray]:
    """Yields `count` records from the file's current position, in parts."""
    if is_text:  # whatever the header says: text has more digits, and PCL prints a colour's bits
        doubles = (*"xyz", *PACKED_COLOURS)
        point = np.dtype([(n, "f8" if n in doubles else point[n]) for n in point.names or ()])
    for start in range(0, count, PART_POINTS):
        size = min(PART_POINTS, count - start)
        if is_text:
            records = np.loadtxt(file, point, max_rows=size, ndmin=1)
        else:
            records = np.fromfile(file, point, size)
        if len(records) < size:
            raise InputError(f"{file.name} is cut short: its header promises {count:,} points.")
        yield records


def _check_end(file: BinaryIO) -> None:
    if file.read(1000).strip():
        raise ValueError("it has more points than its header says")


def _unpacked_pcd(path: Path) -> Iterator[np.ndarray]:
    """Yields a compressed PCD file's records. It is one block, so it is read whole."""
    from open3d.t import io

    cloud = io.read_point_cloud(str(path)).point
    columns = dict(zip("xyz", cloud["positions"].numpy().T, strict=True))
    if "colors" in cloud:
        columns |= dict(zip(("red", "green", "blue"), cloud["colors"].numpy().T, strict=True))
    records = as_records(columns)
    yield from np.split(records, range(PART_POINTS, len(records), PART_POINTS))
