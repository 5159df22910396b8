"""Brings a map of format 1 to format 2, by fusing its keyframes into a distance field."""

import logging
import math
import shlex
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pvmap.common.files import remove, replacing, sync, temporaries, temporary
from pvmap.mapping.keyframe_log import KeyframeLog
from pvmap.mapping.rebuild import Migration
from pvmap.mapping.store import sqlite_logs
from pvmap.mapping.store.folder_layout import DATABASE, FILES, KEPT, dated_name
from pvmap.mapping.store.map_file import FORMAT, Header, MapFile
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.volume import Volume

MEMORY_BYTES = 200e6
CHECKED_BYTES = 50e6  # under half a second. Damage to the rest is found when that is read

logger = logging.getLogger(__name__)


def open_for_writing(path: Path, wanted: Header) -> MapFile:
    """Opens or creates a map. Refuses a damaged one, or one of another kind.

    One of an older format is migrated, after a copy of it has been put beside it.
    """
    if not path.exists():
        MapFile.create(path, wanted)
    with closing(MapFile(path)) as file:
        file.check_kind(wanted)
        is_older = file.format < FORMAT
        file.check(math.inf if is_older else CHECKED_BYTES)
    if is_older:
        original = shlex.quote(str(_keep_original(path)))
        logger.info(
            "Converting %s to format %d, by fusing its keyframes anew. To bring the original "
            "back, run: pvmap restore %s", path, FORMAT, original,
        )  # fmt: skip
        _migrate(path)
    return MapFile(path, writable=True)


@contextmanager
def in_current_format(file: MapFile) -> Iterator[MapFile]:
    """Yields the file itself or, if its format is older, a migrated temporary copy."""
    if file.format == FORMAT:
        yield file
        return
    logger.info(
        "%s has format %d, so its keyframes are first fused anew, in a temporary copy. "
        "Resuming the map converts it for good.", file.path, file.format,
    )  # fmt: skip
    with TemporaryDirectory(prefix="pvmap-") as folder:
        file.copy_to(path := Path(folder, DATABASE))
        _migrate(path)
        with closing(MapFile(path)) as copy:
            yield copy


def _keep_original(path: Path) -> Path:
    """Copies the map and its files to a dated name, unless an earlier attempt has done so."""
    sqlite_logs.prepare_to_move(path)
    kept = dated_name(path.parent).with_suffix(".db")
    for earlier in kept.parent.glob("map_*.db"):
        if KEPT.fullmatch(earlier.stem) and sqlite_logs.have_same_pages(path, earlier):
            return earlier
    for abandoned in temporaries(path.parent, [path.name]):
        remove(abandoned)
    for name in FILES[1:]:  # the run will replace them
        if (file := path.with_name(name)).is_file():
            with replacing(kept.with_suffix("") / name) as partial:
                shutil.copyfile(file, partial)
    with temporary(path) as partial:
        shutil.copyfile(path, partial)
        sync(partial)
        if sqlite_logs.has_pending_log(path):  # a reader has kept it from being checkpointed
            shutil.copyfile(sqlite_logs.logs_of(path)[0], sqlite_logs.logs_of(kept)[0])
        partial.replace(kept)
    sync(kept.parent)
    return kept


def _migrate(path: Path) -> None:
    """Changes the file in one transaction, so that a kill or a full disk leaves it as it was."""
    with closing(MapFile(path, writable=True)) as file:
        if file.format == FORMAT:  # a copy of one that was migrated a moment ago
            return
        file.begin_format_2()
        for keyframe in file.keyframes():
            frustum = file.observation(keyframe.id).frustum
            file.put_keyframe(replace(keyframe, frustum=frustum), None)
        migration = Migration(file, Volume(Pager(file), file.header), KeyframeLog(file))
        while migration.step():
            migration.chunks.shrink_to(MEMORY_BYTES)
        migration.finish()
        for row in file.stale_rows():
            file.delete_row(row)
        file.commit()
