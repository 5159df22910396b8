"""Joining by registration: from the other side, in other light, and never to a look-alike."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scenes import CEILING, FLOOR, WALL, Sensor, box, camera_pose, covered, flat, walk
from scipy.spatial.transform import Rotation
from slam.lookalikes import posed
from slam.runs import known

from pvmap.geometry.poses import is_within, make_pose
from pvmap.geometry.up import Z
from pvmap.simulation.demo_room import DemoRoom
from pvmap.slam.backend.joining import Joiner
from pvmap.slam.backend.optimiser import Optimiser, inflated
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.atlas import Edge
from pvmap.slam.frontend.initial_pose import InitialPose
from pvmap.slam.frontend.place import Place
from pvmap.slam.merging import merge_graphs
from pvmap.slam.registration.prior import Prior
from pvmap.slam.registration.register import FOR_VIEW_M2, register

MOVED = make_pose((3.03, -2.1, 0.47), Rotation.from_euler("zy", [77, 2], degrees=True))
ON_ITS_SIDE = make_pose((1, 2, 3), Rotation.from_euler("xz", [100, 40], degrees=True))
FLAT, ROOM, SHELL = flat(4, 1), flat(1, 1), (WALL, FLOOR, CEILING)
OTHER = [[*each[:7], each[7] + 50] for each in ROOM]  # the same, but for its patterns


def filmed(scene, path):
    return list(zip(Sensor(noise=0.002).film(scene, path), path, strict=True))


@cache
def along(start, end):
    """Views of a straight walk through the flat, looking ahead."""
    stops = [camera_pose(x, 2, left=180 * (end < start), down=15) for x in (start, end)]
    return filmed(FLAT, walk(stops, 0.5))


def look_round(scene, x=2, first=0):
    return filmed(scene, [camera_pose(x, 2, 1.2, left, 20) for left in range(first, 360, 45)])


def shifted(scene, x, y=0):
    return [[*np.add(each[:6], [x, y, 0] * 2), *each[6:]] for each in scene]


def rearranged():
    inwards = (shifted([each], *0.5 * np.sign(2 - np.array(each[:2])))[0] for each in ROOM)
    return [old if old[6] in SHELL else new for old, new in zip(ROOM, inwards, strict=True)]


def stored(views, T_map_scene):
    """A map with given poses, in a frame of its own."""
    moved = known([(frame, T_map_scene @ pose) for frame, pose in views])
    return moved._replace(up=T_map_scene[:3, 2])


def assert_at(poses, views, metres=0.03, degrees=0.5):
    for pose, (_, truth) in zip(poses, views, strict=True):
        assert is_within(pose, truth, metres, degrees)


def assert_registers(source, target, **options):
    match, *_ = register(posed(source, MOVED), posed(target), **options)
    assert_at([match.pose @ MOVED @ pose for _, pose in source], source)


def keyframe_poses(graph):
    return graph.poses[graph.keyframes[:, 2]] @ graph.T_node_keyframe


def tracked(graph, joiner, views, start, drift=None):
    """Adds the views as a new piece, and says if the joiner added edges."""
    added = False
    for index, (frame, pose) in enumerate(views):
        new, step = len(graph.atlas), np.linalg.inv(views[index - 1][1]) @ pose
        edge = Edge(new - 1, new, step if drift is None else step @ drift, 1e-5 * np.eye(6))
        anchor = Anchor(Place(None, float(np.median(frame.depth))), lambda frame=frame: frame)
        graph.atlas.add(anchor, edge if index else start)
        graph.edges += [inflated(edge)] if index else []
        added |= bool(joiner and joiner.update())
    return added


def test_an_office_joins_from_the_other_side_in_other_light():
    views = [(view.frame, view.pose) for view in map(DemoRoom(16).view, range(16))]
    light = np.linspace((0.7, 0.55, 0.4), (0.45, 0.35, 0.3), 320)
    dim = [(replace(f, rgb=(f.rgb * light).astype(np.uint8)), pose) for f, pose in views]
    assert_registers(dim[8:14], views[1:8])


def test_a_walk_in_the_opposite_direction_joins_as_it_goes():
    graph, there, back = Optimiser(), along(1, 5), along(8, 4)
    tracked(graph, None, there, there[0][1])
    assert tracked(graph, Joiner(graph), back[:-1], MOVED @ back[0][1])
    assert not graph.atlas.pieces.any()
    assert_at(graph.atlas.poses, there + back[:-1])


def test_a_loop_in_the_opposite_direction_undoes_drift():
    turn = filmed(FLAT, [camera_pose(13, 2, 1.2, left, 15) for left in range(20, 180, 20)])
    graph, views = Optimiser(), along(1, 13) + turn + along(13, 3)
    drift = make_pose((0, 0, 0), Rotation.from_euler("y", 0.1, degrees=True))
    tracked(graph, None, views, views[0][1], drift)
    assert not is_within(graph.atlas.poses[-1], views[-1][1], 0.3, 90)
    graph = Optimiser()
    assert tracked(graph, Joiner(graph), views, views[0][1], drift)
    assert is_within(graph.expected(4, -1), np.linalg.inv(views[4][1]) @ views[-1][1], 0.1, 2)


def test_a_removed_box_and_a_moved_one_do_not_prevent_a_join():
    before, after = (box((3, 3.5), (y, y + 0.5), (0, 0.8)) for y in (1.3, 2.1))
    removed = box((0.4, 0.9), (1.7, 2.2), (0, 0.6))
    assert_registers(look_round([*ROOM, after], first=20), look_round([*ROOM, before, removed]))


@pytest.mark.parametrize(
    "other",
    [
        OTHER,
        rearranged(),
    ],
    ids=["other patterns", "furniture elsewhere"],
)
def test_a_room_that_looks_alike_does_not_join(other):
    graph, ours, theirs = Optimiser(), look_round(other, first=20), look_round(ROOM)
    tracked(graph, None, theirs, theirs[0][1])
    assert not tracked(graph, joiner := Joiner(graph), ours, ours[0][1])
    assert not joiner.update(is_last=True)


def test_the_surroundings_rule_out_a_loop_to_another_room_only():
    graph = Optimiser()
    blank = [(covered(frame), pose) for frame, pose in look_round(ROOM)]
    for views in *map(look_round, (ROOM, ROOM, OTHER)), blank, look_round(rearranged()):
        tracked(graph, None, views, views[0][1])
    loops = [
        Edge(*ends, np.eye(4), np.eye(6)) for ends in [(0, 8), (0, 16), (0, 24), (24, 0), (0, 32)]
    ]
    assert list(map(Joiner(graph).rules_out, loops)) == [False, True, False, False, True]


def test_bare_walls_and_blank_views_prove_nothing():
    bare = look_round([[*each[:7], 0] for each in ROOM])
    blank = [(covered(frame), pose) for frame, pose in bare]
    for source, target in (bare, bare), (bare, blank), (blank, bare):
        assert not register(posed(source, MOVED), posed(target))


def test_of_two_identical_rooms_only_a_prior_can_choose():
    both = look_round(ROOM) + look_round(shifted(ROOM, 12), 14)
    one = look_round(shifted(ROOM, 12), 14, first=20)
    assert not register(posed(one, MOVED), posed(both))
    assert not register(posed(both), posed(one, MOVED))
    rough = InitialPose(camera_pose(14.7, 1.4, 0, left=48), Z)
    assert_registers(one, both, prior=Prior(MOVED @ one[0][1], rough))
    wrong = Prior(MOVED @ one[0][1], InitialPose(camera_pose(8, 2, 0, left=20), Z))
    assert not register(posed(one, MOVED), posed(both), wrong)


def test_one_view_is_found_from_aside():
    view = filmed(ROOM, [camera_pose(3.3, 2.2, 1.5, 150, 25)])
    assert_registers(view, look_round(ROOM), needed_m2=FOR_VIEW_M2)


def test_maps_join_through_one_another_whichever_way_is_up():
    first, last, between, elsewhere = along(1, 3), along(10, 13), along(15, 4), look_round(OTHER)
    frames = ON_ITS_SIDE, MOVED, np.linalg.inv(ON_ITS_SIDE), np.eye(4)
    maps = list(map(stored, (first, last, between, elsewhere), frames))
    graph, joined = merge_graphs(maps), first + last + between
    pieces = graph.pieces[graph.keyframes[:, 2]]
    assert pieces.tolist() == [0] * len(joined) + [1] * len(elsewhere)
    assert_at(np.linalg.inv(ON_ITS_SIDE) @ keyframe_poses(graph)[: len(joined)], joined, 0.05)


def test_corners_join_maps_that_registration_leaves_apart(monkeypatch):
    monkeypatch.setattr(Joiner, "join", lambda *_, **__: False)
    first, second = look_round(ROOM), look_round(ROOM, first=10)[:4]
    graph = merge_graphs([stored(first, np.eye(4)), stored(second, MOVED)])
    assert_at(keyframe_poses(graph), first + second)
    assert merge_graphs([stored(first, np.eye(4)), stored(look_round(OTHER), MOVED)]).pieces.any()
