"""The `pvmap restore` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from pvmap.cli.terminal import print_restoring, printable, stdout
from pvmap.common.files import check_folder
from pvmap.errors import InputError
from pvmap.mapping.store.folder_layout import BACKUP, DATABASE, KEPT
from pvmap.mapping.store.map_folder import MapFolder


def run(
    map: Annotated[
        Path, Argument(metavar="DIR|FILE", help="A map's folder; or a map_<time>.db in one")
    ],
) -> None:
    """Bring back the map that was replaced. The present one becomes the backup."""
    from pvmap.mapping.stored_map import StoredMap

    kept = map if KEPT.fullmatch(map.stem) and map.is_file() else None
    path = map.parent if kept or map.name == DATABASE else map
    if not path.is_dir():
        raise InputError(f"{map} is neither a map's folder, nor a map_<time>.db in one.")
    check_folder(path, overwrite=True)
    with MapFolder(path).held() as folder:
        if not (source := kept or path / BACKUP / DATABASE).exists():
            others = "".join(f" To bring back {file}, name it." for file in path.glob("map_2*.db"))
            raise InputError(f"{path} has no backup in {BACKUP}.{others}")
        with StoredMap(source) as stored:
            stored.check()
            voxels = stored.count()
        if kept:
            undoing = folder.bring_back(kept)
        else:
            folder.restore()
            undoing = path if (path / BACKUP / DATABASE).exists() else None
    stdout.print(printable(f"Restored a map of {voxels:,} voxels in {path}."))
    if undoing:
        print_restoring("To undo this", undoing)
