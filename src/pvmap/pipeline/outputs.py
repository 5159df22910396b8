"""The files that a run writes beside its map."""

import json
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pvmap.common.files import replacing
from pvmap.export.point_files import write_ply
from pvmap.export.preview import preview_of
from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.trajectory import Trajectory
from pvmap.io.images import write_image
from pvmap.io.stamped_lists import format_stamp, read_trajectory, write_trajectory
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.sessions.trajectories import EARLIER_PLACES, carried_along, noted_places
from pvmap.mapping.store.folder_layout import MAP, PIECES, PREVIEW, REPORT, TRAJECTORY
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline.known_map import store_missing_places
from pvmap.settings import GridSettings


def piece_folder(folder: Path, piece: int) -> Path:
    """Returns the folder for a piece's files. The main piece uses the map's own folder."""
    return folder if piece == MAIN_PIECE else folder / PIECES / str(piece)


def export_map(folder: Path, semantic_map: SemanticMap, grid: GridSettings | None = None) -> None:
    """Writes a point cloud and a preview of the map, and of each piece that has not joined it.

    It also stores the rooms and goals, which need the same grids as the preview.
    """
    pieces = {each.piece for each in semantic_map.log.keyframes.values() if not each.is_dropped}
    if not semantic_map.read_only:
        store_missing_places(semantic_map.file)
        _move_trajectories(folder, semantic_map)
    remove_stale_pieces(folder, (MAP, PREVIEW), pieces)
    _export(folder, semantic_map, grid)
    for piece in pieces - {MAIN_PIECE}:
        with semantic_map.piece(piece) as apart:
            _export(piece_folder(folder, piece), apart, grid)


def replace_trajectories(folder: Path, pieces: Mapping[int, Trajectory]) -> None:
    """Writes each piece's trajectory, in place of any earlier one."""
    for piece, trajectory in pieces.items():
        with replacing(piece_folder(folder, piece) / TRAJECTORY) as partial:
            write_trajectory(partial, trajectory)


def add_trajectories(folder: Path, pieces: Mapping[int, Trajectory], merge: bool) -> None:
    """Writes each piece's trajectory, joined to that of earlier runs.

    With `merge`, all earlier poses stay. Otherwise only those outside this run's time span do.
    """
    joined = dict(pieces)
    for piece, earlier in read_trajectories(folder, pieces).items():
        joined[piece] = (earlier.merged if merge else earlier.spliced)(pieces[piece])
    replace_trajectories(folder, joined)


def read_trajectories(folder: Path, pieces: Iterable[int]) -> dict[int, Trajectory]:
    """Returns the trajectories of those pieces that have one."""
    files = {piece: piece_folder(folder, piece) / TRAJECTORY for piece in pieces}
    return {piece: read_trajectory(file) for piece, file in files.items() if file.exists()}


def describe_pieces(stamps_ns: Mapping[int, list[int]]) -> list[dict[str, Any]]:
    """Returns a report's entry for each piece, given the stamps of its frames."""
    return [
        {
            "folder": str(piece_folder(Path(), piece)),
            "frames": len(stamps),
            "stamps": [format_stamp(min(stamps)), format_stamp(max(stamps))],
        }
        for piece, stamps in sorted(stamps_ns.items())
    ]


def save_report(folder: Path, report: Mapping[str, Any]) -> None:
    with replacing(folder / REPORT) as partial:
        partial.write_text(json.dumps(report, indent=2) + "\n")


def _move_trajectories(folder: Path, semantic_map: SemanticMap) -> None:
    """Makes the trajectories of earlier runs follow their keyframes, if those have moved."""
    if not (before := noted_places(semantic_map.file)):
        return
    earlier = read_trajectories(folder, np.unique(before.pieces).tolist())
    moved = carried_along(earlier, before, semantic_map.log.keyframes)
    replace_trajectories(folder, moved)
    remove_stale_pieces(folder, (TRAJECTORY,), moved)
    semantic_map.file.delete_metadata(EARLIER_PLACES)
    semantic_map.save()


def _export(folder: Path, semantic_map: SemanticMap, grid: GridSettings | None) -> None:
    if not semantic_map:
        return
    with semantic_map.stored() as stored:
        _store_scenes(semantic_map, stored, grid or GridSettings())
        with replacing(folder / MAP) as partial:
            write_ply(partial, stored.parts(), len(semantic_map))
        write_image(folder / PREVIEW, preview_of(stored, grid))


def _store_scenes(semantic_map: SemanticMap, stored: StoredMap, grid: GridSettings) -> None:
    """Stores them for the run's settings, and for the defaults, which a plain query has."""
    if semantic_map.read_only:
        return
    wanted = dict.fromkeys([GridSettings(), grid])
    known = [s for s in wanted if None not in map(stored.classes.find_channel, s.keepout_names)]
    stored.scenes.store(semantic_map.file, known)
    semantic_map.save()


def remove_stale_pieces(folder: Path, names: tuple[str, ...], pieces: Container[int]) -> None:
    """Removes the named files of each piece not in `pieces`, as it has since joined the map."""
    for file in list(folder.glob(f"{PIECES}/*/*")):
        number = file.parent.name
        if file.name in names and number.isdecimal() and int(number) not in pieces:
            file.unlink()
            with suppress(OSError):  # they are not empty
                file.parent.rmdir()
                file.parent.parent.rmdir()
