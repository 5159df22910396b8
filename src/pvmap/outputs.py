"""The folder that a run writes."""

import json
from collections.abc import Container, Mapping
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from pvmap.errors import InputError
from pvmap.files import replacing
from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.ply import write_ply
from pvmap.mapping.preview import draw_preview
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.recordings.stamped_lists import write_trajectory

MAP, PREVIEW, TRAJECTORY, REPORT = "map.ply", "preview.png", "trajectory.txt", "report.json"
FILES = (MAP, PREVIEW, TRAJECTORY, REPORT)
PIECES = "pieces"


def dated_folder() -> Path:
    return Path(f"pvmap_{datetime.now():%Y-%m-%d_%H-%M-%S}")


def check_folder(folder: Path, overwrite: bool, names: tuple[str, ...] = (*FILES, PIECES)) -> None:
    """Refuses, before any work is done, a folder where the result would destroy or be lost."""
    if not overwrite and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(
            f"{folder} already holds {taken[0]}. Choose another folder, or pass --overwrite."
        )
    try:
        TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def piece_folder(folder: Path, piece: int) -> Path:
    return folder if piece == MAIN_PIECE else folder / PIECES / str(piece)


def save_map(folder: Path, semantic_map: SemanticMap) -> None:
    voxel_size_m, pieces = semantic_map.settings.voxel_size_m, semantic_map.keyframes
    _remove_stale_pieces(folder, (MAP, PREVIEW), pieces)
    for piece, keyframes in pieces.items():
        if voxels := semantic_map.voxels(piece):
            with replacing(piece_folder(folder, piece) / MAP) as partial:
                write_ply(partial, voxels)
            with replacing(piece_folder(folder, piece) / PREVIEW) as partial:
                preview = draw_preview(voxels, semantic_map.classes, keyframes.poses, voxel_size_m)
                preview.save(partial)


def save_trajectories(folder: Path, pieces: Mapping[int, Trajectory]) -> None:
    _remove_stale_pieces(folder, (TRAJECTORY,), pieces)
    for piece, trajectory in pieces.items():
        with replacing(piece_folder(folder, piece) / TRAJECTORY) as partial:
            write_trajectory(partial, trajectory)


def _remove_stale_pieces(folder: Path, names: tuple[str, ...], pieces: Container[int]) -> None:
    """Those of an earlier save, which have joined the map since."""
    for file in list(folder.glob(f"{PIECES}/*/*")):
        if (
            file.name in names
            and file.parent.name.isdecimal()
            and int(file.parent.name) not in pieces
        ):
            file.unlink()


def save_report(folder: Path, report: Mapping[str, Any]) -> None:
    with replacing(folder / REPORT) as partial:
        partial.write_text(json.dumps(report, indent=2) + "\n")
