import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from mapping.maps import CLASSES, mapped, seen_from
from PIL import Image
from scenes import CEILING, CHAIR, FLOOR, WALL, box, camera_pose, room
from scipy.spatial.transform import Rotation

from pvmap.export import name_tags, plan
from pvmap.export.lettering import tag_half_size
from pvmap.export.object_style import object_colours, room_colours
from pvmap.export.preview import GAP, WIDTH, draw_preview
from pvmap.export.splatting import BACKGROUND, View, looking, render
from pvmap.export.surfels import Surfels
from pvmap.geometry.poses import make_pose
from pvmap.geometry.up import Z
from pvmap.mapping.layers.grid import FREE, OCCUPIED, UNKNOWN, Grid
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.pipeline.outputs import export_map
from pvmap.settings import GridSettings

VOXEL_M = 0.05
RED, GREEN, BLUE, GREY = (200, 0, 0), (0, 200, 0), (0, 0, 200), (150, 150, 150)


def sheet(low, high, normal, colour=GREY, label=WALL):
    cells = (
        range(round(a / VOXEL_M), round(b / VOXEL_M) + 1) for a, b in zip(low, high, strict=True)
    )
    centres = (np.stack(np.meshgrid(*cells), -1).reshape(-1, 3) + 0.5) * VOXEL_M
    each = np.ones(len(centres), np.uint8)
    colours, normals = np.outer(each, colour).astype("u1"), np.outer(each, normal).astype("i1")
    return Voxels(
        centres.astype("f4"),
        colours,
        label * each,
        each,
        0 * each,
        each,
        127 * normals,
        0 * each,
        label * each,
    )


def hall(x=4, y=3, z=0, floor=RED):
    """A closed room, with a green ceiling."""
    return Voxels.joined(
        [
            sheet((0, 0, z), (x, y, z), (0, 0, 1), floor, FLOOR),
            sheet((0, 0, z + 2.4), (x, y, z + 2.4), (0, 0, -1), GREEN, CEILING),
            *(sheet((at, 0, z), (at, y, z + 2.4), (-1 if at else 1, 0, 0)) for at in (0, x)),
            *(sheet((0, at, z), (x, at, z + 2.4), (0, -1 if at else 1, 0)) for at in (0, y)),
        ]
    )


def free_grid(x=4, y=3, z=0):
    cells = np.full((round(y / 0.1), round(x / 0.1)), FREE, np.int8)
    return Grid(0.1, (0, 0, z), cells, cells)


def drawn(voxels, poses=(), grids=(), up=Z):
    return draw_preview(voxels, VOXEL_M, CLASSES, poses, up, grids)


def shaded(picture, colour):
    """Masks the pixels that have only the channel that the colour has."""
    own = picture[..., np.argmax(colour)].astype(int)
    return (own > 60) & (picture.sum(axis=2) - own < 20)


def like(picture, colour, tolerance=12):
    return np.abs(picture.astype(int) - colour).max(axis=2) < tolerance


def patches(mask, least=2000):
    """Returns the left, top, width, height and area of the mask's patches, in reading order."""
    stats = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]
    return sorted(stats[stats[:, 4] >= least].tolist(), key=lambda each: each[1::-1])


def test_a_closed_room_is_opened_and_shown_in_colour_then_by_label_then_from_above():
    picture = drawn(hall(), [camera_pose(1, 1), camera_pose(2, 1)])
    view, from_above = patches(shaded(picture, RED))
    assert view[4] > 50_000 and shaded(picture, GREEN).sum() < 0.1 * view[4]  # only its rim
    assert from_above[2] / from_above[3] == pytest.approx(4 / 3, abs=0.03)
    left, top, width, height, _ = view
    by_label = picture[top + height // 2, left + width // 2 + (WIDTH - GAP) // 2]
    assert np.ptp(by_label / CLASSES.palette[FLOOR]) < 0.02
    path = patches(like(picture, plan.PATH)[:, : WIDTH // 2], 100)
    assert path[0][2] == pytest.approx(from_above[2] / 4, abs=15)  # a metre of the four


def test_a_tilted_and_turned_map_is_drawn_level_and_square_to_its_walls():
    turn, voxels = Rotation.from_euler("zx", [25, 110], degrees=True), hall()
    voxels.centres[:], voxels.normals[:] = turn.apply(voxels.centres), turn.apply(voxels.normals)
    picture = drawn(
        voxels.thinned(VOXEL_M), [make_pose(turn.apply((1, 1, 1)), turn)], up=turn.apply(Z)
    )
    *_, width, height, area = patches(shaded(picture, RED))[-1]
    assert area > 0.95 * width * height and width / height == pytest.approx(4 / 3, abs=0.05)


@pytest.mark.parametrize("far_m", [8, 60])
def test_a_small_far_part_is_not_cut_off(far_m):
    far = sheet((far_m, far_m, 0), (far_m + 0.6, far_m + 0.6, 0), (0, 0, 1), BLUE)
    picture = drawn(Voxels.joined([hall(), far]))
    assert len(patches(shaded(picture, BLUE), 4)) == 2  # in the view, and in the plan


def test_a_corridor_gets_the_whole_width_whichever_way_it_runs():
    for size in ((30, 2), (2, 30)):
        view, from_above = patches(shaded(drawn(hall(*size)), RED))
        assert view[2] > 0.6 * WIDTH and from_above[2] > 0.9 * WIDTH


def test_each_storey_has_its_own_views_grid_and_path():
    voxels, grids = Voxels.joined([hall(), hall(z=3, floor=BLUE)]), [free_grid(), free_grid(2, z=3)]
    picture = drawn(voxels, [camera_pose(0.5, 1, 4), camera_pose(1.5, 1, 4)], grids)
    assert patches(shaded(picture, BLUE))[0][1] < patches(shaded(picture, RED))[0][1]
    upper, lower = patches(like(picture, plan.CELL_COLOURS[FREE], 15), 20_000)
    assert upper[2] == pytest.approx(lower[2] / 2, abs=4)
    on_path = like(picture, plan.PATH)
    assert [on_path[y : y + h, x : x + w].any() for x, y, w, h, _ in (upper, lower)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("count", [1, 2, 30])
@pytest.mark.parametrize("normal", [(0, 0, 0), (0, 0, 1), (0, 0, -1), (1, 0, 0)])
def test_a_few_voxels_are_shown_whatever_their_normals(count, normal):
    voxels = sheet((1, 1, 1), (2, 2, 1), normal, RED, CHAIR)[:count]
    assert shaded(drawn(voxels, [camera_pose()]), RED).any()


@pytest.mark.parametrize("pixels_per_m", [5, 30, 200])
def test_a_slanted_sheet_has_no_holes_at_any_scale(pixels_per_m):
    turn, voxels = (
        Rotation.from_euler("xy", [30, 25], degrees=True),
        sheet((-6, -6, 0), (6, 6, 0), (0, 0, 1)),
    )
    voxels.centres[:] = (np.floor(turn.apply(voxels.centres) / VOXEL_M) + 0.5) * VOXEL_M
    voxels.normals[:] = turn.apply(voxels.normals)
    points, normals, colours, *_ = Surfels.of(voxels.thinned(VOXEL_M), VOXEL_M, np.eye(3))
    view = View(looking(0.3, 1.2), np.zeros(3), pixels_per_m, (4 * pixels_per_m,) * 2)
    assert render(view, points, normals, colours, VOXEL_M)[0][..., 3].min() == 255


@pytest.mark.parametrize("resolution_m", [0.1, 0.005])
def test_the_plan_puts_cells_where_they_are_and_its_scale_is_true(resolution_m):
    cells = np.full((round(3 / resolution_m), round(4 / resolution_m)), FREE, np.int8)
    cells[:, round(1 / resolution_m)], cells[round(2 / resolution_m) :] = OCCUPIED, UNKNOWN
    grid = Grid(resolution_m, (-1, 2, 0), cells, cells)
    view = View.fitted(looking(0.4, np.pi / 2), np.array([(-3, 0, 0), (5, 7, 0)]), 0.05, (700, 500))
    nothing = Surfels.of(Voxels.joined([]), VOXEL_M, np.eye(3))
    picture = np.array(plan.draw_plan(nothing, grid, np.zeros((0, 2, 3)), view, VOXEL_M))
    u, v, _ = (
        view.project(np.array([(2, 3, 0), (resolution_m / 2, 3, 0), (2, 4.5, 0)])).astype(int).T
    )
    free, occupied, unknown = picture[v, u]
    assert free.min() > 200 > 180 > occupied.min() > 60 and tuple(unknown) == BACKGROUND
    bar = max(patches(like(picture[-plan.SCALE_HEIGHT :], plan.TEXT), 10), key=lambda p: p[2])
    assert bar[2] == pytest.approx(plan.scale_bar_m(view.pixels_per_m) * view.pixels_per_m, abs=4)


def test_objects_with_near_ids_differ_in_colour_and_no_object_is_grey():
    colours = object_colours(range(1000)).astype(int)
    assert np.ptp(colours[0]) < 20 and np.ptp(colours[1:], axis=1).min() > 80
    for apart in range(1, 21):
        assert np.linalg.norm(colours[apart:] - colours[:-apart], axis=1).min() > 30
    assert (object_colours([700, 3]) == colours[[700, 3]]).all()


def test_touching_chairs_have_their_own_colours_names_boxes_and_goals():
    parts, things = [hall()], []
    for id, x in ((1, 1.5), (2, 2.1)):
        seat = sheet((x, 1, 0.45), (x + 0.55, 1.55, 0.45), (0, 0, 1), label=CHAIR)
        parts.append(replace(seat, objects=np.full(len(seat), id)))
        fields = {"centre": (x + 0.3, 1.3, 0.4), "size": (0.5, 0.5, 0.8), "goal": (x, 2.5, 0)}
        things.append(
            MapObject(id=id, label=CHAIR, name="chair", confidence=1, keyframe=1, **fields)
        )
    picture = draw_preview(Voxels.joined(parts), VOXEL_M, CLASSES, [], Z, [free_grid()], things)
    view, from_above = np.hsplit(picture, 2)
    for colour in object_colours([1, 2]):
        brightened = view * (colour.max() / view.max(axis=2, keepdims=True).clip(1))
        assert patches(like(brightened, colour), 500)
        assert len(patches(like(from_above, colour), 30)) == 2  # its box and its goal
    tag_height = 2 * tag_half_size("", name_tags.TEXT_SIZE)[1] + 1
    tags = [p for p in patches(like(view, BACKGROUND, 1), 300) if p[3] <= tag_height]
    assert len(tags) == 2


def test_the_path_is_not_drawn_across_a_jump():
    path = np.outer([0, 0.2, 0.4, 0.6, 9, 9.2], (1, 0, 0))
    assert np.diff(plan.steps_along(path)[..., 0]).max() == pytest.approx(0.2)


def test_a_map_is_previewed_with_the_runs_grid_settings(tmp_path):
    scene = [*room(), box((0.8, 1.6), (-0.5, 0.5), (0, 0.3))]
    path = [camera_pose(-1, 0, 1.5, left, 35) for left in (-30, 0, 30)]
    free, shares = [], (1 - plan.TINT, plan.TINT)
    tinted = np.dot(shares, [plan.CELL_COLOURS[FREE], room_colours([None])[0]]).astype(int)
    with mapped(seen_from(scene, path)) as semantic_map:
        for grid in (GridSettings(), GridSettings(min_height_m=0.6, keepout_classes="no such")):
            export_map(tmp_path, semantic_map, grid)
            picture = np.array(Image.open(tmp_path / "preview.png"))
            free.append(like(picture, tinted, 15).sum())
    assert free[1] > free[0] + 5000 > 25_000  # the box can be driven over


def test_the_preview_does_not_import_open3d():
    code = "import sys, pvmap.pipeline.outputs; sys.exit('open3d' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
