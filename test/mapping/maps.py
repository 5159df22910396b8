"""Maps of analytic scenes, labelled by a network that is nearly sure of the truth."""

import numpy as np
from scenes import Sensor
from scipy.spatial import KDTree

from pvmap.geometry.camera import Camera
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.semantics.classes import nyu40
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import MapSettings

CLASSES = nyu40()
SMALL = Sensor(Camera(160, 120, 130, 130, 79.5, 59.5))
ANSWERS = (0.9 * np.eye(41, 40, k=-1) + 0.1 / 40).astype(np.float32)  # by class id


def labelled(scene, pose, index=0, sensor=SMALL):
    frame, labels = sensor.shoot(scene, pose, index)
    return LabelledFrame(frame, ANSWERS[labels])


def seen_from(scene, path, first=0, sensor=SMALL):
    return [(labelled(scene, pose, i, sensor), pose) for i, pose in enumerate(path, first)]


def mapped(keyframes, path=None, **settings):
    semantic_map = SemanticMap(CLASSES, MapSettings(**{"voxel_size_m": 0.05} | settings), path)
    for keyframe in keyframes:
        semantic_map.fuse(*keyframe)
    return semantic_map


def voxels_of(semantic_map, box=None):
    with semantic_map.stored() as stored:
        return stored.voxels(box)


def share_in_place(ours, theirs, voxel_size_m=0.05):
    """Returns the share of our voxels that have one of theirs, of the same label, beside them."""
    ours, theirs = (np.column_stack([v.centres, 100.0 * v.raw_labels]) for v in (ours, theirs))
    return np.mean(KDTree(theirs).query(ours)[0] < 1.01 * voxel_size_m)


def assert_same(ours, theirs, columns=("centres", "labels", "confidence", "colours")):
    first, second = (v[np.lexsort(v.centres.T)] for v in (ours, theirs))
    for column in columns:
        np.testing.assert_array_equal(getattr(first, column), getattr(second, column))
