import numpy as np
from mapping.maps import ANSWERS, mapped, voxels_of
from scenes import BOX, WALL, box, lidar_pose, room, scan
from scipy.spatial import KDTree

from pvmap.geometry.poses import transform
from pvmap.mapping.scan_views import views_of
from pvmap.semantics.labelled_frame import LabelledScan
from pvmap.settings import MapSettings

SETTINGS = MapSettings(voxel_size_m=0.1, max_range_m=10)


def keyframes(points, labels, pose):
    labelled = LabelledScan(0, points, np.zeros(points.shape, np.uint8), ANSWERS[labels])
    return [(view, pose @ offset) for view, offset in views_of(labelled, SETTINGS)]


def test_points_in_any_direction_keep_their_place_and_label():
    directions = np.random.default_rng(0).normal(size=(300, 3))
    points = (9 * directions / np.linalg.norm(directions, axis=1)[:, None]).astype(np.float32)
    labels = np.arange(300) % 30 + 1
    points[:3] = [[0], [np.nan], [100]]
    views = keyframes(points, labels, pose := lidar_pose(3, left=40, roll=20))
    with mapped(views, **dict(SETTINGS)) as semantic_map:
        voxels = voxels_of(semantic_map)
    distances_m, rows = KDTree(transform(pose, points[3:])).query(voxels.centres)
    assert len(views) == 6 and len(set(rows)) > 290 and distances_m.max() < 0.25
    assert np.mean(voxels.labels == labels[3:][rows]) > 0.99


def test_later_scans_clear_what_has_gone():
    def seen(scene):
        points = scan(scene, pose := lidar_pose())
        return keyframes(points, np.where(np.abs(points).max(axis=1) < 1.1, BOX, WALL), pose)

    with mapped(seen([*room(), box((1, 1.3), (-0.3, 0.3), (0.8, 1.6))]), **dict(SETTINGS)) as fused:
        before = np.sum(voxels_of(fused).labels == BOX)
        for keyframe in seen(room()):
            fused.fuse(*keyframe)
        assert np.sum(voxels_of(fused).labels == BOX) == 0 < before
