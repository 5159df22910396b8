from pathlib import Path
from typing import Annotated

from typer import Argument

from pvmap.cli.terminal import printable, stdout
from pvmap.errors import InputError
from pvmap.mapping.map_folder import BACKUP, DATABASE, MapFolder


def run(
    map: Annotated[
        Path,
        Argument(metavar="DIR|FILE", help="A map's folder; or a map_<time>.db in one"),
    ],
) -> None:
    """Bring back the map that was replaced. The present one becomes the backup."""
    from pvmap.mapping.stored_map import StoredMap

    kept = map if map.match("map_*.db") and map.is_file() else None
    path = map.parent if kept or map.name == DATABASE else map
    if not path.is_dir():
        raise InputError(f"{map} is neither a map's folder, nor a map_<time>.db in one.")
    with MapFolder(path).held() as folder:
        if not (source := kept or path / BACKUP / DATABASE).exists():
            raise InputError(f"{path} has no backup, as no map has been replaced there.")
        with StoredMap(source) as stored:
            stored.check()
            voxels = stored.count()
        folder.restore(kept)
    stdout.print(printable(f"Restored a map of {voxels:,} voxels in {path}."))
    if (path / BACKUP / DATABASE).exists():
        stdout.print(printable(f"'pvmap restore {path}' undoes this."))
