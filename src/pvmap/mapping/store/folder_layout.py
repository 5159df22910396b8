"""The file names in a map's folder. The launch files import this, so it uses no other package."""

import json
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pvmap.errors import InputError

DATABASE, MAP, PREVIEW = "map.db", "map.ply", "preview.png"
TRAJECTORY, REPORT, PIECES = "trajectory.txt", "report.json", "pieces"
FILES = (DATABASE, MAP, PREVIEW, TRAJECTORY, REPORT)
EXPORT = "pvmap_export.json"  # says which files were exported, and of which map
STOREYS = tuple(f"_storey_{index}" for index in range(40))  # end the names of their files
EXPORTS = {
    "ply": (MAP,),
    "pcd": ("map.pcd",),
    "mesh": ("mesh.ply",),
    "objects": ("objects.json",),
    "graph": ("scene_graph.json",),
    "nav2": tuple(
        f"{name}{storey}.{kind}"
        for storey in ("", *STOREYS)
        for name in ("grid", "keepout")
        for kind in ("yaml", "pgm")
    ),
}
EXPORTED = sum(EXPORTS.values(), ())
RESULTS = (*FILES, PIECES, *EXPORTED)  # a folder with any of these is taken
STAGING = "export"  # the temporary folder of an export
SOURCES = "sources"  # the temporary folder with copies of the maps that one is made from
REFINEMENT = "map.refinement"
CLOUD_MAP = ".map"  # ends the name of a labelled cloud's map, which is a folder beside its PLY
COMPANIONS = {*RESULTS, EXPORT, REFINEMENT} - {DATABASE}

UNFINISHED, BACKUP = "map.unfinished", "map.backup"
INCOMING, OUTGOING = "map.incoming", "map.outgoing"  # exist only while maps change places
RECORDING = ".recording"  # names the recording that an unfinished map is made from
KEPT = re.compile(r"map_[\d-]{10}_[\d-]{15}")  # matches the names that `dated_name` gives


def dated_folder(name: str = "pvmap") -> Path:
    """Returns a relative path made of the name and the current time."""
    return Path(f"{name}_{datetime.now():%Y-%m-%d_%H-%M-%S}")


def database_of(path: Path) -> Path:
    """Returns the map.db that a path stands for: itself, a folder's, or a labelled cloud's."""
    if not path.is_dir():
        return path
    of_clouds = [] if (path / DATABASE).exists() else sorted(path.glob(f"*{CLOUD_MAP}/{DATABASE}"))
    if len(of_clouds) > 1:
        raise InputError(
            f"{path} holds the maps of {len(of_clouds)} clouds. Name one, such as "
            f"{of_clouds[0].parent}."
        )
    return of_clouds[0] if of_clouds else path / DATABASE


def check_holds_no_map(folder: Path) -> None:
    """Refuses a folder that holds a map, where other results would be taken for the map's."""
    if (folder / DATABASE).exists():
        raise InputError(f"{folder} holds a map, and only its files belong there. Choose another.")


def export_in(folder: Path) -> tuple[str, set[str]]:
    """Returns the identity of the map that was exported to a folder, and its remaining files."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        about = json.loads((folder / EXPORT).read_bytes())
        return about["map"], {n for n in EXPORTED if n in about["files"] and (folder / n).exists()}
    return "", set()


def dated_name(folder: Path) -> Path:
    """Returns a new dated path in the map's own folder, even if given its unfinished subfolder."""
    folder = folder.parent if folder.name == UNFINISHED else folder
    return folder / f"map_{datetime.now():%Y-%m-%d_%H-%M-%S-%f}"
