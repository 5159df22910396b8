"""Checks a map that is to be loaded, before anything is done to the present one."""

import os
from contextlib import closing
from pathlib import Path

from pvmap.common.text_files import validated
from pvmap.errors import InputError
from pvmap.mapping.migration import CHECKED_BYTES
from pvmap.mapping.store.folder_layout import DATABASE, UNFINISHED
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.semantics.classes import ClassTable
from pvmap.settings import MapSettings


def folder_named(text: str) -> Path:
    """Returns the absolute folder of the map that a user names by its folder or its map.db."""
    if not (text and text.isprintable()):
        raise InputError("Give the map's folder or its map.db, in printable characters.")
    path = Path(os.path.expanduser(text))  # noqa: PTH111, as pathlib raises for an unknown user
    if path.name != DATABASE and path.is_file():
        raise InputError(f"{path} is no map: a map is a folder with a {DATABASE} in it.")
    return Path(os.path.realpath(path.parent if path.name == DATABASE else path))


def check_map(folder: Path, classes: ClassTable | None) -> None:
    """Refuses a map that is missing, damaged or empty, or has other classes than these."""
    with closing(MapFile(folder / DATABASE)) as file:
        file.check(CHECKED_BYTES)
        if classes and not classes.means_the_same_as(file.header.classes):
            raise InputError(f"{file.path} has other classes. Start anew, with its own model.")
        if not file.keyframes():
            raise InputError(f"{file.path} is empty.")


def check_nothing_is_lost(folder: Path, resume: bool, written: MapFolder | None) -> None:
    """Refuses a load that would cost a map. `written` is the folder that is being mapped into."""
    if written and written.is_apart and folder.is_relative_to(written.path):
        raise InputError(f"Saving the present map would replace the one in {written.path}.")
    if resume and written and folder == written.path:
        raise InputError(f"The mapper already has the map in {folder} open to add to it.")
    if resume and (folder / UNFINISHED).exists():
        raise InputError(f"Adding to the map would delete {folder / UNFINISHED}. Move that first.")


def fitted(settings: MapSettings, folder: Path) -> MapSettings:
    """Returns the settings with the voxel size and the fusion rule of a stored map."""
    with closing(MapFile(folder / DATABASE)) as file:
        fixed = file.header.model_dump(exclude={"classes"})
    return validated(MapSettings, dict(settings) | fixed, source=str(folder))
