"""Exports a map to a folder, without ever mixing the files of two maps."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path

from pvmap.common.files import check_folder, remove, replacing, sync, temporary
from pvmap.errors import InputError
from pvmap.export.mesh import labelled_mesh
from pvmap.export.point_files import write_mesh, write_pcd, write_ply
from pvmap.mapping.layers.grid import Grid, largest
from pvmap.mapping.store.folder_layout import (
    DATABASE,
    EXPORT,
    EXPORTED,
    EXPORTS,
    STAGING,
    STOREYS,
    check_holds_no_map,
    export_in,
)
from pvmap.mapping.store.swapping import remove_abandoned_exports
from pvmap.mapping.stored_map import StoredMap
from pvmap.settings import GridSettings

logger = logging.getLogger(__name__)


def export(
    stored: StoredMap, out: Path, formats: Iterable[str], grid: GridSettings, overwrite: bool
) -> tuple[list[Path], list[InputError]]:
    """Writes the formats, and returns the files written and the errors of those that failed.

    The files are staged first, so the folder's contents change only once all are complete.
    """
    formats = list(dict.fromkeys(formats))
    names = [name for format in formats for name in EXPORTS[format]]
    is_own_folder = (out / DATABASE).exists() and (out / DATABASE).samefile(stored.path)
    if not is_own_folder:
        check_holds_no_map(out)
    source, earlier = export_in(out)
    holds_other_export = bool(earlier) and source != stored.identity() and not is_own_folder
    if holds_other_export and not overwrite:
        raise InputError(
            f"{out} holds another map's export. Choose another folder, or pass --overwrite."
        )
    check_folder(out, overwrite, names)
    stored.barred_objects(grid)  # a wrong name is refused at once
    stored.check()
    if not stored.count():
        raise InputError(f"The map in {stored.path} is empty.")
    refusals = []
    with temporary(out / STAGING) as staging:
        remove_abandoned_exports(out)
        staging.mkdir()
        for format in formats:
            try:
                _write(format, stored, staging, grid)
            except InputError as error:
                refusals.append(error)
        if not (written := [name for name in names if (staging / name).exists()]):
            return [], refusals
        for name in written:
            sync(staging / name)
        for name in (*names, *(earlier if holds_other_export else ())):
            remove(out / name)
        ours = sorted({*written, *(name for name in earlier if (out / name).exists())})
        with replacing(out / EXPORT) as partial:
            partial.write_text(json.dumps({"map": stored.identity(), "files": ours}) + "\n")
        for name in written:
            (staging / name).replace(out / name)
    if not is_own_folder and (
        rest := [n for n in EXPORTED if n not in ours and (out / n).exists()]
    ):
        logger.warning("%s also holds %s, which may be of another map.", out, ", ".join(rest))
    return [out / name for name in written], refusals


def _write(format: str, stored: StoredMap, folder: Path, grid: GridSettings) -> None:
    path = folder / EXPORTS[format][0]
    if format == "nav2":
        _write_grids(stored.floor_plans(grid), folder)
    elif format == "mesh":
        write_mesh(path, *labelled_mesh(stored))
    elif format in ("objects", "graph"):
        record = stored.scene_graph(grid) if format == "graph" else stored.objects_with_goals(grid)
        path.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")
    elif format == "ply":
        write_ply(path, stored.parts(), stored.count())
    else:
        write_pcd(path, stored.parts(), stored.count())


def _write_grids(grids: list[Grid], folder: Path) -> None:
    if len(grids) > len(STOREYS):
        raise InputError(f"The map has over {len(STOREYS)} storeys, too many to export grids for.")
    largest(grids).write(folder)
    for grid, suffix in zip(grids, STOREYS, strict=False) if len(grids) > 1 else ():
        grid.write(folder, suffix)
