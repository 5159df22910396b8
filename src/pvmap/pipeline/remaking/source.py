"""The maps that a new one is made from."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from pvmap.common.files import temporary
from pvmap.errors import InputError
from pvmap.mapping.migration import in_current_format
from pvmap.mapping.store.folder_layout import (
    BACKUP,
    DATABASE,
    KEPT,
    SOURCES,
    UNFINISHED,
    database_of,
)
from pvmap.mapping.store.keyframe_kinds import room_kinds_of
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.store.session import sessions_of
from pvmap.mapping.stored_map import StoredMap


class Source:
    """A stored map whose keyframes stay as they are while it is read."""

    def __init__(self, path: Path, readable: Path, held: ExitStack) -> None:
        """`readable` is the map's file or a copy of it, in the current format."""
        self.name, database = str(path), database_of(path)
        # Where its trajectories are. A file of another name has none.
        self.folder = database.parent if database.name == DATABASE else None
        if KEPT.fullmatch(database.stem):
            self.folder = database.with_suffix("")
        self.file = held.enter_context(closing(MapFile(readable)))
        self.stored = held.enter_context(StoredMap(readable))
        kinds = room_kinds_of(self.file)
        self.keyframes = {
            each.id: replace(each, room_kinds=kinds.get(each.id)) for each in self.file.keyframes()
        }
        if not self.stored.count():
            raise InputError(f"The map in {path} is empty.")
        numbers = (keyframe.session for keyframe in self.keyframes.values())
        self.sessions = {each.number: each for each in sessions_of(self.file, numbers)}


@contextmanager
def opened(paths: Sequence[Path], folder: MapFolder) -> Iterator[list[Source]]:
    """Yields the maps that the folder's next map is made from.

    All but its own, which is locked, are copied, so that their writers are not held up or felt.
    """
    with temporary(folder.work / SOURCES) as copies, ExitStack() as held:
        copies.mkdir()
        sources = []
        for index, path in enumerate(paths):
            with ExitStack() as reading:
                original = reading.enter_context(closing(MapFile(database_of(path))))
                original.check()
                file = reading.enter_context(in_current_format(original))
                if original.path.resolve() == (folder.path / DATABASE).resolve():
                    held.push(reading.pop_all())
                    readable = file.path
                else:
                    file.copy_to(readable := copies / f"{index}.db")
            sources.append(Source(path, readable, held))
        yield sources


def check_apart(paths: Sequence[Path], out: Path) -> None:
    """Refuses an output folder whose map, backup or unfinished map is one of the inputs."""
    ours = {(out / name).resolve() for name in ("", BACKUP, UNFINISHED)}
    ours.add((out / DATABASE).resolve().parent)  # it may be a link
    for path in paths:
        if ours & {database_of(path).parent.resolve(), database_of(path).resolve().parent}:
            raise InputError(f"Writing to {out} would change {path}. Choose another folder.")
