"""Joins the pose graphs of several maps into one."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeVar

import numpy as np
from scipy.spatial.distance import cdist

from pvmap.common.progress import Progress, silently
from pvmap.geometry.pose_graph import KnownMap, PoseGraph
from pvmap.slam.backend.joining import Joiner
from pvmap.slam.backend.optimiser import Optimiser, inflated
from pvmap.slam.backend.place_recognition import PlaceRecogniser
from pvmap.slam.frontend.alignment import CONVINCING_AGREEMENT, align
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.guesses import guesses

Read = TypeVar("Read")

CROSS_EDGES = 2  # tried for each anchor
MAX_VIEW_CHANGE = 0.8
TRIED_VIEWS, PROVING_VIEWS, MATCHED = 200, 3, 6


def merge_graphs(maps: Sequence[KnownMap], progress: Progress = silently) -> PoseGraph:
    """Returns one graph with the maps' keyframes in order, and all pieces joined that overlap.

    Piece 0 is the first map's main piece, in its own frame.
    """
    known = _side_by_side(maps)
    graph = Optimiser(Atlas.of(known), known.graph)
    graph.holds_stored, firsts = False, _firsts(maps).tolist()
    ups = {first: each.up for first, each in zip(firsts, maps, strict=True)}
    joiner, origins = Joiner(graph, ups, cache(known.labels)), known.graph.pieces
    if joiner.join(progress=progress) | _join_by_features(graph, joiner, progress):
        for origin in np.setdiff1d(origins, graph.atlas.pieces):
            _close_loops(graph, joiner, origins, origin)
        _add_cross_edges(graph, origins, progress)
    return graph.atlas.graph(known.graph)


def _join_by_features(graph: Optimiser, joiner: Joiner, progress: Progress) -> bool:
    """Joins what registration has left apart, where several views each prove the same pose."""
    atlas, places, joined = graph.atlas, PlaceRecogniser(), False
    apart = np.flatnonzero(atlas.pieces != 0)
    for anchor in atlas.anchors if len(apart) else ():
        places.add(anchor.features)
    loops: dict[tuple[int, int], list[Edge]] = {}
    for new in progress(apart[:: len(apart) // TRIED_VIEWS + 1].tolist(), "Matching corners"):
        if not (loop := _proven_loop(atlas, places, new)):
            continue
        (same := loops.setdefault(tuple(atlas.pieces[[loop.old, new]]), [])).append(loop)
        agreeing = [each for each in same if graph.agree(each, loop)]
        if len(agreeing) >= PROVING_VIEWS and not joiner.rules_out(loop):
            joined |= graph.try_loops(agreeing)
    return joined


def _proven_loop(atlas: Atlas, places: PlaceRecogniser, new: int) -> Edge | None:
    """Returns an edge from another piece to an anchor, if its view alone proves one."""
    if atlas.pieces[new] == 0:
        return None
    view, pieces = atlas.anchors[new].view(), atlas.pieces
    others = [old for old in places.query(view.features) if pieces[old] != pieces[new]]
    proposed = guesses(view, atlas, others[:MATCHED])
    found = proposed[0].certain(view, atlas, proposed) if proposed else None
    return inflated(proposed[0].edge(atlas, new, found)) if found else None


def _close_loops(graph: Optimiser, joiner: Joiner, origins: np.ndarray, origin: int) -> None:
    """Registers the rest of a piece that has joined, outwards from the join, to undo its drift."""
    atlas = graph.atlas
    others = np.flatnonzero((atlas.pieces == atlas.pieces[origin]) & (origins < origin))
    linked = atlas.edges[np.diff(origins[atlas.edges]).any(axis=1)].ravel()
    parts = joiner.submaps(np.flatnonzero(origins == origin))
    parts.sort(key=lambda part: cdist(part.foci, atlas.poses[linked, :3, 3]).min())
    for part in parts:
        is_linked = np.isin(part.ids, linked).any()
        if not is_linked and (loops := joiner.loops(np.array(part.ids), others)):
            graph.try_loops(loops)


def _add_cross_edges(graph: Optimiser, origins: np.ndarray, progress: Progress) -> None:
    """Aligns each anchor to the most alike views of pieces that its own has joined."""
    atlas = graph.atlas
    for new in progress(range(len(atlas)), "Aligning"):
        others = np.flatnonzero((atlas.pieces == atlas.pieces[new]) & (origins < origins[new]))
        nearest, changes = atlas.by_view_change(atlas.poses[new], others)
        if nearest := nearest[: np.searchsorted(changes, MAX_VIEW_CHANGE)][:CROSS_EDGES]:
            view = atlas.anchors[new].view()
            for old in nearest:
                found = align(atlas.anchors[old].pyramid, view, graph.expected(old, new))
                if found and found.agreement >= CONVINCING_AGREEMENT:
                    graph.keep(inflated(Edge(old, new, found.pose, found.covariance)))
    graph.optimise()


def _firsts(maps: Sequence[KnownMap]) -> np.ndarray:
    """Returns the number that each map's first node has among those of all."""
    return np.cumsum([0, *(len(each.graph.poses) for each in maps[:-1])])


def _side_by_side(maps: Sequence[KnownMap]) -> KnownMap:
    """Returns the maps as one, in which they share no piece."""
    graphs, firsts = [each.graph for each in maps], _firsts(maps)
    shifted = list(zip(graphs, firsts, strict=True))
    graph = PoseGraph(
        np.concatenate([each.poses for each in graphs]),
        np.concatenate([first + np.searchsorted(g.pieces, g.pieces) for g, first in shifted]),
        np.concatenate([first + each.edges for each, first in shifted]),
        np.concatenate([each.sigmas for each in graphs]),
        np.concatenate([each.keyframes + np.array([0, 0, first]) for each, first in shifted]),
        np.concatenate([each.T_node_keyframe for each in graphs]),
    )

    def read(readers: list[Callable[[int], Read]], node: int) -> Read:
        index = np.searchsorted(firsts, node, side="right") - 1
        return readers[index](int(node - firsts[index]))

    return KnownMap(
        graph,
        np.concatenate([each.is_rigid for each in maps]),
        maps[0].up,
        [place for each in maps for place in each.places],
        partial(read, [each.frame for each in maps]),
        partial(read, [each.labels for each in maps]),
    )
