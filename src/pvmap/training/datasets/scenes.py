"""The kind of room that each frame of a data set shows, from its scenes.csv."""

import csv
from pathlib import Path
from typing import NamedTuple

from pvmap.semantics.room_kinds import ROOM_KINDS


class Scene(NamedTuple):
    """One room, which several frames may show."""

    name: str
    kind: int  # an index into ROOM_KINDS


def read_scenes(folder: Path) -> dict[str, Scene]:
    """Returns the scene of each frame by its name, leaving out kinds that are not in ROOM_KINDS."""
    with (folder / "scenes.csv").open(newline="") as file:
        return {
            row["frame"]: Scene(row["scene"], ROOM_KINDS.index(kind))
            for row in csv.DictReader(file)
            if (kind := row["scene_type"].replace("_", " ")) in ROOM_KINDS
        }
