"""Fits the objects' confidence, or checks that it is calibrated on other data.

    python benchmarks/object_confidence.py DATA [--fit]

A candidate is a region that is large enough for its class, listed or not. It is right if most of it
truly has that class or, in a recording, if the inventory has such a thing there. Walks are also
mapped in short stretches, since phantoms come from few views. `--fit` prints the coefficients for
judging.py. It uses three generated rooms, `apartment`, and the NYUv2 frames that the network's
training held out. The check uses three other rooms, `redkitchen`, and NYUv2's test split.
"""

import argparse
from pathlib import Path

import numpy as np
from fusion_quality import keyframes_of
from inventory import BATHROOM, FURNITURE, read_inventory
from measuring import print_table
from panoptic_metric import REACH_M
from panoptic_quality import CLASSES, TEST_SEEDS, keyframe_views, truth_in
from refinement import real_frames
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.special import expit, log_expit

from pvmap.geometry.poses import transform
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.layers.instances import judging
from pvmap.mapping.layers.instances.graphs import members_of
from pvmap.mapping.layers.instances.segmentation import Area, Segmentation
from pvmap.mapping.layers.instances.views import View
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.recordings.opening import open_recording
from pvmap.simulation.random_room import RandomRoom
from pvmap.training.datasets import open_dataset
from pvmap.training.recipe import read_recipe
from pvmap.training.validation import hold_out

STRETCHES = 6, 25, 1000  # in keyframes
NEAR_M = 0.4  # from a listed thing's centre to a candidate's nearest voxel
BINS = [0, 0.3, 0.5, 0.7, 0.9]
RIDGE = 1e-3


def candidates(keyframes, is_right):
    """Yields each candidate's cues and, last, 1 if it is right. `is_right` may not know."""
    with SemanticMap(CLASSES) as fused:
        for keyframe in keyframes:
            fused.fuse(*keyframe)
        search, file = fused.next_search(), fused.file
        if not (search and (area := Area.read(file, file.chunk_sizes()))):
            return
        found = Segmentation.of(
            area, file.header, search.keyframes, search.up, lambda id: View.of(file.observation(id))
        )
    members, verdicts = members_of(found.of_voxels), found.verdicts
    for region in np.flatnonzero(verdicts.is_thing):
        kind = CLASSES.classes[verdicts.channels[region]]
        if (verdict := is_right(kind, area.centres[members[region]])) is not None:
            yield [*verdicts.cues[region], verdict]


def in_stretches(keyframes, is_right):
    for length in STRETCHES:
        for start in range(0, len(keyframes), length):
            yield from candidates(keyframes[start : start + length], is_right)


def by_labels(points, labels):
    tree = KDTree(points, balanced_tree=False)

    def is_right(kind, centres):
        distances_m, rows = tree.query(centres, distance_upper_bound=REACH_M)
        true = labels[rows[np.isfinite(distances_m)]]
        return np.mean(true == kind.id) > 0.5 if len(true) > len(centres) / 2 else None

    return is_right


def of_rooms(seeds, segmenter):
    for room in map(RandomRoom, seeds):
        views = list(keyframe_views(room))
        truth = truth_in(room, views)
        keyframes = [(segmenter.segment(view.frame), view.pose) for view in views]
        yield from in_stretches(keyframes, by_labels(truth["points"], truth["labels"]))


def of_recording(folder, segmenter):
    items, poses = read_inventory(folder.name), read_trajectory(folder / "groundtruth.txt")

    def is_right(kind, centres):
        places = (item.centre for item in items if kind.name in item.names)
        is_near = any(np.linalg.norm(centres - each, axis=1).min() < NEAR_M for each in places)
        return is_near if kind.name in FURNITURE | BATHROOM else None

    posed = ((frame, poses.at(frame.stamp_ns)) for frame in open_recording(folder))
    yield from in_stretches(keyframes_of(posed, segmenter), is_right)


def of_frames(dataset, samples, segmenter):
    for keyframes, [(frame, pose, truth)] in real_frames(dataset, samples, segmenter):
        step = len(truth) // len(frame.depth)
        labels = truth[::step, ::step] * (frame.depth > 0)
        points = transform(pose, frame.points[labels > 0])
        yield from candidates(keyframes, by_labels(points, labels[labels > 0]))


def samples_of(data, for_fitting):
    segmenter, dataset = Segmenter(read_model("default")), open_dataset(data / "nyuv2")
    held = hold_out(dataset.split("train"), read_recipe("default").held_out)[1]
    seeds, recording, frames = (
        (range(3), "apartment", held)
        if for_fitting
        else (TEST_SEEDS[:3], "redkitchen", dataset.split("test")[::4])
    )
    sources = {
        "NYUv2 frames": of_frames(dataset, frames, segmenter),
        f"`{recording}`": of_recording(data / recording, segmenter),
        "Generated rooms": of_rooms(seeds, segmenter),
    }
    return {name: np.array(list(rows)) for name, rows in sources.items()}


def fit(samples):
    """Returns the weights of a logistic regression, in which each source counts alike."""

    def loss(weights):
        odds = ((2 * s[:, -1] - 1) * (weights[0] + s[:, :-1] @ weights[1:]) for s in samples)
        return RIDGE * weights[1:] @ weights[1:] - sum(log_expit(each).mean() for each in odds)

    return minimize(loss, np.zeros(samples[0].shape[1])).x


def print_reliability(samples, weights):
    """Prints, by confidence, the share that is right and the number of candidates."""
    rows = []
    for name, sample in samples.items():
        confidence, is_right = expit(weights[0] + sample[:, :-1] @ weights[1:]), sample[:, -1]
        bins = [np.digitize(confidence, BINS) == 1 + each for each in range(len(BINS))]
        error = sum(abs((confidence - is_right)[each].sum()) for each in bins) / len(sample)
        cells = (f"{is_right[b].mean():.2f} ({b.sum()})" if b.any() else "" for b in bins)
        rows.append((name, *cells, f"{error:.3f}"))
    print_table(("Confidence from", *BINS, "Calibration error"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fit", action="store_true")
    given = parser.parse_args()
    samples, weights = samples_of(given.data, given.fit), [judging.INTERCEPT, *judging.COEFFICIENTS]
    if given.fit:
        print("Intercept and coefficients:", (weights := fit(list(samples.values()))).round(2))
    print_reliability(samples, weights)
