"""Brings a map of format 1 to format 2, by fusing its keyframes into a distance field."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pvmap.common.files import replacing
from pvmap.mapping.store import sqlite_logs
from pvmap.mapping.store.folder_layout import DATABASE, dated_name
from pvmap.mapping.store.map_file import FORMAT, Header, MapFile
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.volume import Volume

MEMORY_BYTES = 200e6

logger = logging.getLogger(__name__)


def open_for_writing(path: Path, wanted: Header) -> MapFile:
    """Opens or creates a map. Refuses a damaged one, or one of another kind.

    One of an older format is migrated, after a copy of it has been put beside it.
    """
    if not path.exists():
        MapFile.create(path, wanted)
    with closing(MapFile(path)) as file:
        file.check_kind(wanted)
        file.check()
    if file.format < FORMAT:
        original = _keep_original(path)
        logger.info(
            "Converting %s to format %d. The original is kept as %s.", path, FORMAT, original
        )
        _migrate(path)
    return MapFile(path, writable=True)


@contextmanager
def in_current_format(file: MapFile) -> Iterator[MapFile]:
    """Yields the file itself or, if its format is older, a migrated temporary copy."""
    if file.format == FORMAT:
        yield file
        return
    logger.info("%s has format %d, so its surface is first fused anew.", file.path, file.format)
    with TemporaryDirectory() as folder:
        file.copy_to(path := Path(folder, DATABASE))
        _migrate(path)
        with closing(MapFile(path)) as copy:
            yield copy


def _keep_original(path: Path) -> Path:
    sqlite_logs.prepare_to_move(path)
    kept = dated_name(path.parent).with_suffix(".db")
    with replacing(kept) as partial:
        shutil.copyfile(path, partial)
        if sqlite_logs.has_pending_log(path):  # a reader has kept it from being checkpointed
            shutil.copyfile(sqlite_logs.logs_of(path)[0], sqlite_logs.logs_of(kept)[0])
    return kept


def _migrate(path: Path) -> None:
    """Changes the file in one transaction, so that a kill or a full disk leaves it as it was."""
    with closing(MapFile(path, writable=True)) as file:
        file.begin_format_2()
        old, chunks = Pager(file), Pager(file, is_next=True)
        volume = Volume(chunks, file.header)
        for keyframe in file.keyframes():
            seen = file.observation(keyframe.id)
            file.put_keyframe(replace(keyframe, frustum=seen.frustum), None)
            if (pose := keyframe.T_volume_camera) is not None:
                volume.fuse(seen, replace(keyframe, T_map_camera=pose))
                _page_out(chunks)
        # The old voxels also hold what culled keyframes and `pvmap refine` have told them.
        for key in old.sizes.keys() & chunks.sizes.keys():
            if labelled := file.labels(key, old.generation):
                chunks.get(key).adopt_labels(labelled)
                chunks.changed(key)
                _page_out(chunks)
        chunks.succeed(old, old.sizes)
        chunks.write()
        for row in file.stale_chunks():
            file.delete_chunk(row)
        file.commit()


def _page_out(chunks: Pager) -> None:
    if chunks.nbytes > MEMORY_BYTES:
        chunks.write()
        chunks.shrink_to(MEMORY_BYTES / 2)
