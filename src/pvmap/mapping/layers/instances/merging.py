"""Divides supervoxels into instances and stretches of structure."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.spatial import KDTree

from pvmap.mapping.layers.instances.chairs import MOSTLY_IN_PLAN, chairs_of
from pvmap.mapping.layers.instances.judging import judge
from pvmap.mapping.layers.instances.priors import Priors
from pvmap.mapping.layers.instances.regions import AGREEMENT, CONCAVITY, CONTACT, Regions
from pvmap.mapping.layers.instances.supervoxels import SUPERVOXEL_M, Supervoxels
from pvmap.mapping.layers.instances.views import Sightings

# Bleeding: which supervoxels of a plane are asked, and how many must find one flush with them.
PLANE_M, PLANE_SAMPLES, PLANE_M2, PLANE_PROBABILITY = 0.35, 8, 0.0035, 0.6
FLUSH_VOXELS, FLUSH_COSINE, FLUSH_SHARE = 1.2, 0.8, 0.25
# Parts: the weights of what speaks for and against two regions being one, and the sum it takes.
AS_WHOLES, AT_BORDER, LIKENESS, SMALLNESS = 0.45, 0.3, 0.25, 0.3
CONCAVE, LOOSE_CONTACT = 0.25, 0.3
SAME_PART = 0.68
# Wholes: likewise.
GAP_M, GAP_CONTACT = 0.15, 0.01
WHOLE_CONTACT, WHOLE_LOOSE = 0.1, 0.3
SAME_WHOLE = 0.5
CLUTTER_M, AMONG_CLUTTER = 0.45, 0.7  # a piece with this share so near a table belongs to it
# Fragments: the least probability of a host's class, which is more where the border hardly shows.
ANY_CLASS, ANY_CLASS_IF_SEAMLESS = 0.03, 0.07
FLAT = 0.2  # the concavity that noise gives a plane
ABSORBED = 0.05


def find_instances(graph: Supervoxels, sightings: Sightings, priors: Priors) -> Regions:
    """Returns regions that are each one thing, or part of a wall, floor or ceiling."""
    apart = Regions.of(graph, sightings)
    parts = _parts(_without_bleeding(apart, graph, priors), priors)
    apart = _across_gaps(apart, graph, ~priors.is_structure[parts.likeliest][parts.of_supervoxels])
    wholes = _wholes(apart.grouped(parts.of_supervoxels), priors)
    wholes = _with_tables_whole(wholes, graph, priors)
    return _without_fragments(
        apart.grouped(_with_chairs_apart(wholes, graph, priors)), graph, priors
    )


def _without_bleeding(apart: Regions, graph: Supervoxels, priors: Priors) -> Regions:
    """Gives back to a wall or floor what lies in its plane, but has the label of a thing before it.

    That happens behind a chair's slats, and around its legs.
    """
    is_plane = priors.is_structure[apart.likeliest] & (
        graph.sizes * graph.voxel_size_m**2 > PLANE_M2
    )
    planes = np.flatnonzero(is_plane & (apart.probabilities.max(axis=1) > PLANE_PROBABILITY))
    ours = np.flatnonzero(priors.stands_out[apart.likeliest])
    if not len(planes):
        return apart
    tree, centres, normals = KDTree(graph.centres[planes]), graph.centres, graph.normals
    distances_m, rows = tree.query(centres[ours], PLANE_SAMPLES, distance_upper_bound=PLANE_M)
    near = planes[rows.clip(max=len(planes) - 1)]
    offsets_m = np.einsum("ijk,ijk->ij", centres[ours, None] - centres[near], normals[near])
    is_flush = np.isfinite(distances_m) & (np.abs(offsets_m) < FLUSH_VOXELS * graph.voxel_size_m)
    is_flush &= np.einsum("ik,ijk->ij", normals[ours], normals[near]) > FLUSH_COSINE
    hosts, shares = near[np.arange(len(ours)), is_flush.argmax(axis=1)], is_flush.mean(axis=1)

    # Their evidence is of the thing, and would draw the plane into it.
    weights, each = np.ones(len(apart), np.float32), np.arange(len(apart))
    weights[ours[shares >= FLUSH_SHARE]] = 0.01
    muted = replace(
        apart,
        evidence=apart.evidence * weights[:, None],
        sightings=apart.sightings.pooled(csr_array((weights, (each, each)))),
    )
    return muted.absorbed(ours, hosts, shares, FLUSH_SHARE - 0.01)


def _parts(regions: Regions, priors: Priors) -> Regions:
    """Merges neighbours that the views agree to have in one mask, the surest first.

    A true outline is in the same place in every view. That of a wrong label wanders.
    """
    is_distinct = priors.is_plane | (priors.names == "door")  # many views call a shut door wall
    for threshold in [*np.linspace(0.95, SAME_PART, 10), *[SAME_PART] * 6]:
        scores = (
            AS_WHOLES * regions.agreement
            + AT_BORDER * regions.along_borders(AGREEMENT)
            + LIKENESS * regions.likeness
            + SMALLNESS / np.sqrt(regions.sizes[regions.by_size[0]])
            - CONCAVE * regions.along_borders(CONCAVITY)
            - LOOSE_CONTACT * (1 - regions.contact)
        )
        ours, theirs = channels = regions.likeliest[regions.pairs]
        stay_apart = is_distinct[channels].all(axis=0) & (ours != theirs)
        regions = regions.joined(scores * ~stay_apart, threshold)
    return regions


def _across_gaps(apart: Regions, graph: Supervoxels, is_thing: np.ndarray) -> Regions:
    """Adds faint borders between things that are near, as thin and dark parts leave holes."""
    things = np.flatnonzero(is_thing)
    near = things[KDTree(graph.centres[things]).query_pairs(GAP_M, output_type="ndarray").T]
    gaps = np.zeros((near.shape[1], apart.borders.shape[1]), np.float32)
    gaps[:, CONTACT] = GAP_CONTACT
    pairs, borders = np.hstack([apart.pairs, near]), np.vstack([apart.borders, gaps])
    return replace(apart, pairs=pairs, borders=borders)


def _wholes(regions: Regions, priors: Priors) -> Regions:
    """Merges neighbouring parts that may both be of one class, such as a seat and a back."""
    for threshold in 0.9, 0.9, 0.7, *[SAME_WHOLE] * 3:
        odds, (smaller, larger) = regions.probabilities * priors.weights, regions.by_size
        odds /= odds.max(axis=1, keepdims=True)
        shared = np.minimum(odds[smaller], odds[larger]) * ~(priors.is_loose | priors.is_structure)
        scores = shared.max(axis=1) + WHOLE_CONTACT * (regions.contact - 0.5)
        scores -= WHOLE_LOOSE * priors.is_loose[regions.likeliest][regions.pairs].any(axis=0)
        regions = regions.joined(
            scores * ~priors.is_structure[regions.likeliest[larger]], threshold
        )
    return regions


def _with_tables_whole(regions: Regions, graph: Supervoxels, priors: Priors) -> Regions:
    """Gives a table the pieces of its top that clutter cuts off, and what shows of its legs."""
    is_table = priors.is_table[(regions.probabilities * priors.weights).argmax(axis=1)]
    if len(ours := np.flatnonzero(is_table[regions.of_supervoxels])) < 2:
        return regions
    points, owners = graph.centres[ours] * MOSTLY_IN_PLAN, regions.of_supervoxels[ours]
    near = KDTree(points).query_pairs(CLUTTER_M, output_type="ndarray").T
    rows, others = np.hstack([near, near[::-1]])
    is_larger = regions.sizes[owners[others]] > regions.sizes[owners[rows]]
    rows, hosts = np.unique([rows[is_larger], owners[others[is_larger]]], axis=1)
    voxels = coo_array((graph.sizes[ours[rows]], (owners[rows], hosts)), (len(regions),) * 2)
    voxels.sum_duplicates()
    shares = voxels.data / regions.sizes[voxels.row]
    return regions.absorbed(voxels.row, voxels.col, shares, AMONG_CLUTTER)


def _with_chairs_apart(regions: Regions, graph: Supervoxels, priors: Priors) -> np.ndarray:
    """Returns each supervoxel's region, with those of the class chair divided anew."""
    groups = regions.of_supervoxels.copy()
    names = priors.names[(regions.probabilities * priors.weights).argmax(axis=1)]
    ours = np.flatnonzero((names == "chair")[groups])
    if len(ours) and graph.voxel_size_m <= SUPERVOXEL_M:  # larger voxels show no backs
        chairs = chairs_of(graph.centres[ours], graph.sizes[ours] * graph.voxel_size_m**2)
        alone = chairs.max() + 1 + np.arange(len(ours))
        groups[ours] = len(regions) + np.where(chairs >= 0, chairs, alone)
    return np.unique(groups, return_inverse=True)[1].astype(np.int32)


def _without_fragments(regions: Regions, graph: Supervoxels, priors: Priors) -> Regions:
    """Merges what is too small for its class into the neighbour that it most likely belongs to."""
    for _ in range(3):
        verdicts = judge(regions, graph, priors)
        parts, hosts = np.hstack([regions.pairs, regions.pairs[::-1]])
        contacts = np.tile(regions.borders[:, CONTACT], 2)
        shares = contacts / np.bincount(parts, contacts)[parts]
        is_flat = regions.along_borders(CONCAVITY) < FLAT
        is_seamless = (is_flat | (regions.along_borders(AGREEMENT) > 0.8)) & (regions.contact > 0.5)
        least = np.tile(np.where(is_seamless, ANY_CLASS_IF_SEAMLESS, ANY_CLASS), 2)
        scores = (regions.probabilities[parts, verdicts.channels[hosts]] + least) * shares**0.5
        is_fit = ~verdicts.is_whole[parts] & verdicts.is_whole[hosts]
        regions = regions.absorbed(parts, hosts, scores * is_fit, ABSORBED)
    return regions
