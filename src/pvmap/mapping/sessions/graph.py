"""The stored pose graph, and its reduction to nodes that each have a keyframe to show."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from pvmap.geometry.pose_graph import PoseGraph
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile

GRAPH = "graph"
NONE = -1
SAME_VIEW = 0.2  # a view change, in radians
USUAL_RANGE_M = 2.0
NEIGHBOURS = 4


def saved_graph(file: MapFile) -> PoseGraph:
    """Returns the pose graph as the last session of pvmap's SLAM left it."""
    return PoseGraph.unpacked(packed) if (packed := file.metadata(GRAPH)) else PoseGraph.empty()


def keyframe_graph(saved: PoseGraph, keyframes: Sequence[Keyframe]) -> tuple[PoseGraph, np.ndarray]:
    """Returns a graph in which each node is its newest keyframe, and the ids of those.

    Nodes without a keyframe are contracted, so the graph grows with the map and not with the
    number of sessions. Keyframes without a node, such as those with given poses, get one.
    """
    if not keyframes:
        return PoseGraph.empty(), np.empty(0, int)
    ids, stamps_ns, pieces = np.array([(k.id, k.stamp_ns, k.piece) for k in keyframes]).T
    poses = np.array([keyframe.T_map_camera for keyframe in keyframes])
    on = {id: node for id, _, node in saved.keyframes.tolist() if node < len(saved.poses)}
    nodes = np.array([on.get(id, NONE) for id in ids.tolist()])
    edges = _contracted(saved, np.unique(nodes[nodes != NONE]))
    nodes, added = _with_new_nodes(nodes, _embedded(poses, pieces), pieces, len(saved.poses))
    edges = np.vstack([edges, added])
    sigmas = np.vstack([saved.sigmas, np.zeros((len(added), 2))])

    # Number the nodes by piece, and then by age: a piece's first node holds its frame in place.
    used, oldest = np.unique(nodes, return_index=True)
    order = np.lexsort((oldest, pieces[oldest]))
    numbers = np.full(max(used[-1] + 1, len(saved.poses)) + 1, NONE)  # the last stands for NONE
    numbers[used[order]] = np.arange(len(used))
    nodes, edges = numbers[nodes], np.sort(numbers[edges], axis=1)
    ranked = np.lexsort(([not keyframe.is_dropped for keyframe in keyframes], nodes))
    newest = ranked[np.searchsorted(nodes[ranked], np.arange(len(used)), side="right") - 1]

    surest_first = np.argsort(sigmas[:, 0], kind="stable")
    edges, kept = np.unique(edges[surest_first], axis=0, return_index=True)
    ends = pieces[newest][edges]
    useful = (edges[:, 0] != NONE) & (edges[:, 0] != edges[:, 1]) & (ends[:, 0] == ends[:, 1])
    graph = PoseGraph(
        poses[newest],
        pieces[newest],
        edges[useful],
        sigmas[surest_first][kept][useful],
        np.column_stack([ids, stamps_ns, nodes]),
        np.linalg.inv(poses[newest])[nodes] @ poses,
    )
    return graph, ids[newest]


def _contracted(graph: PoseGraph, kept: np.ndarray) -> np.ndarray:
    """Returns the edges with each end moved to the nearest of the kept nodes, or to NONE."""
    if not len(kept):
        return np.full_like(graph.edges, NONE)
    links = coo_array((np.ones(len(graph.edges)), graph.edges.T), shape=2 * [len(graph.poses)])
    *_, nearest = dijkstra(
        links.tocsr(), False, kept, return_predecessors=True, unweighted=True, min_only=True
    )
    return nearest.clip(NONE)[graph.edges]


def _with_new_nodes(
    nodes: np.ndarray, views: np.ndarray, pieces: np.ndarray, first: int
) -> tuple[np.ndarray, np.ndarray]:
    """Gives a node to the keyframes that have none, and returns all nodes and the new edges."""
    if not len(loose := np.flatnonzero(nodes == NONE)):
        return nodes, np.empty((0, 2), int)
    nodes, tree = nodes.copy(), KDTree(views[loose])
    for index in loose[::-1]:
        if nodes[index] == NONE:
            alike = loose[tree.query_ball_point(views[index], SAME_VIEW)]
            nodes[alike[nodes[alike] == NONE]], first = first, first + 1
    _, shown = np.unique(nodes, return_index=True)
    new = np.intersect1d(shown, loose)
    _, near = KDTree(views[shown]).query(views[new], range(1, min(NEIGHBOURS + 1, len(shown)) + 1))
    to_near = np.column_stack([new.repeat(near.shape[1]), shown[near].ravel()])
    # Edges along the path keep each piece connected.
    path = np.argsort(pieces, kind="stable")
    steps = np.column_stack([path[:-1], path[1:]])
    return nodes, nodes[np.vstack([to_near, steps[np.isin(steps, loose).any(axis=1)]])]


def _embedded(poses: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Returns vectors whose distances are about the view changes between the poses."""
    turns = poses[:, :3, :3].reshape(-1, 9) / np.sqrt(2)
    return np.column_stack([turns, poses[:, :3, 3] / USUAL_RANGE_M, 1e6 * pieces])
