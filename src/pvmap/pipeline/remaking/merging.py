"""Joins maps of one place into one, in the first one's frame."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pvmap.common.progress import Progress, silently
from pvmap.errors import InputError
from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.pose_graph import PoseGraph
from pvmap.geometry.poses import Pose, is_within
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.culling import redundant
from pvmap.mapping.edits.journal import waiting_keys
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.sessions.graph import GRAPH
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import PLACE, Header, MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.store.session import store_sessions
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline import outputs
from pvmap.pipeline.known_map import known_map, store_place
from pvmap.pipeline.remaking import writing
from pvmap.pipeline.remaking.changes import Changes, changes_of
from pvmap.pipeline.remaking.placement import Placement
from pvmap.pipeline.remaking.source import Source, check_apart, opened
from pvmap.pipeline.remaking.timeline import Entry, Timeline
from pvmap.settings import Settings
from pvmap.slam.merging import merge_graphs

SAME_LINE_M, SAME_LINE_DEGREES = 0.1, 5  # between two copies of a trajectory


def merge(
    paths: Sequence[Path],
    folder: MapFolder,
    settings: Settings,
    voxel_size_m: float | None = None,
    progress: Progress = silently,
) -> dict[str, Any]:
    """Writes the merged map to the folder, or nothing at all, and returns its report."""
    header = _common_header(paths, voxel_size_m)
    check_apart(paths, folder.path)
    with folder.all_or_nothing(), opened(paths, folder) as sources:
        graph = merge_graphs([known_map(each.file.path) for each in sources], progress)
        timeline = Timeline(sources)
        placements = _placements(sources, graph, timeline)
        keyframes = {
            entry: placements[entry.source].keyframes[entry.number] for entry in timeline.ids
        }
        culled = redundant(keyframes.values())
        kept = {entry: each for entry, each in keyframes.items() if each.id not in culled}
        with writing.new_file(folder.work, header, placements) as file:
            if _can_keep_volume(sources[0], header, kept):
                _keep_volume(file, placements[0])
            _copy_keyframes(file, kept, placements)
            _store_graph(file, graph, kept, sources)
            store_sessions(file, timeline.sessions())
        outputs.replace_trajectories(folder.work, _trajectories(placements, timeline))

        by_age = sorted(placements, key=lambda each: each.latest_id)
        with writing.fused(folder.work, header, settings, progress) as new:
            with new.stored() as stored:
                changes = _keep_ids(new, changes_of(stored, by_age), placements[0])
            writing.finish(new, by_age, settings)
        dropped = {"keyframes that two maps share": len(timeline.originals)}
        dropped["keyframes whose view the map has often enough"] = len(culled)
        details = {
            "inputs": [each.name for each in sources],
            "oldest_first": [each.source.name for each in by_age],
            "changes": changes.report(),
            "dropped": {reason: count for reason, count in dropped.items() if count},
        }
        return writing.write_report(folder.work, placements, details)


def _common_header(paths: Sequence[Path], voxel_size_m: float | None) -> Header:
    """Returns the merged map's header. Refuses maps whose classes differ."""
    if len(paths) < 2:
        raise InputError("Give at least two maps to merge.")
    with StoredMap(paths[0]) as first:
        size_m = voxel_size_m or first.voxel_size_m
        header = Header(classes=first.classes, voxel_size_m=size_m, fusion=first.fusion)
    for path in paths[1:]:
        with StoredMap(path) as other:
            if not other.classes.means_the_same_as(header.classes):
                raise InputError(
                    f"{path} has another class table than {paths[0]}. First label them with one "
                    "model: pvmap relabel MAP --model MODEL"
                )
    return header


def _placements(sources: Sequence[Source], graph: PoseGraph, timeline: Timeline) -> list[Placement]:
    """Gives each keyframe its new id, session and pose. Refuses a map that has not joined."""
    entries, nodes = _entries(sources), graph.keyframes[:, 2]
    poses = dict(zip(entries, graph.poses[nodes] @ graph.T_node_keyframe, strict=True))
    pieces = dict(zip(entries, graph.pieces[nodes].tolist(), strict=True))
    apart = {
        sources[index].name: None
        for (index, id), piece in pieces.items()
        if piece != MAIN_PIECE and sources[index].keyframes[id].in_map
    }
    if apart:
        raise InputError(
            f"No place was found that {' or '.join(apart)} shares with {sources[0].name}, so "
            "nothing was written. If they are parts of one place, record a walk from one into the "
            "other, map it, and merge that map too."
        )
    new = {
        entry: replace(
            sources[entry.source].keyframes[entry.number],
            id=id,
            session=timeline.session_number(entry),
            piece=pieces[entry],
            T_map_camera=poses[entry],
            T_volume_camera=None,
        )
        for entry, id in timeline.ids.items()
    }
    new |= {copy: new[original] for copy, original in timeline.originals.items()}
    return [
        Placement(source, {id: new[Entry(index, id)] for id in source.keyframes})
        for index, source in enumerate(sources)
    ]


def _can_keep_volume(first: Source, header: Header, kept: Mapping[Entry, Keyframe]) -> bool:
    """Whether the first map's voxels are current and fit, and a rebuild will follow on them."""
    is_added_to = any(entry.source > 0 and each.in_map for entry, each in kept.items())
    return is_added_to and first.file.header == header and not waiting_keys(first.file)


def _keep_volume(file: MapFile, first: Placement) -> None:
    """Starts from the first map's voxels, so that only what the others change is fused anew."""
    file.copy_chunks(source := first.source.file)
    for id, keyframe in first.keyframes.items():
        keyframe.T_volume_camera = first.source.keyframes[id].T_volume_camera
    objects = first.source.stored.object_list()  # the rebuild moves them
    objects = objects.having("keyframe", {t.id: first.new_id(t.keyframe) for t in objects.all})
    file.put_metadata("objects", objects.model_dump_json().encode())
    file.put_metadata("unsearched", source.metadata("unsearched"))


def _copy_keyframes(
    file: MapFile, kept: Mapping[Entry, Keyframe], placements: Sequence[Placement]
) -> None:
    for count, ((index, id), keyframe) in enumerate(kept.items()):
        source = placements[index].source.file
        jump = keyframe.jump._replace(keyframe=placements[index].new_id(keyframe.jump.keyframe))
        file.put_keyframe(replace(keyframe, jump=jump), None)
        file.copy_observation(keyframe.id, source, id)
        if place := source.metadata(f"{PLACE}{id}"):
            file.put_metadata(f"{PLACE}{keyframe.id}", place)
        else:
            store_place(file, keyframe.id, source.observation(id))
        if count % writing.SAVE_KEYFRAMES == 0:
            file.commit()


def _store_graph(
    file: MapFile, graph: PoseGraph, kept: Mapping[Entry, Keyframe], sources: Sequence[Source]
) -> None:
    row_of = {entry: row for row, entry in enumerate(_entries(sources))}
    rows = [row_of[entry] for entry in kept]
    keyframes = np.column_stack([[each.id for each in kept.values()], graph.keyframes[rows, 1:]])
    graph = replace(graph, keyframes=keyframes, T_node_keyframe=graph.T_node_keyframe[rows])
    file.put_metadata(GRAPH, graph.packed())


def _entries(sources: Sequence[Source]) -> list[Entry]:
    """Returns the sources' keyframes in the order in which the merged graph has them."""
    return [Entry(index, id) for index, source in enumerate(sources) for id in source.keyframes]


def _trajectories(placements: Sequence[Placement], timeline: Timeline) -> dict[int, Trajectory]:
    """Returns every session's lines by piece, and only once those of a session that maps share."""
    pieces: dict[int, dict[int, list[Pose]]] = defaultdict(lambda: defaultdict(list))
    for index, each in enumerate(placements):
        is_copy = timeline.shares_a_session(index)
        for piece, path in each.trajectories().items():
            known = {stamp: [*poses] for stamp, poses in pieces[piece].items()} if is_copy else {}
            for stamp_ns, pose in zip(path.stamps_ns, path.poses, strict=True):
                others = known.get(stamp_ns, ())
                if not any(is_within(pose, o, SAME_LINE_M, SAME_LINE_DEGREES) for o in others):
                    pieces[piece][stamp_ns].append(pose)
    return {
        piece: Trajectory.of_lines((at, pose) for at, poses in lines.items() for pose in poses)
        for piece, lines in pieces.items()
    }


def _keep_ids(new: SemanticMap, changes: Changes, first: Placement) -> Changes:
    """Gives the first map's objects that have moved their ids back."""
    taken = {id for thing in new.objects.all for id in (thing.id, *thing.merged_ids)}
    first_new_id = first.source.stored.object_list().next_id
    ids = {
        thing.id: old.id
        for (old, each), thing in changes.moved
        if each is first and old.id not in taken and thing.id >= first_new_id
    }
    new.renumber(ids)
    moved = [(old, t.model_copy(update={"id": ids.get(t.id, t.id)})) for old, t in changes.moved]
    return changes._replace(moved=moved)
