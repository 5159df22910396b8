"""The opened map, the perspective, the signs and the legend that RViz shows."""

from itertools import combinations

import numpy as np
import pytest
from export.test_preview import VOXEL_M, sheet
from mapping.maps import CLASSES
from scenes import CEILING, CHAIR, FLOOR, WALL

from pvmap.common.paths import CONFIG
from pvmap.export.object_style import MAX_LETTERS, inner_lines, legible
from pvmap.export.view.cutaway import (
    cut_away,
    evenly_spaced,
    indoor_floor,
    lit,
    unroofed,
    with_sunken_floor,
)
from pvmap.export.view.legend import draw_legend
from pvmap.export.view.perspective import EDGES, FILLED, Perspective, best_azimuth, must_see
from pvmap.export.view.signs import MAX_NAMES, NAME_HEIGHT, Signs
from pvmap.mapping.layers.objects.records import UNIT_CUBE, MapObject
from pvmap.mapping.layers.rooms.records import Room
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.semantics.classes import read_class_table

GROUND = sheet((0, 0, 0), (4, 4, 0), (0, 0, 1), label=FLOOR)
FAR_WALL = sheet((4, 0, 0), (4, 4, 2.5), (-1, 0, 0))
NEAR_WALL = sheet((0, 0, 0), (0, 4, 2.5), (1, 0, 0))
ROOF = sheet((0, 0, 2.5), (4, 4, 2.5), (0, 0, -1), label=CEILING)


def surfels_of(*parts):
    return evenly_spaced(Voxels.joined(parts), VOXEL_M)


def cloud(size, centre=(0, 0, 0)):
    return np.repeat(UNIT_CUBE * size + centre, 10, axis=0)


def filled(view, points):
    return (np.abs(view.project(points)[:, :2]) / EDGES).max()


def chairs(places, **fields):
    """Returns a seat at each place, as objects and as voxels."""
    things, parts = [], []
    for id, (x, y) in enumerate(places, 1):
        parts.append(sheet((x, y, 0.5), (x + 0.15, y + 0.15, 0.5), (0, 0, 1), label=CHAIR))
        parts[-1].objects[:] = id
        known = {"label": CHAIR, "name": "chair", "confidence": 0.9, "keyframe": 1}
        known |= {name: values[id - 1] for name, values in fields.items()}
        things.append(MapObject(id=id, centre=(x, y, 0.3), size=(0.5, 0.5, 0.6), **known))
    return things, parts


@pytest.mark.parametrize("size", [(6, 5, 2), (4, 60, 3), (300, 200, 20)])
def test_a_map_of_any_size_and_place_fills_the_window(size):
    points = cloud(size, centre=(500, -80, 12))
    view = Perspective.fitted(points, 2.0)
    assert filled(view, points) == pytest.approx(FILLED)
    assert Perspective.following(view.target, 2.0).eye == pytest.approx(view.eye)


def test_strays_may_be_out_of_view_but_not_the_camera():
    stray, camera = sheet((40, 0, 0), (40, 0, 0), (0, 0, 1)), np.array([(-3, 2, 1.5)])
    view = Perspective.fitted(must_see(surfels_of(GROUND, stray), camera[0]), 0.0)
    assert filled(view, camera) < 1 < filled(view, stray.centres)


def test_the_view_rests_until_the_map_outgrows_it_or_is_replaced_by_a_small_one():
    view = Perspective.fitted(cloud((10, 10, 2)), 0.0)
    assert view.updated(cloud((10.5, 10, 2)), 0.0) is view
    wider = view.updated(larger := cloud((10, 20, 2)), 0.0)
    assert filled(wider, larger) < 0.8 and wider.updated(cloud((11, 22, 2)), 0.0) is wider
    assert filled(wider.updated(small := cloud((5, 5, 2)), 0.0), small) > 0.8


def test_the_view_faces_the_side_that_was_seen_and_turns_only_for_much_more():
    corner = surfels_of(sheet((0, 0, 0), (1, 4, 0), (0, 0, 1), label=FLOOR), NEAR_WALL)
    azimuth = best_azimuth(corner, None)
    assert np.cos(azimuth) < -0.9
    assert best_azimuth(corner, 3.0) == 3.0 and best_azimuth(corner, 0.0) == azimuth


@pytest.mark.parametrize("floor_m", [0.0, None])
def test_the_ceiling_and_the_near_wall_are_taken_off(floor_m):
    whole = surfels_of(GROUND, FAR_WALL, NEAR_WALL, ROOF)
    shown = cut_away(unroofed(whole, floor_m), CLASSES, 0.0, floor_m)
    x, _, z = shown.points.T
    assert z[x < 3.5].max() < 0.3 and z[x > 3.9].max() > 1.9
    assert np.sum(shown.labels == FLOOR) == len(GROUND)


def test_the_storeys_over_the_shown_one_are_taken_off():
    both = surfels_of(GROUND, sheet((0, 0, 3), (4, 4, 3), (0, 0, 1), label=FLOOR))
    assert [round(unroofed(both, z).points[:, 2].max()) for z in (0, 3)] == [0, 3]


def test_only_the_floor_sinks_under_the_grid_s_plane():
    shown = surfels_of(GROUND, *chairs([(2, 2)])[1])
    z, is_floor = with_sunken_floor(shown, 0.0, VOXEL_M)[:, 2], shown.labels == FLOOR
    assert (z[is_floor] < 0).all() and (z == shown.points[:, 2])[~is_floor].all()


def test_a_street_has_no_roof_to_take_off():
    street = read_class_table(CONFIG / "classes" / "semantic_kitti.csv")
    assert [indoor_floor([0.0, 3.0], 1, each) for each in (CLASSES, street)] == [3.0, None]


def test_light_keeps_a_class_s_hue_and_darkens_corners():
    shown = surfels_of(GROUND, FAR_WALL)
    colours = lit(shown, CLASSES, Perspective.fitted(shown.points, 0.0), VOXEL_M)
    light, x = (colours / CLASSES.palette[shown.labels])[shown.labels == FLOOR], shown.points[:, 0]
    assert np.ptp(light, axis=1).max() < 0.02
    x = x[shown.labels == FLOOR]
    assert light[(x > 3.7) & (x < 3.9)].mean() < 0.9 * light[x < 1].mean()


def test_of_a_crowd_few_are_named_with_the_users_own_first_and_none_over_another():
    places = [(1 + 0.25 * i, 1 + 0.25 * j) for i in range(6) for j in range(5)]
    names = [f"class {index // 3}" for index in range(30)]
    things, parts = chairs(places, name=names, own_name=[""] * 29 + ["Zoë's seat"])
    shown = surfels_of(GROUND, *parts)
    view = Perspective.fitted(shown.points, 0.0)
    signs = Signs(shown, view).of_objects(things)
    assert len(signs) == MAX_NAMES and signs[0].text == "Zoe's seat"
    assert {sign.text for sign in signs[1:]} == set(names)
    for first, second in combinations(signs, 2):
        across, down, _ = np.abs(view.project(first.middle) - view.project(second.middle))
        assert down > NAME_HEIGHT or across > 3.5 * NAME_HEIGHT


def test_a_name_rises_over_a_wall_that_would_hide_it_and_makes_way_for_an_answer():
    things, parts = chairs([(2, 2)])
    screen = sheet((1.5, 1, 0), (1.5, 3, 1.6), (-1, 0, 0))
    view = Perspective.fitted(GROUND.centres, 0.0)
    (free,), (hidden,) = (
        Signs(surfels_of(GROUND, *parts, *more), view).of_objects(things) for more in ([], [screen])
    )
    signs = Signs(surfels_of(GROUND, *parts), view)
    assert signs.of_question(9, "a seat", free.foot).height_m > free.height_m
    assert free.middle[2] < 1 < hidden.middle[2]
    assert signs.of_objects(things)[0].middle[2] > free.middle[2]


def test_a_room_s_line_keeps_clear_of_its_walls_and_a_narrow_room_has_none():
    def lines(width):
        outline = ((-3, 1), (2, 1), (2, 1 + width), (-3, 1 + width))
        known = {"id": 1, "name": "hall", "kind": "room", "storey": 0, "area_m2": 5 * width}
        return inner_lines(Room(centre=(0, 1, 3), outline=outline, **known))

    (line,) = lines(3)
    assert line.min(axis=0) == pytest.approx((-2.8, 1.2, 3.05))
    assert line.max(axis=0) == pytest.approx((1.8, 3.8, 3.05))
    assert (line[0] == line[-1]).all() and not lines(0.3)


def test_the_legend_has_the_common_classes_colours_and_always_one_size():
    legend = draw_legend(np.repeat([WALL, FLOOR, CHAIR], [1000, 500, 1]), CLASSES)
    has = [(legend == CLASSES.palette[id]).all(axis=2).any() for id in (WALL, FLOOR, CHAIR)]
    assert has == [True, True, False]
    assert draw_legend(np.zeros(0, np.uint8), CLASSES).shape == legend.shape


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Café  <b>", "Cafe <b>"),
        ("a\nb\x1b\x00", "a b??"),
        (" \n", "chair"),
        ("椅子", "chair"),
        ("x" * 999, "x" * (MAX_LETTERS - 3) + "..."),
    ],
)
def test_any_text_becomes_one_short_line_that_rviz_can_draw(text, shown):
    assert legible(text, "chair") == shown and legible("", "") == "?"
