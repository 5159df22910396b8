"""The folder that a run writes."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from pvmap.errors import InputError
from pvmap.files import replacing
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.ply import write_ply
from pvmap.mapping.preview import draw_preview
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.recordings.stamped_lists import write_trajectory

MAP, PREVIEW, TRAJECTORY, REPORT = "map.ply", "preview.png", "trajectory.txt", "report.json"
FILES = (MAP, PREVIEW, TRAJECTORY, REPORT)


def dated_folder() -> Path:
    return Path(f"pvmap_{datetime.now():%Y-%m-%d_%H-%M-%S}")


def check_folder(folder: Path, overwrite: bool, names: tuple[str, ...] = FILES) -> None:
    """Refuses, before any work is done, a folder where the result would destroy or be lost."""
    if not overwrite and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(
            f"{folder} already holds {taken[0]}. Choose another folder, or pass --overwrite."
        )
    try:
        TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def save_map(folder: Path, semantic_map: SemanticMap) -> None:
    voxels = semantic_map.voxels()
    with replacing(folder / MAP) as partial:
        write_ply(partial, voxels)
    poses, voxel_size_m = semantic_map.keyframe_poses, semantic_map.settings.voxel_size_m
    with replacing(folder / PREVIEW) as partial:
        draw_preview(voxels, semantic_map.classes, poses, voxel_size_m).save(partial)


def save_trajectory(folder: Path, trajectory: Trajectory) -> None:
    with replacing(folder / TRAJECTORY) as partial:
        write_trajectory(partial, trajectory)


def save_report(folder: Path, report: Mapping[str, Any]) -> None:
    with replacing(folder / REPORT) as partial:
        partial.write_text(json.dumps(report, indent=2) + "\n")
