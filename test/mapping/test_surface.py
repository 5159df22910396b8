"""The fused surface, and the free space in front of it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from mapping.maps import ANSWERS, labelled, mapped, seen_from, voxels_of
from scenes import BOX, CHAIR, FLOOR, PERSON, TABLE, Sensor, box, camera_pose, room

from pvmap.semantics.labelled_frame import LabelledFrame

VOXEL_M, SHARP = 0.025, Sensor()
ROOM, OPEN_FLOOR = room((-3, 3), (-3, 3)), ((0, -0.6, -0.15), (1.2, 0.6, 0.15))


def stereo(pose, index):
    """A view whose noise comes in blobs, of 2.5 cm at 2 m."""
    view = labelled(ROOM, pose, index, SHARP)
    blobs = cv2.resize(np.random.default_rng(index).standard_normal((30, 40), "f4"), (320, 240))
    depth = view.frame.depth * (1 + 0.009 * blobs * view.frame.depth)
    return replace(view, frame=replace(view.frame, depth=depth)), pose


def fused(keyframes):
    return mapped(keyframes, voxel_size_m=VOXEL_M)


def columns_and_thickness(voxels):
    counts = np.unique(voxels.centres[:, :2], axis=0, return_counts=True)[1]
    return len(counts), counts.mean()


def orbit(count, radius_m=1.5, z=1.0, down=25):
    turns = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return [
        camera_pose(-radius_m * np.cos(turn), -radius_m * np.sin(turn), z, np.degrees(turn), down)
        for turn in turns
    ]


def test_more_noisy_views_make_the_floor_flatter_and_no_thicker():
    views = [stereo(camera_pose(-1 - 0.01 * i, down=30), i) for i in range(16)]
    few, many = (voxels_of(fused(views[:count]), OPEN_FLOOR) for count in (2, 16))
    columns, thickness = columns_and_thickness(many)
    assert columns > 0.98 * 48 * 48 and thickness < 1.05
    assert thickness <= columns_and_thickness(few)[1]
    off = [np.mean(np.abs(each.centres[:, 2]) > VOXEL_M) for each in (many, few)]
    assert off[0] < 0.01 and off[0] < off[1] / 3
    assert np.mean(many.normals[:, 2] > 0.9 * 127) > 0.95


def test_a_floor_that_two_passes_put_five_centimetres_apart_is_one_sheet():
    path = [camera_pose(-1 + 0.02 * i, down=30) for i in range(4)]
    first = seen_from(ROOM, path, sensor=SHARP)
    second = [(view, pose + 0.05 * np.eye(4, k=1) * [0, 0, 0, 1]) for view, pose in first]
    columns, thickness = columns_and_thickness(voxels_of(fused(first + second), OPEN_FLOOR))
    assert columns > 0.98 * 48 * 48 and thickness < 1.1


def test_a_camera_thirty_centimetres_high_maps_the_floor_without_holes():
    views = seen_from(ROOM, [camera_pose(-1.2 + 0.1 * i, z=0.3) for i in range(3)], sensor=SHARP)
    columns, thickness = columns_and_thickness(voxels_of(fused(views), OPEN_FLOOR))
    assert columns > 0.95 * 48 * 48 and thickness < 1.3


@pytest.mark.parametrize("by_m", [0.03, -0.03])
def test_labels_follow_a_surface_that_moves_even_into_another_chunk(by_m):
    start = -np.sign(by_m) * 0.01  # the floor then crosses z = 0, where two chunks meet
    view, unsure = labelled(ROOM, pose := camera_pose(-1, down=30), sensor=SHARP), ANSWERS[:1]
    blank = LabelledFrame(view.frame, unsure[None])
    lift = np.eye(4, k=1) * [0, 0, 0, 1]
    views = [(view, pose + start * lift), *[(blank, pose + (start + by_m) * lift)] * 6]
    floor = voxels_of(fused(views), OPEN_FLOOR)
    assert np.mean(np.sign(floor.centres[:, 2]) == np.sign(by_m)) > 0.95
    assert np.mean(floor.labels == FLOOR) > 0.97


def test_thin_legs_and_a_thin_top_survive_views_from_all_sides():
    feet = [(x, y) for x in (-0.3, 0.293) for y in (-0.3, 0.311)]
    legs = [box((x, x + 0.015), (y, y + 0.015), (0, 0.7), CHAIR) for x, y in feet]
    scene = [*ROOM, *legs, box((-0.3, 0.3), (-0.3, 0.3), (0.7, 0.72), TABLE)]
    path, random = orbit(8, z=1.3) + orbit(8, z=0.3, down=0), np.random.default_rng(0)
    shaken = [
        (view, pose + np.pad(random.normal(0, 0.004, (3, 1)), ((0, 1), (3, 0))))
        for view, pose in seen_from(scene, path, sensor=SHARP)
    ]
    with fused(shaken).stored() as stored:
        for x, y in feet:
            leg = stored.voxels(((x - 0.05, y - 0.05, 0.1), (x + 0.06, y + 0.06, 0.6)))
            assert len(np.unique(leg.centres[:, 2])) >= 18  # of 20
        top = stored.voxels(((-0.25, -0.25, 0.65), (0.25, 0.25, 0.775)))
    assert columns_and_thickness(top)[0] > 0.98 * 20 * 20


def test_a_low_box_comes_and_goes_within_two_views_of_a_floor_that_is_well_known():
    here, low = camera_pose(-0.3, down=30), box((1.2, 1.5), (-0.15, 0.15), (0, 0.1))
    above_floor, semantic_map = ((1.1, -0.25, 0.075), (1.6, 0.25, 0.3)), fused([])
    counts = []
    for scene, views in (ROOM, 10), ([*ROOM, low], 2), ([*ROOM, low], 8), (ROOM, 2):
        for view in seen_from(scene, [here] * views, 10 * len(counts), SHARP):
            semantic_map.fuse(*view)
        counts.append(len(voxels_of(semantic_map, above_floor)))
    assert counts[0] == 0 and counts[1] > 0.9 * 12 * 12 and counts[3] == 0


def test_a_point_is_free_occupied_or_unknown():
    crate, person = (
        box((1, 1.5), (0.2, 0.8), (0, 1), BOX),
        box((1, 1.3), (-0.9, -0.5), (0, 1.7), PERSON),
    )
    semantic_map = fused(
        seen_from([*ROOM, crate, person], [camera_pose(-1, down=10)], sensor=SHARP)
    )
    answers = {
        (0.5, 0, 1): "free",
        (-1, 0, 1.2): "free",  # the camera itself
        (0.95, 0.5, 0.5): "free",
        (1.01, 0.5, 0.5): "occupied",
        (1.02, -0.7, 1): "occupied",
        (1.3, 0.5, 0.5): "unknown",
        (2.2, 0.8, 0.4): "unknown",
        (-2, 0, 1.2): "unknown",
        (50, 0, 0): "unknown",
    }
    with semantic_map.stored() as stored:
        assert {point: stored.occupancy(point) for point in answers} == answers
        assert stored.at((1.02, -0.7, 1)) is None
        semantic_map.fuse(*seen_from([*ROOM, crate], [camera_pose(-1, down=10)], 1, SHARP)[0])
        semantic_map.save()
        assert stored.occupancy((1.02, -0.7, 1)) == "free"


def test_a_label_that_bleeds_past_an_outline_makes_no_object_and_gives_way_to_a_clear_view():
    here, post = camera_pose(), box((1, 1.2), (-0.1, 0.1), (0, 2.6), BOX)
    frame, labels = SHARP.shoot([*ROOM, post], here)
    bled = np.where(cv2.dilate((labels == BOX).view(np.uint8), np.ones((7, 7))), BOX, labels)
    semantic_map, wall = (
        fused([(LabelledFrame(frame, ANSWERS[bled]), here)]),
        ((2.9, -1, 0.5), (3.1, 1, 2)),
    )
    behind = voxels_of(semantic_map, wall)
    assert 0 < behind.confidence[behind.labels == BOX].max() < 0.5
    semantic_map.find_objects()
    assert [thing.centre[0] < 1.3 for thing in semantic_map.objects.objects] == [True]
    semantic_map.fuse(*seen_from(ROOM, [here], 1, SHARP)[0])
    assert BOX not in voxels_of(semantic_map, wall).labels
