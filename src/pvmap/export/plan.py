"""Draws a storey from above, with its grid, rooms, furniture, paths and a scale."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from pvmap.export.lettering import APART, TEXT, claim, draw_tag, font, shortened, tag_half_size
from pvmap.export.object_style import goal_arrow, legible, object_colours, room_colours, room_lines
from pvmap.export.splatting import (
    BACKGROUND,
    FRACTION_BITS,
    View,
    in_fixed_point,
    looking,
    over,
    render,
    turned,
)
from pvmap.export.surfels import Surfels
from pvmap.mapping.layers.grid import FREE, OCCUPIED, Grid
from pvmap.mapping.layers.objects.goals import Route
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.layers.rooms.records import Room

PATH, ROUTE = (20, 120, 255), (235, 70, 20)
CELL_COLOURS = {FREE: (224, 230, 238), OCCUPIED: (122, 140, 182)}
CELL_OPACITY = {FREE: 255, OCCUPIED: 175}
UNDER_THE_GRID = np.outer([0.34, 0.37, 0.42], [0.3, 0.6, 0.1])  # turns colours to dim, cool greys
AROUND_M = 0.3  # the grid is free for a little way around the path, also beyond all surfaces
JUMP_M, JUMP_STEPS = 1.5, 5  # a step longer than both, the latter in usual steps, was not walked
STANDING_M = 0.5  # a box may start so high, as thin legs are often missed
FLAT_M = 0.15  # a lower thing, such as a mat, is in no one's way
TINT, NAME_SIZE, NAME_WIDTH = 0.35, 17, 170  # of rooms
THING_SIZE, BESIDE = 14, np.array([(0, 26), (0, -26), (0, 44), (0, -44)])  # a route's ends
NAME_PLACES = np.array([(0, 0), (0, 14), (0, -14), (0, 28), (0, -28)])  # from the centre, in pixels
SCALE_HEIGHT, MAX_BAR = 44, 240
DART = np.array([(11, 0), (-8, 7), (-4, 0), (-8, -7)])  # a goal that faces along x, in pixels


def plan_view(
    surfels: Surfels, path: np.ndarray, walls: float, voxel_m: float, room: tuple[int, int]
) -> View:
    """Returns a view from above that is square to the walls, with the longer side across."""
    corners = AROUND_M * np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])
    points = np.vstack([surfels.points, *(path + corner for corner in corners)], dtype=np.float32)
    room = room[0], room[1] - SCALE_HEIGHT
    views = (
        View.fitted(looking(walls + turn, np.pi / 2), points, voxel_m, room)
        for turn in (np.pi / 2, 0)
    )
    return max(views, key=lambda view: view.pixels_per_m)


def draw_plan(
    surfels: Surfels,
    grid: Grid | None,
    steps: np.ndarray,
    view: View,
    voxel_m: float,
    things: Sequence[MapObject] = (),
    rooms: Sequence[Room] = (),
    route: Route | None = None,
) -> Image.Image:
    """Returns the plan, and on a grid the rooms, and the boxes and goals of things on the floor.

    `steps` (n, 2, 3) are the ends of the path's straight pieces. With a route, only its goal shows.
    """
    points, normals, colours, *_ = surfels.where(surfels.normals[:, 2] > -0.3)  # no ceiling
    shades = turned(UNDER_THE_GRID, colours) if grid else colours
    layers = render(view, points, normals, shades, voxel_m) + ([_cells(view, grid)] if grid else [])
    picture = Image.new("RGB", (view.size[0], view.size[1] + SCALE_HEIGHT), BACKGROUND)
    image = _with_path(_with_rooms(over(view.blank(), *layers), rooms, view), steps, view, PATH, 2)
    standing = [t for t in things if grid and _stands_on(t, grid)]
    image = _with_boxes(image, [*standing, route.thing] if route else standing, view)
    if route:
        legs = np.stack([route.waypoints[:-1], route.waypoints[1:]], axis=1)
        image = _with_path(image, legs, view, ROUTE, 4)
    picture.paste(Image.fromarray(_with_goals(image, [route.thing] if route else standing, view)))
    is_taken = np.zeros(view.size, bool)
    if route:
        _name_ends(picture, is_taken, route, view)
    _name_rooms(picture, is_taken, rooms, view)
    _name_things(picture, is_taken, standing, view)
    _draw_scale(picture, view.pixels_per_m)
    return picture


def steps_along(path: np.ndarray) -> np.ndarray:
    """Returns the way from each position to the next, or to itself where the camera jumped."""
    following = np.vstack([path[1:], path[-1:]])
    lengths_m = np.linalg.norm(following - path, axis=1, keepdims=True)
    longest_m = max(JUMP_M, JUMP_STEPS * np.median(lengths_m)) if len(path) else 0
    return np.stack([path, np.where(lengths_m > longest_m, path, following)], axis=1)


def scale_bar_m(pixels_per_m: float) -> float:
    """Returns the longest bar that fits, of 1, 2 or 5 times a power of ten."""
    most_m = MAX_BAR / pixels_per_m
    power = 10 ** np.floor(np.log10(most_m))
    return float(power * max((each for each in (2, 5) if each * power <= most_m), default=1))


def _stands_on(thing: MapObject, grid: Grid) -> bool:
    bottom_m, top_m = thing.corners[:, 2] - grid.origin[2]
    return bool(bottom_m < STANDING_M and top_m > FLAT_M)


def _cells(view: View, grid: Grid) -> np.ndarray:
    """Returns the grid as the view shows it, transparent where it is unknown."""
    to_pixels = np.eye(3)
    to_pixels[:2, :2] = view.rotation[:2, :2] * grid.resolution_m * view.pixels_per_m
    to_pixels[:2, 2] = view.project(np.array([grid.origin]))[0, :2]
    # Where cells are smaller than pixels, the worst of them is shown, so that no wall vanishes.
    cells_a_pixel = int(np.ceil(1 / (grid.resolution_m * view.pixels_per_m)))
    worst = cv2.dilate((grid.occupancy + 1).view(np.uint8), np.ones((cells_a_pixel,) * 2))
    to_cells = np.linalg.inv(to_pixels)[:2].ravel().tolist()
    cells = Image.fromarray(worst).transform(view.size, Image.Transform.AFFINE, to_cells)
    palette = np.full((256, 4), (*BACKGROUND, 0), np.uint8)
    for kind, colour in CELL_COLOURS.items():
        palette[kind + 1] = *colour, CELL_OPACITY[kind]
    cells.putpalette(palette.tobytes(), "RGBA")
    return cv2.GaussianBlur(np.asarray(cells.convert("RGBA")), (3, 3), 0.6)


def _with_rooms(image: np.ndarray, rooms: Sequence[Room], view: View) -> np.ndarray:
    """Outlines the rooms, and tints only their free cells, so that the others match the legend."""
    tinted, colours = image.copy(), room_colours(rooms).tolist()
    is_free = cv2.inRange(image, np.subtract(CELL_COLOURS[FREE], 50), np.full(3, 255))
    for room, rgb in zip(rooms, colours, strict=True):
        lines = [in_fixed_point(view.project(line)[:, :2]) for line in room_lines(room)]
        cv2.fillPoly(tinted, lines, rgb, cv2.LINE_AA, FRACTION_BITS)
        for each in image, tinted:
            cv2.polylines(each, lines, False, rgb, 1, cv2.LINE_AA, FRACTION_BITS)
    return cv2.copyTo(cv2.addWeighted(image, 1 - TINT, tinted, TINT, 0), is_free, image)


def _name_ends(picture: Image.Image, is_taken: np.ndarray, route: Route, view: View) -> None:
    """Names a route's ends, and keeps all names off its line."""
    pixels = view.project(route.waypoints)[:, :2].astype(np.int32)
    cv2.polylines(is_taken.view(np.uint8), [pixels[:, ::-1].copy()], False, [1], 12)
    for name, end in ("start", pixels[0]), (f"to the {_name(route.thing)}", pixels[-1]):
        if middle := claim(is_taken, end + BESIDE, tag_half_size(name, NAME_SIZE)):
            draw_tag(ImageDraw.Draw(picture), name, ROUTE, middle, NAME_SIZE)


def _name_things(
    picture: Image.Image, is_taken: np.ndarray, things: Sequence[MapObject], view: View
) -> None:
    """Names those things whose boxes have room for it."""
    for thing in things:
        half, corners = tag_half_size(name := _name(thing), THING_SIZE), _footprint(thing, view)
        fits = (np.ptp(corners, axis=0) / 2 > half).all()
        if fits and (middle := claim(is_taken, corners.mean(axis=0)[None].astype(int), half)):
            draw_tag(ImageDraw.Draw(picture), name, BACKGROUND, middle, THING_SIZE)


def _name(thing: MapObject) -> str:
    return shortened(legible(thing.own_name, thing.name), NAME_WIDTH, NAME_SIZE)


def _footprint(thing: MapObject, view: View) -> np.ndarray:
    return view.project(thing.box.corners[[0, 2, 6, 4]])[:, :2]


def _name_rooms(
    picture: Image.Image, is_taken: np.ndarray, rooms: Sequence[Room], view: View
) -> None:
    """Names the rooms from the largest, each where it covers no other name, if there is room."""
    draw = ImageDraw.Draw(picture)
    coloured = zip(rooms, room_colours(rooms).tolist(), strict=True)
    for room, rgb in sorted(coloured, key=lambda pair: -pair[0].area_m2):
        name = shortened(room.name, NAME_WIDTH, NAME_SIZE)
        half = tag_half_size(name, NAME_SIZE)
        spot = view.project(np.array([room.centre]))[0, :2]
        spot = spot.clip(np.add(half, APART), np.subtract(view.size, half) - APART).astype(int)
        if middle := claim(is_taken, spot + NAME_PLACES, half):
            draw_tag(draw, name, tuple(rgb), middle, NAME_SIZE)


def _with_path(
    image: np.ndarray, steps: np.ndarray, view: View, rgb: tuple[int, ...], thickness: int
) -> np.ndarray:
    lines = list(in_fixed_point(view.project(steps.reshape(-1, 3))[:, :2].reshape(-1, 2, 2)))
    start = [line[[0, 0]] for line in lines[:1]]
    for colour, wider in ((CELL_COLOURS[FREE], 2), (rgb, 0)):
        for drawn, width in ((lines, thickness), (start, 12)):
            cv2.polylines(image, drawn, False, colour, width + wider, cv2.LINE_AA, FRACTION_BITS)
    return image


def _with_boxes(image: np.ndarray, things: Sequence[MapObject], view: View) -> np.ndarray:
    for thing, rgb in zip(things, object_colours([t.id for t in things]).tolist(), strict=True):
        footprint = in_fixed_point(_footprint(thing, view))
        cv2.polylines(image, [footprint], True, rgb, 2, cv2.LINE_AA, FRACTION_BITS)
    return image


def _with_goals(image: np.ndarray, things: Sequence[MapObject], view: View) -> np.ndarray:
    for thing, rgb in zip(things, object_colours([t.id for t in things]).tolist(), strict=True):
        if thing.goal:
            tail, tip = view.project(goal_arrow(thing, [0.0]))[:, :2]
            ahead = (tip - tail) / np.linalg.norm(tip - tail)
            dart = in_fixed_point(tail + DART @ (ahead, (-ahead[1], ahead[0])))
            cv2.fillPoly(image, [dart], rgb, cv2.LINE_AA, FRACTION_BITS)
            cv2.polylines(image, [dart], True, BACKGROUND, 1, cv2.LINE_AA, FRACTION_BITS)
    return image


def _draw_scale(picture: Image.Image, pixels_per_m: float) -> None:
    draw, bar_m = ImageDraw.Draw(picture), scale_bar_m(pixels_per_m)
    length, y = round(bar_m * pixels_per_m), picture.height - 12
    left = (picture.width - length) // 2
    draw.line([(left, y - 10), (left, y), (left + length, y), (left + length, y - 10)], TEXT, 3)
    draw.text((left + length + 12, y + 2), f"{bar_m:g} m", TEXT, font(), "ls")
