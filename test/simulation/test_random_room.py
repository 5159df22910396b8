import numpy as np
import pytest

from pvmap.geometry.poses import transform
from pvmap.semantics.classes import STRUCTURE, nyu40
from pvmap.simulation import furniture
from pvmap.simulation.furnisher import Furnisher
from pvmap.simulation.pieces import together
from pvmap.simulation.plans import KINDS
from pvmap.simulation.random_room import RandomRoom

IDS = {name: id for id, name in nyu40().names.items()}
DINING_ROOM = 2


def count(piece, class_name):
    return len({part.instance for part in piece if part.class_name == class_name})


@pytest.fixture(scope="module")
def views():
    room = RandomRoom(DINING_ROOM, frames=8)
    return [room.view(index) for index in range(len(room))]


def test_a_thing_is_one_instance_however_many_parts_it_has():
    bed = furniture.bed()
    piece = together(together(bed, bed), furniture.bookshelf(seed=0))
    counts = [count(piece, name) for name in ("bed", "pillow", "bookshelf", "books")]
    assert counts == [2, 6, 1, 5]
    assert {part.instance for part in piece} == set(range(1, sum(counts) + 1))


def test_a_meeting_room_seats_eight_to_twelve():
    plan = KINDS["meeting room"](Furnisher(np.random.default_rng(0)))
    assert 8 <= count(plan.middle, "chair") <= 12


def test_each_thing_has_one_class_and_stuff_has_no_instance(views):
    labels, instances = np.array([(view.labels, view.instances) for view in views]).swapaxes(0, 1)
    is_stuff = np.isin(labels, [0, *(IDS[name] for name in STRUCTURE)])
    np.testing.assert_array_equal(instances == 0, is_stuff)
    assert all(np.ptp(labels[instances == id]) == 0 for id in np.unique(instances[~is_stuff]))


def test_each_chair_keeps_its_instance_in_every_view(views):
    points = np.array(
        [transform(v.pose, v.frame.depth_camera.back_project(v.exact_depth)) for v in views]
    )
    chairs = np.array([view.instances * (view.labels == IDS["chair"]) for view in views])
    ids = np.unique(chairs)[1:]
    assert 4 <= len(ids) <= 8
    assert all(np.ptp(points[chairs == id, :2], axis=0).max() < 0.75 for id in ids)


def test_a_seed_repeats_exactly(views):
    again = RandomRoom(DINING_ROOM, frames=8).view(1)
    np.testing.assert_array_equal(again.frame.rgb, views[1].frame.rgb)
    np.testing.assert_array_equal(again.instances, views[1].instances)
