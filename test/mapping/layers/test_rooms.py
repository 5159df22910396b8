"""How grids are divided into rooms, how those are named, and how objects are related."""

import cv2
import numpy as np
import pytest
from flats import CORRIDOR, Flat
from mapping.maps import mapped
from scenes import camera_pose

from pvmap.errors import InputError
from pvmap.geometry.frustum import Frustum
from pvmap.mapping.layers.grid import FREE, OCCUPIED, UNKNOWN, Grid
from pvmap.mapping.layers.objects.records import MapObject, Objects, OrientedBox
from pvmap.mapping.layers.rooms.finding import find_rooms
from pvmap.mapping.layers.rooms.narrowing import in_room, next_to, standing_on
from pvmap.mapping.layers.rooms.records import Rooms
from pvmap.mapping.layers.rooms.relations import with_relations
from pvmap.mapping.layers.rooms.views import Views
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.semantics.room_kinds import ROOM_KINDS

DOOR = [((4, 0), (4, 1.5)), ((4, 2.4), (4, 4))]


def grid(walls=(), size=(8, 4), furniture=(), z=0.0, cell_m=0.05):
    """A hall with a corner at the origin. Walls are lines, and furniture is two corners."""

    def cells(points):
        return np.rint(np.add(points, 1) / cell_m).astype(np.int32)

    occupancy = np.full(cells(np.add(size, 1))[::-1], UNKNOWN, np.int16)
    opaque = np.zeros(occupancy.shape, np.uint8)
    for corners, value in [(((0, 0), size), FREE), *((each, OCCUPIED) for each in furniture)]:
        cv2.rectangle(occupancy, *cells(corners).tolist(), value, cv2.FILLED)
    cv2.rectangle(opaque, *cells([(0, 0), size]).tolist(), 1)
    cv2.polylines(opaque, [cells(wall) for wall in walls], False, 1)
    occupancy = np.where(opaque, OCCUPIED, occupancy).astype(np.int8)
    return Grid(cell_m, (-1, -1, z), occupancy, np.full_like(occupancy, UNKNOWN), opaque > 0)


def views(*sights, stand=None):
    """Each sight is x, y and a kind or None, and shows 3 x 3 m of floor around there."""
    keyframes = []
    for id, (x, y, kind) in enumerate(sights):
        kinds = kind and 0.02 + 0.8 * (np.array(ROOM_KINDS) == kind)
        pose = camera_pose(*(stand or (x, y)), 1.5, down=90)
        across, down, _ = pose[:3, :3].T @ ((x, y, 0) - pose[:3, 3]) / 1.5
        frustum = Frustum(across - 1, across + 1, down - 1, down + 1, 5)
        depth_mm = np.full((12, 16), 1650, np.uint16)
        keyframes.append(Keyframe(id, id, 0, depth_mm, frustum, pose, pose, room_kinds=kinds))
    return Views(keyframes, {})


def thing(id, name, centre, size):
    box = OrientedBox(centre=centre, size=size)
    known = {"label": 1, "confidence": 1, "keyframe": 0}
    return MapObject(id=id, name=name, centre=centre, size=size, box=box, **known)


def rooms_of(plan, seen=None, things=()):
    return find_rooms([plan], seen or views((2, 2, None), (6, 2, None)), things, 0.2).rooms


def test_the_rooms_of_a_generated_flat_are_found():
    flat = Flat(14)
    with mapped(flat.keyframes()) as made, made.stored() as stored:
        rooms = stored.rooms()
    ious, matches = zip(*flat.ious(rooms), strict=True)
    assert len(rooms) == len(ious) and np.mean(ious) > 0.9
    assert (matches[0].kind == "corridor") == (flat.cells[0].room == CORRIDOR)
    assert all(room.depths_m(np.array([room.goal])) > 0.2 and room.neighbours for room in rooms)


@pytest.mark.parametrize("cell_m", [0.02, 0.05, 0.1])
def test_a_doorway_parts_two_rooms_which_include_their_furniture(cell_m):
    wardrobe, bed = [(0, 0.6), (1.5, 0.6), (1.5, 0)], [(6, 2), (8, 4)]
    left, right = rooms_of(grid([*DOOR, wardrobe], furniture=[bed], cell_m=cell_m))
    assert (left.area_m2, right.area_m2) == pytest.approx((16, 16), rel=0.06)
    assert (left.neighbours, left.open_to, left.name) == ((right.id,), (), "room")
    x, y = np.transpose(left.outline)
    assert x @ np.roll(y, -1) > y @ np.roll(x, -1)  # anticlockwise
    assert right.goal[0] > 4 and min(right.goal[0] - 6, right.goal[1] - 2) < -0.2


def test_a_door_in_a_slanted_wall_parts_rooms_but_a_row_of_furniture_does_not():
    assert len(rooms_of(grid([((2, 0), (3.7, 1.7)), ((4.3, 2.3), (6, 4))]))) == 2
    assert len(rooms_of(grid(furniture=[[(3.7, 0), (4.3, 3.2)]]))) == 1


def test_a_room_whose_floor_is_nearly_all_hidden_is_found():
    (only,) = rooms_of(grid(size=(4, 4), furniture=[[(0, 0), (4, 3.5)], [(0.5, 0), (4, 4)]]))
    assert only.area_m2 == pytest.approx(16, rel=0.06)


def test_a_room_behind_too_narrow_a_door_has_no_goal():
    found = find_rooms([grid(DOOR)], views((2, 2, None)), [], radius_m=0.5).rooms
    assert [room.goal is None for room in found] == [False, True]


def test_a_corridor_is_named_by_its_shape_and_may_run_around_rooms():
    core = [(3, 1.3), (1.3, 1.3), (1.3, 5.7), (8.7, 5.7), (8.7, 1.3), (7, 1.3)]
    inner = [[(3.9, 1.3), (6.1, 1.3)], [(5, 1.3), (5, 5.7)]]
    found = find_rooms([grid([core, *inner], (10, 7))], views(*[(1, 0.6, "office")] * 9), [], 0.2)
    corridor, office = found.at(np.array([(0.6, 3, 1), (3, 3, 1)]))
    assert corridor.kind == "corridor" and len(corridor.holes) == 1 and len(found.rooms) == 3
    assert office.neighbours == (corridor.id,)


def test_an_open_plan_is_divided_by_where_the_views_look():
    sights = [(x, y, "kitchen" if x < 4 else "living room") for x in (1.5, 2.5, 5.5, 6.5)
              for y in (1.5, 2, 2.5)]  # fmt: skip
    kitchen, living = rooms_of(grid(), views(*sights, stand=(7, 2)))
    assert (kitchen.name, living.name, kitchen.open_to) == ("kitchen", "living room", (living.id,))
    assert kitchen.centre[0] < 3 and kitchen.area_m2 == pytest.approx(16, rel=0.15)


@pytest.mark.parametrize(("beside", "name"), [("kitchen", "living room"), ("office", "bedroom")])
def test_a_room_with_a_bed_and_a_sofa_is_a_living_room_beside_a_kitchen(beside, name):
    seen, sofa = views(*[(2, 2, beside), (6, 2, "bedroom")] * 6), THINGS[4]
    assert [room.name for room in rooms_of(grid(DOOR), seen, [sofa])] == [beside, name]
    assert rooms_of(grid(DOOR), seen)[1].name == "bedroom"


def test_a_stray_view_makes_no_room():
    (only,) = rooms_of(grid(), views(*[(2, 2, "office")] * 8, (6.5, 2, "kitchen")))
    assert only.name == "office"


def test_ids_stay_as_the_map_grows_and_each_storey_has_its_rooms():
    (first,) = rooms_of(grid(size=(4, 4)), views((2, 2, "kitchen")))
    later = views((2, 2, "kitchen"), (6, 2, "bedroom"), (2, 2, "kitchen"))
    found = find_rooms([grid(DOOR), grid(z=3.0)], later, [], 0.2)
    assert [(room.name, room.storey) for room in found.rooms] == [
        ("kitchen", 0), ("bedroom", 0), ("room", 1)
    ]  # fmt: skip
    assert found.rooms[0].id == first.id and len({room.id for room in found.rooms}) == 3
    assert found.at(np.array([(2, 2, 3.5), (20, 2, 1)])) == [found.rooms[2], None]


THINGS = (
    thing(1, "table", (3.3, 3, 0.375), (1.2, 0.8, 0.75)),
    thing(2, "box", (3.3, 3, 0.8), (0.4, 0.3, 0.1)),
    thing(3, "other prop", (3.3, 3, 0.9), (0.1, 0.1, 0.1)),
    thing(4, "chair", (3.3, 2.7, 0.7), (0.45, 0.45, 0.4)),  # pushed in, and its legs were missed
    thing(5, "sofa", (4.6, 3, 0.4), (1, 1.8, 0.8)),  # just behind the wall
    thing(6, "pillow", (4.6, 3, 0.55), (0.4, 0.4, 0.2)),
    thing(7, "picture", (4.01, 1, 1.5), (0.04, 0.5, 0.5)),  # seen from the left
)


def test_objects_know_their_room_their_support_and_their_neighbours():
    seen = views((2, 2, None), (6, 2, None))
    found = find_rooms([grid(DOOR)], seen, THINGS, 0.2)
    things = with_relations(Objects(objects=THINGS), found, seen).objects
    table, _, _, chair, sofa, pillow, _ = things
    assert [t.room for t in things] == [1, 1, 1, 1, 2, 2, 1]
    assert [t.on for t in things] == [None, 1, 2, None, None, 5, None]
    assert table.id in chair.near and chair.id in table.near and not sofa.near

    for wanted in "Living  Room", "living_room", "2", 2:
        assert in_room(things, found.rooms, wanted) == [sofa, pillow]
    with pytest.raises(InputError, match=r"'attic'.*room \(id 1\), living room \(id 2\)"):
        in_room(things, found.rooms, "attic")
    assert [t.id for t in standing_on(things, [table])] == [2]
    assert [t.id for t in standing_on(things, [table], among=things)] == [2, 3]
    assert next_to([chair, sofa], [table]) == [chair]


def test_objects_are_related_without_rooms_too():
    things = with_relations(Objects(objects=THINGS[:2]), Rooms(), views()).objects
    assert [(t.room, t.on) for t in things] == [(None, None), (None, 1)]
    assert with_relations(Objects(objects=THINGS[:1]), Rooms(), views()).objects == THINGS[:1]


def test_a_bowl_is_on_the_table_and_not_on_the_chair_that_is_pushed_under_it():
    chair = thing(2, "chair", (3.3, 2.9, 0.46), (0.5, 0.5, 0.92))
    bowl = thing(3, "other prop", (3.3, 3, 0.81), (0.2, 0.2, 0.12))
    things = with_relations(Objects(objects=(THINGS[0], chair, bowl)), Rooms(), views()).objects
    assert things[2].on == 1
