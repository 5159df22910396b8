"""Keeps the goals of a finished map in its file, so that a query need not draw the grids."""

import json
from collections.abc import Mapping

from pvmap.mapping.layers.objects.goals import METHOD
from pvmap.mapping.layers.objects.records import Objects, Point
from pvmap.mapping.store.map_file import MapFile
from pvmap.settings import GridSettings


def store_goals(file: MapFile, by_settings: Mapping[GridSettings, Objects]) -> None:
    """Stores the goals that the file's objects have with each of these settings."""
    stored = {
        _basis(file, settings): [(thing.id, *thing.goal) for thing in found.objects if thing.goal]
        for settings, found in by_settings.items()
    }
    file.put_metadata("goals", json.dumps(stored).encode())


def stored_goals(file: MapFile, settings: GridSettings) -> dict[int, Point] | None:
    """Returns the goals by id, unless the map or the settings are not those they were made for."""
    rows = json.loads(file.metadata("goals") or "{}").get(_basis(file, settings))
    return None if rows is None else {id: (x, y, yaw) for id, x, y, yaw in rows}


def _basis(file: MapFile, settings: GridSettings) -> str:
    return f"{METHOD} {file.revision} {settings.model_dump_json()}"
