"""Files and processes for tests."""

import json
import subprocess
import sys

import numpy as np
from plyfile import PlyData
from scipy.spatial import KDTree
from typer.testing import CliRunner

from pvmap.cli import app
from pvmap.geometry.trajectory import Trajectory
from pvmap.io.calibration import write_camera
from pvmap.io.images import write_image
from pvmap.io.stamped_lists import format_stamp, write_trajectory

PVMAP = [sys.executable, "-m", "pvmap"]


def pvmap(*arguments, succeeds=True, **options):
    result = subprocess.run(
        [*PVMAP, *map(str, arguments)], capture_output=True, text=True, timeout=500, **options
    )
    assert (result.returncode == 0) == succeeds, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def in_process(*arguments):
    """Spares the seconds that a new process takes to start. A refusal is raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def write_images(folder, name, view, units_per_metre):
    depth = (view.frame.depth * units_per_metre).round().astype(np.uint16)
    for kind, image in {"rgb": view.frame.rgb, "depth": depth, "labels": view.labels}.items():
        write_image(folder / kind / f"{name}.png", image)


def write_recording(folder, views, units_per_metre=5000):
    stamps = [format_stamp(view.frame.stamp_ns) for view in views]
    for stamp, view in zip(stamps, views, strict=True):
        write_images(folder, stamp, view, units_per_metre)
    for kind in ("rgb", "depth", "labels"):
        (folder / f"{kind}.txt").write_text("".join(f"{s} {kind}/{s}.png\n" for s in stamps))
    write_camera(folder / "camera.yaml", views[0].frame.camera)
    truth = Trajectory([view.frame.stamp_ns for view in views], [view.pose for view in views])
    write_trajectory(folder / "groundtruth.txt", truth)
    return folder


def write_dataset(folder, views):
    for name, view in enumerate(views):
        write_images(folder, name, view, 1000)
    write_camera(folder / "camera.yaml", views[0].frame.camera)
    return folder


def files_in(folder):
    """The content of each, at any depth."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


def read_vertices(path):
    return PlyData.read(str(path))["vertex"].data


def labelled_voxels(source):
    """The set of (x, y, z, label), from a PLY file or a cloud's records."""
    records = source if isinstance(source, np.ndarray) else read_vertices(source)
    position = [np.round(2000 * records[axis].ravel()).astype(int).tolist() for axis in "xyz"]
    return set(zip(*position, records["label"].ravel().tolist(), strict=True))


def same_labels_nearby(ours, theirs, within_m):
    """The share of our voxels that have one of theirs, with the same label, so near."""
    ours, theirs = (
        np.column_stack([*(vertices[axis] for axis in "xyz"), 1000.0 * vertices["label"]])
        for vertices in (read_vertices(ours), read_vertices(theirs))
    )
    return np.mean(KDTree(theirs).query(ours, p=np.inf)[0] <= 1.001 * within_m)


def assert_same_surface(folder, other):
    """A resumed run has no earlier labels to propagate, so it asks the network at other frames."""
    ours, theirs = (read_vertices(each / "map.ply") for each in (folder, other))
    assert all((ours[axis] == theirs[axis]).all() for axis in "xyz")
    assert np.mean(ours["label"] == theirs["label"]) > 0.9


def assert_same_cloud(folder, other):
    """Objects are searched for at other moments, so only their ids may differ."""
    ours, theirs = (read_vertices(each / "map.ply") for each in (folder, other))
    for field in set(ours.dtype.names) - {"object"}:
        assert (ours[field] == theirs[field]).all()
