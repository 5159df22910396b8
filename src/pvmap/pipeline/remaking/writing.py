"""The steps that write a new map: its file, then its voxels and objects, and then its report."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pvmap.common.progress import Progress
from pvmap.errors import InputError
from pvmap.mapping.edits.carrying import carry_edits
from pvmap.mapping.layers.objects.association import predecessors
from pvmap.mapping.map_up import store_up, stored_up
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.folder_layout import DATABASE
from pvmap.mapping.store.map_file import Header, MapFile
from pvmap.mapping.store.mapped_frames import copy_mapped_frames
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.words.lexicon import Lexicon
from pvmap.pipeline import outputs
from pvmap.pipeline.remaking.placement import Placement
from pvmap.settings import Settings

SAVE_KEYFRAMES = 100  # between commits, so that the file's log stays short


@contextmanager
def new_file(folder: Path, header: Header, placements: Sequence[Placement]) -> Iterator[MapFile]:
    """Yields a map to put the keyframes in, and then adds what the sources were told.

    The first source gives the map its up, and its objects their ids.
    """
    MapFile.create(folder / DATABASE, header)
    with closing(MapFile(folder / DATABASE, writable=True)) as file:
        first = placements[0]
        if up := stored_up(first.source.file):
            store_up(file, up)
        labels = first.source.stored.classes.translation_to(header.classes)
        objects = first.objects.having(
            "label", {t.id: int(labels[t.label]) for t in first.objects.all}
        )
        file.put_metadata("objects", objects.model_dump_json().encode())
        yield file
        for each in placements:
            copy_mapped_frames(each.source.file, file)
            carry_edits(each.source.file, file, each.keyframes, same_objects=each is first)
        file.commit()


@contextmanager
def fused(
    folder: Path, header: Header, settings: Settings, progress: Progress
) -> Iterator[SemanticMap]:
    """Fuses the keyframes of a new file, and yields the map with its objects found."""
    kind = {"voxel_size_m": header.voxel_size_m, "fusion": header.fusion, "moving_classes": ""}
    with SemanticMap(
        header.classes, settings.map.model_copy(update=kind), folder / DATABASE
    ) as new:
        # A step for each keyframe and, if some are fused already, one more for each that is not.
        are_fused = [keyframe.is_fused for keyframe in new.log.keyframes.values()]
        steps = len(are_fused) + any(are_fused) * are_fused.count(False)
        for _ in progress(range(steps), "Fusing"):
            new.follow_corrections()
        for _ in progress([new], "Finding objects"):
            new.flush(whole=True)
        if not new:
            raise InputError("The new map would be empty. Choose a smaller voxel size.")
        yield new


def finish(new: SemanticMap, placements: Sequence[Placement], settings: Settings) -> None:
    """Hands on the sources' words and embeddings, the last one's over the others', and exports."""
    new.save()
    things = new.objects.all
    for each in placements:
        pairs = zip(things, predecessors(things, each.objects.all), strict=True)
        ids = {earlier[0].id: thing.id for thing, earlier in pairs if earlier}
        Lexicon(new.file).inherit(each.source.stored.lexicon, ids)
    outputs.export_map(new.path.parent, new, settings.grid)


def write_report(
    folder: Path, placements: Sequence[Placement], details: Mapping[str, Any]
) -> dict[str, Any]:
    """Writes and returns the report of a finished map, with the details of how it was made."""
    with StoredMap(folder) as stored:
        info, stamps_ns = stored.info(), stored.pieces()
    written = outputs.read_trajectories(folder, stamps_ns)
    notes = [
        f"{each.source.name} was refined. To refine all of the new map, run pvmap refine."
        for each in placements
        if each.source.file.metadata("refined")
    ]
    report = {
        **details,
        "notes": [*details.get("notes", ()), *notes],
        "counts": {name: info[name] for name in ("keyframes", "objects", "voxels")},
        "dropped": details.get("dropped", {}),
        "pieces": outputs.describe_pieces(stamps_ns | {p: t.stamps_ns for p, t in written.items()}),
        "up": info["up"],
        "classes": info["classes"],
    }
    outputs.save_report(folder, report)
    return report
