"""Panoptic quality of the map in generated rooms.

    python benchmarks/panoptic_quality.py [SEED ...] [--true-labels]

Each seed's random room is mapped at its true poses with the default model. A voxel's truth is the
class and instance of the nearest true surface point within 5 cm. Voxels without one are void, as
are true segments of fewer than 50 voxels. Segments of one class match at an IoU above 0.5, and
matches are summed over the rooms. The baseline is the connected components of each class.

The default seeds, 100 to 105, are the test set. Choose designs on others, such as 0 to 5.
"""

import argparse
from dataclasses import replace

import cv2
import numpy as np
from panoptic_metric import STUFF, PanopticQuality, print_tables, truth_of
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pvmap.geometry.poses import transform
from pvmap.keyframes.selector import KeyframeSelector
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.voxels.arrays import cube_keys
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.semantics.classes import nyu40
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import SegmenterSettings
from pvmap.simulation.random_room import RandomRoom

CLASSES = nyu40()
TEST_SEEDS = range(100, 106)
TRUTH_SPACING_M = 0.01
TRUE_LABEL_GRID, TRUE_LABEL_PROBABILITY = (160, 120), 0.9
CUBE_M, REACH_CUBES, MIN_CUBES, MIN_CONFIDENCE = 0.05, 2.3, 20, 0.4  # of the baseline


def softened(labels):
    """Returns class probabilities for a true label image."""
    one_hot = (labels[..., None] == CLASSES.ids).astype(np.float32)
    shares = cv2.resize(one_hot, TRUE_LABEL_GRID, interpolation=cv2.INTER_AREA)
    probabilities = TRUE_LABEL_PROBABILITY * shares + (1 - TRUE_LABEL_PROBABILITY) / len(CLASSES)
    return probabilities / probabilities.sum(axis=-1, keepdims=True)


def keyframe_views(room):
    selector = KeyframeSelector()
    for view in map(room.view, range(len(room))):
        if keyframe := selector.select(view.frame, view.pose):
            yield replace(view, frame=keyframe)


def truth_in(room, views):
    """Returns the points, labels and instances of the surface that the views show."""
    seen = []
    for view in views:
        points = transform(view.pose, room.camera.back_project(view.exact_depth))
        hit = view.labels > 0
        seen.append(_thinned(points[hit].astype(np.float32), view.labels[hit], view.instances[hit]))
    columns = _thinned(*map(np.concatenate, zip(*seen, strict=True)))
    return dict(zip(("points", "labels", "instances"), columns, strict=True))


def fuse_room(room, semantic_map, segmenter):
    """Fuses the room's keyframes, and returns its truth. Without a segmenter, labels are true."""
    for view in (views := list(keyframe_views(room))):
        if segmenter:
            semantic_map.fuse(segmenter.segment(view.frame), view.pose)
        else:
            semantic_map.fuse(LabelledFrame(view.frame, softened(view.labels)), view.pose)
    return truth_in(room, views)


def components(voxels):
    """Returns the baseline's object id for each voxel, by Euclidean clustering of each class.

    It needs the voxels' own confidence, so read them before the map has looked for objects.
    """
    objects, labels = np.zeros(len(voxels), np.uint32), voxels.raw_labels
    cubes = voxels[~np.isin(labels, STUFF)].thinned(CUBE_M)
    cubes = cubes[(cubes.confidence >= MIN_CONFIDENCE) & (cubes.views > 0)]
    for label in np.unique(cubes.raw_labels):
        centres = cubes.centres[cubes.raw_labels == label]
        pairs = KDTree(np.floor(centres / CUBE_M)).query_pairs(REACH_CUBES, output_type="ndarray")
        touching = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(centres),) * 2)
        groups = connected_components(touching, directed=False)[1]
        ids = np.where(np.bincount(groups)[groups] >= MIN_CUBES, objects.max() + 1 + groups, 0)
        # A voxel joins the nearest cube of its class, up to a cube's diagonal away.
        ours = labels == label
        rows = KDTree(centres).query(voxels.centres[ours], distance_upper_bound=3**0.5 * CUBE_M)[1]
        objects[ours] = np.append(ids, 0)[rows]
    return objects


def _thinned(points, *columns):
    rows = np.unique(cube_keys(points, TRUTH_SPACING_M), return_index=True)[1]
    return [column[rows] for column in (points, *columns)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seeds", nargs="*", type=int, default=TEST_SEEDS)
    parser.add_argument("--true-labels", action="store_true", help="in place of the network's")
    parser.add_argument("--threads", type=int, default=1, help="for the network")
    arguments = parser.parse_args()
    settings = SegmenterSettings(threads=arguments.threads)
    segmenter = None if arguments.true_labels else Segmenter(read_model("default"), settings)
    ours, baseline = PanopticQuality(), PanopticQuality()
    for seed in arguments.seeds:
        with SemanticMap(CLASSES) as semantic_map:
            truth = fuse_room(RandomRoom(seed), semantic_map, segmenter)
            with semantic_map.stored() as stored:
                raw = stored.voxels()
            semantic_map.flush()
            with semantic_map.stored() as stored:
                voxels = stored.voxels()
        baseline.add(*truth_of(raw.centres, truth), raw.raw_labels, components(raw))
        ours.add(*truth_of(voxels.centres, truth), voxels.labels, voxels.objects)
    print_tables({"pvmap": ours, "Connected components": baseline})


if __name__ == "__main__":
    main()
