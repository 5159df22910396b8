"""Tells chairs apart by their backs, which stay in view when their seats are under a table."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pvmap.mapping.layers.instances.graphs import members_of

BACK_M = 0.25  # how far down from a chair's top its back surely reaches
REACH_M = 0.6  # of a chair from its back, in plan
MOSTLY_IN_PLAN = np.array([1, 1, 0.3])  # a scale for distances that still keeps storeys apart
LINK_M = 0.15  # between the points of one back
MIN_BACK_M, MIN_BACK_M2, MAX_BACK_M = 0.2, 0.04, 0.6
SAME_CHAIR_M = 0.25  # between the middles of two pieces of one back
MIN_WIDTH_M, USUAL_WIDTH_M, ARMCHAIR_M = 0.35, 0.47, (0.72, 0.9)
BAND_M = 0.2  # the height of the slices whose shapes are taken apart
BODY_SHARE = 0.5  # of the way from a back to its chair's centroid, where the seed lies
FAR_M = 0.45  # from its seed, where a chair ends


def chairs_of(points: np.ndarray, areas_m2: np.ndarray) -> np.ndarray:
    """Returns the number of the chair that each point belongs to, or -1 if it is far from all."""
    backs, scaled = _backs(points, areas_m2), points * MOSTLY_IN_PLAN
    if not backs:
        return np.full(len(points), -1)
    distances_m, nearest = KDTree(scaled[np.concatenate(backs)]).query(scaled)
    rows = np.repeat(np.arange(len(backs)), list(map(len, backs)))[nearest]
    bodies = members_of(np.where(distances_m < REACH_M, rows, len(backs)))
    middles = np.vstack(
        [_middles(points, areas_m2, *each) for each in zip(backs, bodies, strict=False)]
    )
    pieces = _clusters(middles, SAME_CHAIR_M)
    seeds = middles = np.array([middles[each].mean(axis=0) for each in pieces]) * MOSTLY_IN_PLAN

    # Lloyd's algorithm, with each seed held near its back.
    for _ in range(3):
        distances_m, chairs = KDTree(seeds).query(scaled)
        weights = areas_m2 * (distances_m < REACH_M)
        sums = np.column_stack([np.bincount(chairs, weights * x, len(seeds)) for x in scaled.T])
        centroids = sums / (np.bincount(chairs, weights, len(seeds))[:, None] + 1e-9)
        seeds = BODY_SHARE * centroids + (1 - BODY_SHARE) * middles
    return np.where(distances_m < FAR_M, chairs, -1)


def _backs(points: np.ndarray, areas_m2: np.ndarray) -> list[np.ndarray]:
    """Returns the points of each back, or row of backs: those near the highest around them."""
    a, b = KDTree(points * MOSTLY_IN_PLAN).query_pairs(REACH_M, output_type="ndarray").T
    heights_m = points[:, 2].copy()
    for _ in range(2):
        tops = heights_m.copy()
        np.maximum.at(tops, a, heights_m[b])
        np.maximum.at(tops, b, heights_m[a])
        high, backs = np.flatnonzero(heights_m > tops - BACK_M), []
        for back in (high[each] for each in _clusters(points[high], LINK_M) if len(each)):
            is_large = areas_m2[back].sum() >= MIN_BACK_M2
            if is_large and np.ptp(points[back, :2] @ _axes(points[back])[:, 1]) >= MIN_BACK_M:
                backs.append(back)
            else:  # a speck of wrong labels, which must not hide a back below it
                heights_m[back] = -np.inf
    return backs


def _middles(
    points: np.ndarray, areas_m2: np.ndarray, back: np.ndarray, body: np.ndarray
) -> np.ndarray:
    """Returns the middle of each chair's back, in what may be a row of chairs that touch.

    Their number is the frequency at which the row's shape repeats, with a prior on their width.
    """
    middle, axes = np.average(points[back], 0, areas_m2[back]), _axes(points[back])
    if np.ptp(points[back, :2] @ axes[:, 1]) < MAX_BACK_M:
        return middle[None]
    plan, weights = (points[body] - middle)[:, :2] @ axes, areas_m2[body] / areas_m2[body].sum()
    low, high = np.percentile(plan, [1, 99], axis=0)
    depth_m, length_m = high - low
    counts = np.arange(1, int(length_m / MIN_WIDTH_M) + 2)
    waves = weights * np.exp(2j * np.pi * np.outer(counts, plan[:, 1] / length_m))
    bands = ((points[body, 2] - points[body, 2].min()) / BAND_M).astype(int)
    amplitudes = np.abs(waves @ np.eye(bands.max() + 1)[bands]).sum(axis=1)
    width_m = USUAL_WIDTH_M if depth_m < ARMCHAIR_M[0] else min(depth_m, ARMCHAIR_M[1])
    count = counts[np.argmax(amplitudes - np.log(length_m / counts / width_m) ** 2)]
    along_m = low[1] + (np.arange(count) + 0.5) / count * length_m
    return middle + np.outer(along_m, [*axes[:, 1], 0])


def _axes(points: np.ndarray) -> np.ndarray:
    """Returns the principal axes in plan as columns, the longer one last."""
    return np.linalg.eigh(np.cov(points[:, :2].T, bias=True))[1]


def _clusters(points: np.ndarray, link_m: float) -> list[np.ndarray]:
    """Returns the rows of each single-linkage cluster."""
    links = KDTree(points).query_pairs(link_m, output_type="ndarray").T
    graph = coo_array((np.ones(links.shape[1]), links), (len(points), len(points)))
    return members_of(connected_components(graph, directed=False)[1])
