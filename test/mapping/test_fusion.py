import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, depth_in_metres
from pvmap.geometry.poses import make_pose, transform
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.semantics.classes import ClassTable
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import MapSettings

SPOT = np.array([0.05, 0.05, 0.05])
VOXEL_M = 0.1
ROUNDING = 0.02  # a view's probabilities are kept to about 3 %


def classes(count):
    table = [{"id": 255 - i, "name": f"class {i}", "colour": "#808080"} for i in range(count)]
    return ClassTable(classes=table)


def look(probabilities, degrees=0, colour=(0, 0, 0)):
    """One pixel on SPOT, from a metre away."""
    turn = Rotation.from_euler("y", degrees, degrees=True)
    frame = Frame(0, np.array([[colour]], "u1"), np.ones((1, 1), "f4"), Camera(1, 1, 9, 9, 0, 0))
    labelled = LabelledFrame(frame, np.array([[probabilities]], "f4"))
    return labelled, make_pose(SPOT - turn.apply([0, 0, 1]), turn)


def stored(keyframes, **settings):
    table = classes(keyframes[0][0].probabilities.shape[-1])
    semantic_map = SemanticMap(table, MapSettings(voxel_size_m=VOXEL_M, **settings))
    for keyframe in keyframes:
        semantic_map.fuse(*keyframe)
    reader = semantic_map.stored()
    reader.keeps_alive = semantic_map
    return reader


def posterior(keyframes, **settings):
    shares = stored(keyframes, **settings).at(SPOT).probabilities
    return [shares[f"class {i}"] for i in range(len(shares))]


def random_views(random, count, class_count=5):
    for _ in range(count):
        depth = random.uniform(0.3, 3) + 0.002 * np.indices((12, 16)).sum(axis=0)
        depth[random.random(depth.shape) < 0.2] = 0
        rgb = random.integers(256, size=(12, 16, 3), dtype="u1")
        frame = Frame(0, rgb, depth.astype("f4"), Camera(16, 12, 14, 14, 7.5, 5.5))
        shares = random.dirichlet([0.3] * class_count, (6, 8)).astype("f4")
        yield (
            LabelledFrame(frame, shares),
            make_pose(random.normal(0, 0.3, 3), Rotation.from_rotvec(random.normal(0, 0.4, 3))),
        )


def test_plain_views_multiply_as_in_equation_10():
    views = [look([0.5, 0.3, 0.2], colour=(200, 0, 10)), look([0.2, 0.7, 0.1], 90, (100, 50, 10))]
    # 0.10, 0.21 and 0.02, over Z = 0.33
    assert posterior(views, fusion="plain") == pytest.approx(
        [10 / 33, 21 / 33, 2 / 33], abs=ROUNDING
    )
    voxels = stored(views, fusion="plain").voxels()
    assert (voxels.labels.tolist(), voxels.colours.tolist()) == ([254], [[150, 25, 10]])
    assert voxels.confidence == pytest.approx([21 / 33], abs=ROUNDING)
    assert voxels.centres[0] == pytest.approx(SPOT)


def test_many_points_in_a_voxel_are_one_observation():
    labelled, pose = look([0.6, 0.3, 0.1])
    frame = Frame(0, np.zeros((8, 8, 3), "u1"), np.ones((8, 8), "f4"), Camera(8, 8, 500, 500, 4, 4))
    many = LabelledFrame(frame, labelled.probabilities), pose
    assert posterior([many], fusion="plain") == pytest.approx([0.6, 0.3, 0.1], abs=ROUNDING)


def test_each_voxel_takes_the_probabilities_of_its_own_part_of_the_picture():
    frame = Frame(
        0, np.zeros((60, 80, 3), "u1"), np.ones((60, 80), "f4"), Camera(80, 60, 50, 50, 39.5, 29.5)
    )
    voxels = stored(
        [(LabelledFrame(frame, np.eye(4, dtype="f4")[[[0, 1], [2, 3]]]), np.eye(4))]
    ).voxels()
    assert np.array_equal(255 - voxels.labels, (voxels.centres[:, :2] > 0) @ (1, 2))


def test_staring_makes_the_plain_form_certain_and_the_default_no_surer():
    stare = [look([0.6, 0.3, 0.1])] * 200
    assert posterior(stare, fusion="plain")[0] > 0.999
    assert posterior(stare) == pytest.approx([0.6, 0.3, 0.1], abs=ROUNDING)


def test_other_viewpoints_add_confidence_within_a_bound():
    confidence = [
        posterior([look([0.6, 0.3, 0.1], 20 * i) for i in range(n)])[0] for n in (1, 3, 60)
    ]
    assert confidence[0] + 0.03 < confidence[1] < confidence[2] < 0.9


def test_only_the_default_changes_its_mind_after_a_long_stare():
    views = [look([0.9, 0.05, 0.05])] * 200 + [look([0.05, 0.9, 0.05], 20 * i) for i in range(8)]
    assert np.argmax(posterior(views)) == 1
    assert np.argmax(posterior(views, fusion="plain")) == 0


def test_a_thousand_views_do_not_overflow():
    views = [look([0.9, 0.09, 0.01]), look([0.09, 0.9, 0.01])] * 500
    assert posterior(views, fusion="plain") == pytest.approx([0.5, 0.5, 0], abs=1e-3)


@pytest.mark.parametrize("fusion", ["plain", "calibrated"])
def test_one_view_that_rules_a_class_out_can_be_outvoted(fusion):
    views = [look([1, 0, 0]), *(look([0.05, 0.9, 0.05], 20 * i) for i in range(1, 5))]
    assert np.argmax(posterior(views, fusion=fusion)) == 1


def test_a_hundred_and_fifty_classes_work():
    assert stored([look(np.eye(150)[149])]).at(SPOT).label == 255 - 149


def test_invalid_and_distant_depth_changes_nothing():
    first, pose = look([0.6, 0.3, 0.1])
    views = [(first, pose)]
    for reading in (0, np.nan, np.inf, -1, 80):
        depth = depth_in_metres(np.full((1, 1), reading))
        views.append(
            (
                LabelledFrame(
                    Frame(0, first.frame.rgb, depth, first.frame.camera),
                    first.probabilities[..., ::-1],
                ),
                pose,
            )
        )
    assert len(stored(views).voxels()) == 1
    assert posterior(views) == pytest.approx([0.6, 0.3, 0.1], abs=ROUNDING)


def test_a_pose_in_map_projection_coordinates_is_refused():
    with pytest.raises(InputError, match="local frame"):
        stored([(look([1, 0])[0], make_pose((5e5, 5e6, 0), Rotation.identity()))])


@pytest.mark.parametrize("seed", range(5))
def test_the_plain_form_is_the_product_of_its_views_in_any_order(seed):
    random = np.random.default_rng(seed)
    shares = 0.01 + 0.94 * random.dirichlet([2] * 6, 12)
    shares = shares[shares.max(axis=1) > 0.3][:4]  # a flatter view counts as a guess
    views = [look(each, random.uniform(0, 360)) for each in shares]
    product = shares.prod(axis=0) / shares.prod(axis=0).sum()
    assert posterior(views, fusion="plain") == pytest.approx(product, abs=2 * ROUNDING)
    assert posterior(views, fusion="plain") == posterior(views[::-1], fusion="plain")


@pytest.mark.parametrize("seed", range(5))
def test_a_view_that_knows_nothing_changes_no_plain_posterior(seed):
    views = [look(each) for each in np.random.default_rng(seed).dirichlet([1] * 4, 3)]
    assert posterior([*views, look([0.25] * 4)], fusion="plain") == posterior(views, fusion="plain")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("fusion", ["plain", "calibrated"])
def test_after_any_views_each_voxel_is_one_cell_with_one_distribution(seed, fusion):
    random = np.random.default_rng(seed)
    views = list(random_views(random, 30))
    reader = stored([*views, views[-1]], fusion=fusion)  # two in a row outvote all earlier ones
    voxels = reader.voxels()
    cells = set(map(tuple, np.floor(voxels.centres / VOXEL_M)))
    points = [transform(pose, view.frame.points[view.frame.depth > 0]) for view, pose in views]
    assert len(cells) == len(voxels) == len(reader.keeps_alive)
    assert np.mean(KDTree(voxels.centres).query(points[-1])[0] < 1.5 * VOXEL_M) > 0.97
    assert KDTree(np.concatenate(points)).query(voxels.centres)[0].max() < 3 * VOXEL_M
    for centre in random.choice(voxels.centres, 20):
        voxel = reader.at(centre, within_m=0)
        assert sum(voxel.probabilities.values()) == pytest.approx(1, abs=1e-5)
        assert voxel.probabilities[voxel.name] == max(voxel.probabilities.values())
        assert voxel.probabilities[voxel.name] == pytest.approx(voxel.confidence, abs=1e-3)
