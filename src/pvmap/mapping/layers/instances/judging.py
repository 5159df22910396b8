"""Judges each region's class as a whole, and how likely it is to be a real thing of that class."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pvmap.mapping.layers.instances.priors import Priors
from pvmap.mapping.layers.instances.regions import Regions
from pvmap.mapping.layers.instances.supervoxels import Supervoxels

ANGLES = np.radians(np.arange(0, 180, 22.5))
DIRECTIONS = np.array([*((np.cos(a), np.sin(a), 0) for a in ANGLES), (0, 0, 1)])
MARGIN_M = 0.05  # by which a region is larger than its supervoxels' centres span
MIN_AREA_M2, MIN_VOXELS = 0.02, 12
RUNNER_UP = 0.6  # of the best class's probability, to stand in for it where it is too large
UNDER_TOP_M = 0.1
# A logistic regression on `cues`, which benchmarks/object_confidence.py fits.
INTERCEPT, COEFFICIENTS = 3.61, np.array([3.08, 0.75, 0.22, 1.78])
MIN_CONFIDENCE = 0.7


class Verdicts(NamedTuple):
    """What is judged of each region."""

    channels: np.ndarray
    probabilities: np.ndarray  # of that class, on average over its voxels
    is_whole: np.ndarray  # whether it is large enough to be of that class
    is_thing: np.ndarray  # whether it is whole, has been seen, and is not structure
    cues: np.ndarray  # (regions, cues), from which its confidence follows
    confidence: np.ndarray  # the probability that it is of that class
    is_listed: np.ndarray  # whether it is a thing, and sure enough of its class
    is_separate: np.ndarray  # whether it is whole, has been seen, and is no wall, floor or ceiling


def judge(regions: Regions, graph: Supervoxels, priors: Priors) -> Verdicts:
    """Gives each region the likeliest of the classes that it is large enough for."""
    low, high = _bounds(regions, graph)
    spans_m = high - low + max(MARGIN_M, graph.voxel_size_m)
    sizes_m = np.column_stack([spans_m[:, :-1].max(axis=1), spans_m[:, -1]])
    odds = _with_books(regions, low, high, priors) * priors.weights
    fitting = odds * (sizes_m[:, None] >= priors.least_m).all(axis=-1)
    each, channels = np.arange(len(regions)), fitting.argmax(axis=1)
    areas_m2 = regions.sizes * graph.voxel_size_m**2
    is_whole = fitting[each, channels] >= RUNNER_UP * odds.max(axis=1)
    is_whole &= (areas_m2 >= MIN_AREA_M2) & (regions.sizes >= MIN_VOXELS)

    probabilities = np.minimum(odds[each, channels] / priors.weights[channels], 1)
    cues = (
        np.log(probabilities + 0.01),
        np.log(regions.evidence.sum(axis=1) / regions.sizes),  # the views of a voxel
        np.log(np.minimum(areas_m2, 1)),
        priors.names[channels] == "chair",  # its shape has been checked too
    )
    table = np.column_stack(cues)
    is_seen = regions.sightings.in_views.sum(axis=1) > 0
    is_separate = is_whole & is_seen & ~priors.is_plane[channels]
    is_thing = is_separate & ~priors.is_structure[channels]
    logits = INTERCEPT + table @ COEFFICIENTS

    # A thing is listed even if the only doubt is whether to call it, say, a table or a desk.
    either = np.maximum((odds * priors.are_alike[channels]).sum(axis=1), probabilities)
    support = expit(logits + COEFFICIENTS[0] * (np.log(either + 0.01) - cues[0]))
    is_listed = is_thing & (support >= MIN_CONFIDENCE)
    return Verdicts(
        channels, probabilities, is_whole, is_thing, table, expit(logits), is_listed, is_separate
    )


def _bounds(regions: Regions, graph: Supervoxels) -> tuple[np.ndarray, np.ndarray]:
    """Returns how far each region reaches along each of DIRECTIONS, both ways."""
    order = np.argsort(regions.of_supervoxels, kind="stable")
    starts = np.searchsorted(regions.of_supervoxels[order], np.arange(len(regions)))
    along = graph.centres[order] @ DIRECTIONS.T
    return np.minimum.reduceat(along, starts), np.maximum.reduceat(along, starts)


def _with_books(regions: Regions, low: np.ndarray, high: np.ndarray, priors: Priors) -> np.ndarray:
    """Returns the class probabilities, with books counted as evidence of a bookshelf around them.

    From above or from the side, a low bookshelf looks like a table or a cabinet.
    """
    probabilities, names = regions.probabilities.copy(), priors.names.tolist()
    if {"books", "bookshelf"} <= set(names):
        books, is_open = names.index("books"), ~(priors.is_structure | priors.is_loose)
        middles, totals = (low + high) / 2, regions.evidence.sum(axis=1)
        hosts = np.flatnonzero(is_open[regions.likeliest])
        for row in np.flatnonzero((regions.likeliest == books) & (regions.sizes >= MIN_VOXELS)):
            is_around = np.abs(middles[row] - middles[hosts]) < (high - low)[hosts] / 2 + MARGIN_M
            around = hosts[
                is_around.all(axis=1) & (middles[row, -1] < high[hosts, -1] - UNDER_TOP_M)
            ]
            evidence = regions.evidence[row, books]
            probabilities[around, names.index("bookshelf")] += evidence / (
                totals[around] + evidence
            )
    return probabilities
