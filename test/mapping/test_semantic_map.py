from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pvmap.classes import ClassTable
from pvmap.errors import InputError
from pvmap.geometry.corrections import Corrections
from pvmap.geometry.labelled_cloud import LabelledCloud
from pvmap.geometry.poses import make_pose, transform
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.settings import MapSettings

CLASSES = ClassTable(
    classes=[{"id": id, "name": f"class {id}", "colour": "#808080"} for id in (3, 7, 200)]
)
HERE = np.eye(4)
SPOT = (0.05, 0.05, 1.05)
VOXEL_M = 0.1


def cloud(points, probabilities, colours=(0, 0, 0)):
    points = np.array(points, np.float32).reshape(-1, 3)
    return LabelledCloud(
        0,
        points,
        np.broadcast_to(np.array(colours, np.uint8), points.shape),
        np.broadcast_to(np.array(probabilities, np.float32), points.shape),
    )


def mapped(*keyframes):
    semantic_map = SemanticMap(CLASSES, MapSettings(voxel_size_m=VOXEL_M))
    for keyframe in keyframes:
        semantic_map.fuse(*(keyframe if isinstance(keyframe, tuple) else (keyframe, HERE)))
    return semantic_map


def test_two_views_multiply_as_in_equation_10():
    semantic_map = mapped(cloud(SPOT, [0.5, 0.3, 0.2]), cloud(SPOT, [0.2, 0.7, 0.1]))
    # 0.10, 0.21 and 0.02, over Z = 0.33
    assert semantic_map.distributions()[0] == pytest.approx([10 / 33, 21 / 33, 2 / 33], abs=1e-6)
    voxels = semantic_map.voxels()
    assert (voxels.labels.tolist(), voxels.views.tolist()) == ([7], [2])
    assert voxels.confidence == pytest.approx([21 / 33])
    assert voxels.centres[0] == pytest.approx(SPOT)


def test_many_points_in_a_voxel_are_one_observation():
    probabilities = [[0.8, 0.1, 0.1]] * 50 + [[0.4, 0.5, 0.1]] * 50
    colours = [[200, 0, 10]] * 50 + [[100, 50, 10]] * 50
    semantic_map = mapped(cloud([SPOT] * 100, probabilities, colours))
    assert semantic_map.distributions()[0] == pytest.approx([0.6, 0.3, 0.1], abs=1e-5)
    assert semantic_map.voxels().colours.tolist() == [[150, 25, 10]]


def test_a_thousand_views_do_not_underflow():
    views = [cloud(SPOT, [0.9, 0.09, 0.01]), cloud(SPOT, [0.09, 0.9, 0.01])] * 500
    assert mapped(*views).distributions()[0] == pytest.approx([0.5, 0.5, 0], abs=1e-3)


def test_one_view_that_rules_a_class_out_can_be_outvoted():
    semantic_map = mapped(cloud(SPOT, [1, 0, 0]), *[cloud(SPOT, [0.05, 0.9, 0.05])] * 5)
    assert semantic_map.voxels().labels.tolist() == [7]


def test_views_from_different_poses_meet_in_one_voxel_across_submaps():
    opposite = make_pose((0.1, 0.1, 3), Rotation.from_euler("y", 180, degrees=True))
    seen_from_there = transform(np.linalg.inv(opposite), np.array(SPOT))
    semantic_map = mapped(
        cloud(SPOT, [0.6, 0.2, 0.2]), (cloud(seen_from_there, [0.6, 0.2, 0.2]), opposite)
    )
    assert semantic_map.distributions().tolist() == [pytest.approx([9 / 11, 1 / 11, 1 / 11])]


def test_voxels_on_either_side_of_zero_stay_apart():
    centres = mapped(cloud([[-0.01, 0.01, 1.01], [0.01, -0.01, 1.01]], [1, 0, 0])).voxels().centres
    np.testing.assert_allclose(centres, [[-0.05, 0.05, 1.05], [0.05, -0.05, 1.05]])


def test_invalid_and_distant_points_change_nothing():
    points = [[0, 0, 0], [np.nan, 0, 1], [0, np.inf, 1], [0, 0, 80]]
    assert len(mapped(cloud(points, [1, 0, 0]), cloud([], [1, 0, 0]))) == 0


def test_a_growing_map_equals_a_plain_dictionary():
    rng = np.random.default_rng(0)
    clouds = [cloud(rng.uniform(-1, 1, (n, 3)), rng.dirichlet([3] * 3, n)) for n in (5, 300, 9000)]
    expected = {}
    for keyframe in clouds:
        seen = {}
        for point, probabilities in zip(keyframe.points, keyframe.probabilities, strict=True):
            seen.setdefault(tuple(np.floor(point.astype(float) / VOXEL_M)), []).append(
                probabilities
            )
        for cell, rows in seen.items():
            expected[cell] = expected.get(cell, 1) * np.mean(rows, axis=0)
    semantic_map = mapped(*clouds)
    cells = np.floor(semantic_map.voxels().centres / VOXEL_M)
    products = np.array([expected.pop(tuple(cell)) for cell in cells])
    assert not expected
    np.testing.assert_allclose(
        semantic_map.distributions(), products / products.sum(axis=1, keepdims=True), atol=1e-5
    )


def test_labels_are_looked_up_by_position():
    semantic_map = mapped(cloud(SPOT, [0.1, 0.1, 0.8]))
    labels, confidence = semantic_map.labels_at(np.array([[0.01, 0.09, 1.02], [4, 4, 4]]))
    assert (labels.tolist(), confidence.tolist()) == ([200, 0], pytest.approx([0.8, 0]))


def test_evidence_follows_corrected_keyframes_and_pieces_stay_apart():
    wall = np.mgrid[-0.9:0.9:0.04, -0.9:0.9:0.04, 2.05:2.06].reshape(3, -1).T
    clouds = [cloud(wall, [0.8, 0.1, 0.1]), replace(cloud(wall, [0.1, 0.8, 0.1]), stamp_ns=1)]
    true = [HERE, make_pose((3, 0, 0), Rotation.from_euler("y", 20, degrees=True))]
    drifted = [HERE, make_pose((3, 0.2, 0.6), Rotation.from_euler("y", 35, degrees=True))]
    rebuilt = mapped(*zip(clouds, true, strict=True)).voxels()
    semantic_map = mapped(*zip(clouds, drifted, strict=True))

    def share_in_place():
        voxels = semantic_map.voxels()
        distance, nearest = KDTree(rebuilt.centres).query(voxels.centres, p=np.inf)
        return np.mean((distance < 1.01 * VOXEL_M) & (rebuilt.labels[nearest] == voxels.labels))

    assert share_in_place() < 0.7
    semantic_map.correct(Corrections(*map(np.array, ([0, 1], drifted, true, [0, 0]))))
    assert share_in_place() == 1
    semantic_map.correct(Corrections(*map(np.array, ([0, 1], drifted, true, [0, 1]))))
    assert [set(semantic_map.voxels(piece).labels) for piece in (0, 1)] == [{3}, {7}]


def test_a_pose_in_map_projection_coordinates_is_refused():
    with pytest.raises(InputError, match="local frame"):
        mapped((cloud(SPOT, [1, 0, 0]), make_pose((5e5, 5e6, 0), Rotation.identity())))
