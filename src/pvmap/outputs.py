"""The folder that a run writes."""

import json
import logging
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from pvmap.classes import ClassTable
from pvmap.errors import InputError
from pvmap.files import replacing
from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping import opening
from pvmap.mapping.point_files import write_ply
from pvmap.mapping.preview import draw_preview
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.paths import MAP_NAME
from pvmap.recordings.stamped_lists import read_trajectory, write_trajectory
from pvmap.settings import MapSettings

DATABASE, MAP, PREVIEW = MAP_NAME, "map.ply", "preview.png"
TRAJECTORY, REPORT, PIECES = "trajectory.txt", "report.json", "pieces"
FILES = (DATABASE, MAP, PREVIEW, TRAJECTORY, REPORT)
PREVIEW_VOXELS = 1_000_000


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


def check_map_folder(folder: Path, overwrite: bool, resume: bool) -> None:
    if resume and overwrite:
        raise InputError("Pass either --resume or --overwrite.")
    if (has_map := (folder / DATABASE).exists()) and not (resume or overwrite):
        raise InputError(
            f"{folder} already holds a map. Pass --resume to add to it, or --overwrite to "
            "replace it, or choose another folder."
        )
    check_folder(folder, overwrite or has_map)


@contextmanager
def map_in(
    folder: Path, classes: ClassTable, settings: MapSettings, overwrite: bool
) -> Iterator[SemanticMap]:
    """Goes on with the folder's map, or starts one.

    A start that comes to nothing is undone, and an old map goes only if the block succeeds.
    """
    path = folder / DATABASE
    backup = opening.set_aside(path) if overwrite and path.exists() else None
    created = [each for each in (path, folder, *folder.parents) if not each.exists()]
    try:
        with SemanticMap(classes, settings, path) as semantic_map:
            try:
                yield semantic_map
            finally:
                if created and not (semantic_map or semantic_map.has_pieces):
                    opening.delete(path)
        if backup and path.exists():
            opening.delete(backup)
    finally:
        if not path.exists():
            _undo(path, backup, created[1:])
        elif backup and backup.exists():
            logging.warning("The earlier map is kept as %s.", backup)


def _undo(path: Path, backup: Path | None, new_folders: list[Path]) -> None:
    if backup:
        opening.move(backup, path)
    with suppress(OSError):  # something else has been put there
        for folder in new_folders:
            folder.rmdir()


def remove_exports(folder: Path) -> None:
    _remove_stale_pieces(folder, (MAP, PREVIEW), ())
    for name in (MAP, PREVIEW):
        (folder / name).unlink(missing_ok=True)


def piece_folder(folder: Path, piece: int) -> Path:
    return folder if piece == MAIN_PIECE else folder / PIECES / str(piece)


def export_map(folder: Path, semantic_map: SemanticMap) -> None:
    """The map as points and as a picture, and so each piece that has not joined it."""
    pieces = {keyframe.piece for keyframe in semantic_map.log.keyframes.values()}
    _remove_stale_pieces(folder, (MAP, PREVIEW), pieces)
    _export(folder, semantic_map)
    for piece in pieces - {MAIN_PIECE}:
        with semantic_map.piece(piece) as apart:
            _export(piece_folder(folder, piece), apart)


def save_trajectories(folder: Path, pieces: Mapping[int, Trajectory], resumed: bool) -> None:
    """A resumed run keeps the lines of earlier runs from other times."""
    if not resumed:
        _remove_stale_pieces(folder, (TRAJECTORY,), pieces)
    for piece, trajectory in pieces.items():
        path = piece_folder(folder, piece) / TRAJECTORY
        if resumed and piece == MAIN_PIECE and path.exists():
            trajectory = read_trajectory(path).spliced(trajectory)
        with replacing(path) as partial:
            write_trajectory(partial, trajectory)


def save_report(folder: Path, report: Mapping[str, Any]) -> None:
    with replacing(folder / REPORT) as partial:
        partial.write_text(json.dumps(report, indent=2) + "\n")


def _export(folder: Path, semantic_map: SemanticMap) -> None:
    if not semantic_map:
        return
    with semantic_map.stored() as stored:
        with replacing(folder / MAP) as partial:
            write_ply(partial, stored.parts(), len(semantic_map))
        voxels, cube_m = stored.overview(PREVIEW_VOXELS)
        with replacing(folder / PREVIEW) as partial:
            draw_preview(voxels, stored.classes, stored.camera_poses(), cube_m).save(partial)


def _remove_stale_pieces(folder: Path, names: tuple[str, ...], pieces: Container[int]) -> None:
    """Those of an earlier save, which have joined the map since."""
    for file in list(folder.glob(f"{PIECES}/*/*")):
        number = file.parent.name
        if file.name in names and number.isdecimal() and int(number) not in pieces:
            file.unlink()
