"""A map that is lived in keeps a bounded set of keyframes, and those give the same map."""

import shutil
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from mapping.maps import assert_same, mapped, seen_from, share_in_place, voxels_of
from mapping.roaming import compared_with_rebuild, furnished, labelled_roaming, rebuild, roam
from scenes import Sensor, box, camera_pose, flat, room, round_the_flat

from pvmap.geometry.camera import Camera
from pvmap.geometry.frustum import Frustum
from pvmap.mapping import culling
from pvmap.mapping.cover import Cover
from pvmap.mapping.culling import Culling, redundant
from pvmap.mapping.store.keyframe import Keyframe

THUMBNAILS = Sensor(Camera(16, 12, 13, 13, 7.5, 5.5))
ROOM, COARSE, A_DAY = (1, 1), {"voxel_size_m": 0.1}, 250


def keyframes_of(scene, path, first=0):
    found = []
    for id, pose in enumerate(path, first):
        depth = THUMBNAILS.shoot(scene, pose, id)[0].depth
        frustum = Frustum.of(THUMBNAILS.camera.pinhole, depth.shape, depth.max())
        found.append(Keyframe(id, id, 0, (1000 * depth).astype(np.uint16), frustum, pose))
    return found


@pytest.fixture(scope="module")
def hours():
    paths = (islice(roam(ROOM, hour), 900) for hour in range(6))
    return [keyframes_of(furnished(ROOM, i), path, 900 * i) for i, path in enumerate(paths)]


def test_new_paths_through_a_changing_room_add_few_keyframes_and_leave_views_from_all_sides(hours):
    log, kept, counts = Culling(), {}, []
    for keyframes in hours:
        for keyframe in keyframes:
            kept[keyframe.id] = keyframe
            for id in log.add(keyframe):
                del kept[id]
        counts.append(len(kept))
    assert counts[0] < 450 and max(counts) < 1.3 * counts[0]
    poses = np.array([keyframe.T_map_camera for keyframe in kept.values()])
    for pose in (keyframe.T_map_camera for keyframes in hours for keyframe in keyframes[::10]):
        is_near = np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1) < 0.8
        assert (poses[is_near, :3, 2] @ pose[:3, 2]).max() > np.cos(np.radians(30))


def test_a_first_pass_loses_nothing():
    assert not redundant(keyframes_of(flat(), round_the_flat()))


@pytest.mark.parametrize("apart", [{"is_dropped": True}, {"piece": 1}])
def test_keyframes_that_have_left_the_map_are_neither_culled_nor_cover(hours, apart):
    earlier, later = [replace(k) for k in hours[0]], hours[1][:400]
    log = Culling(earlier)
    for keyframe in earlier:
        vars(keyframe).update(apart)
    assert {id for keyframe in later for id in log.add(keyframe)} == redundant(later) != set()


PLAIN, HERE = room(), camera_pose(-1.5, down=20)
WITH_BOX = [*PLAIN, box((0, 0.4), (-0.3, 0.3), (0, 1))]


@pytest.mark.parametrize(
    ("older", "own", "newer", "is_covered"),
    [
        ([PLAIN], PLAIN, [PLAIN, PLAIN], True),
        ([PLAIN], WITH_BOX, [PLAIN, PLAIN], True),  # what it shows has gone
        ([WITH_BOX], PLAIN, [PLAIN, PLAIN], False),  # it was the first to see behind the box
        ([PLAIN], PLAIN, [WITH_BOX, WITH_BOX], False),  # or the last
        ([PLAIN], PLAIN, [PLAIN, WITH_BOX], False),  # one view may not clear a thing
    ],
)
def test_cover_needs_an_older_view_and_two_newer_ones(older, own, newer, is_covered):
    scenes = [*older, own, *newer]
    views = [keyframes_of(scene, [HERE], id)[0] for id, scene in enumerate(scenes)]
    assert (Cover(views).share_lost(views[1]) < culling.MAX_UNCOVERED) == is_covered


def test_far_views_do_not_cover_a_close_one():
    path = [HERE, camera_pose(1.2, down=20), HERE, HERE]
    views = keyframes_of(PLAIN, path)
    assert Cover(views).share_lost(views[1]) > 0.9


def day(number):
    return labelled_roaming(ROOM, number, number, A_DAY)


@pytest.fixture(scope="module")
def lived_in(tmp_path_factory):
    """The file after two days, and after a third."""
    folder = tmp_path_factory.mktemp("days")
    with mapped([*day(0), *day(1)], folder / "3.db", **COARSE) as semantic_map:
        semantic_map.save()
        semantic_map.file.copy_to(folder / "2.db")
        for keyframe in day(2):
            semantic_map.fuse(*keyframe)
        semantic_map.save()
    return folder


def opened(path, tmp_path, keyframes=()):
    return mapped(keyframes, shutil.copyfile(path, tmp_path / path.name), **COARSE)


def test_the_kept_keyframes_give_the_same_map_and_what_has_gone_stays_away(lived_in, tmp_path):
    with opened(lived_in / "3.db", tmp_path) as semantic_map:
        assert len(semantic_map.log.keyframes) < 0.55 * 3 * A_DAY
        shares = compared_with_rebuild(semantic_map)
        del shares["objects kept"]  # before, one of the five things is in two parts
        assert min(shares.values()) > 0.95 and len(semantic_map.objects.objects) == 5
        moved = (np.reshape(furnished(ROOM, number)[-1][:6], (2, 3)) for number in range(3))
        counts = [len(voxels_of(semantic_map, np.add(corners, (0, 0, 0.2)))) for corners in moved]
        assert counts[:2] == [0, 0] and counts[2] > 10


def test_resuming_culls_what_an_uninterrupted_run_does(lived_in, tmp_path):
    with (
        opened(lived_in / "2.db", tmp_path, day(2)) as resumed,
        opened(lived_in / "3.db", tmp_path) as whole,
    ):
        assert list(resumed.log.keyframes) == list(whole.log.keyframes)
        assert_same(voxels_of(resumed), voxels_of(whole))


def test_dropping_the_latest_days_leaves_no_holes(lived_in, tmp_path):
    with opened(lived_in / "3.db", tmp_path) as semantic_map, mapped(day(0), **COARSE) as first:
        semantic_map.log.drop({id for id in semantic_map.log.keyframes if id >= A_DAY})
        semantic_map.log.reindex({id: None for id in semantic_map.log.keyframes if id >= A_DAY})
        rebuild(semantic_map)
        assert share_in_place(voxels_of(first), voxels_of(semantic_map), 0.1) > 0.98


def test_a_parked_robot_keeps_its_first_view_and_its_file_stays_as_it_is(tmp_path):
    (view,), sizes = seen_from(PLAIN, [HERE]), []
    with mapped([], tmp_path / "map.db", **COARSE) as semantic_map:
        for _ in range(30):
            semantic_map.fuse(*view)
            semantic_map.save()
            sizes.append(semantic_map.path.stat().st_size)
        assert list(semantic_map.log.keyframes) == [0, 25, 26, 27, 28, 29]
    assert sizes[-1] < 1.1 * sizes[9]
