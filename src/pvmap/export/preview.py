"""Lays out a picture of a map. It is rendered in software, so that it needs no display."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from pvmap.errors import InputError
from pvmap.export.dolls_house import DollsHouse, along_the_walls, best_rotation
from pvmap.export.lettering import TEXT, font, shortened
from pvmap.export.object_style import is_prominent
from pvmap.export.plan import CELL_COLOURS, DART, PATH, ROUTE, draw_plan, plan_view, steps_along
from pvmap.export.splatting import BACKGROUND
from pvmap.export.surfels import Surfels
from pvmap.geometry.poses import Pose
from pvmap.geometry.surface import levelling_pose
from pvmap.mapping.layers.grid import FREE, OCCUPIED, Grid
from pvmap.mapping.layers.objects.goals import Route
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.layers.rooms.records import Room
from pvmap.mapping.layers.storeys import NoGridError
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.semantics.classes import ClassTable
from pvmap.settings import GridSettings

MAX_VOXELS = 1_000_000
WIDTH, GAP, TITLE_HEIGHT = 1600, 28, 32
HALF, FULL = ((WIDTH - 3 * GAP) // 2, 560), (WIDTH - 2 * GAP, 400)  # the room for a panel
LONG = 1.3  # a map gets panels of the full width if they show it so much larger
MUTED = (140, 149, 163)
LEGEND_ROW, LEGEND_COLUMN, MAX_CLASSES, MIN_SHARE = 36, 250, 24, 0.002
UNDER_FLOOR_M = 0.25  # so far down, things still belong to a storey

Colour = tuple[int, ...]


class Panel(NamedTuple):
    title: str
    image: Image.Image


def preview_of(
    stored: StoredMap, settings: GridSettings | None = None, route: Route | None = None
) -> np.ndarray:
    """Returns the picture of a map that has voxels, with its grids if it can have any."""
    settings = settings or GridSettings()
    try:
        stored.barred_objects(settings)
    except InputError:  # the keep-out mask is not drawn, so a wrong name need not cost the picture
        settings = settings.model_copy(update={"keepout_classes": ""})
    grids: list[Grid] = []
    with stored.snapshot():
        with suppress(NoGridError):
            grids = stored.floor_plans(settings)
        poses, up = stored.camera_poses(), stored.up().direction
        voxels, cube_m = stored.overview(MAX_VOXELS)
        things, rooms = stored.objects(settings=settings), stored.rooms(settings) if grids else []
    return draw_preview(voxels, cube_m, stored.classes, poses, up, grids, things, rooms, route)


def draw_preview(
    voxels: Voxels,
    voxel_m: float,
    classes: ClassTable,
    camera_poses: Sequence[Pose],
    up: np.ndarray,
    grids: Sequence[Grid] = (),
    things: Sequence[MapObject] = (),
    rooms: Sequence[Room] = (),
    route: Route | None = None,
) -> np.ndarray:
    """Returns each storey in colour, by label, by object and as a plan, and a legend.

    `grids` has the occupancy grid of each storey, if any.
    """
    R_level_map = np.eye(3) if grids else levelling_pose(up)[:3, :3]
    cameras = R_level_map @ np.reshape(camera_poses, (-1, 4, 4))[:, :3]
    path, ahead = cameras[:, :, 3], cameras[:1, :, 2].sum(axis=0)
    surfels = Surfels.of(voxels, voxel_m, R_level_map)
    walls = along_the_walls(sample := surfels.sample())
    half, full = (plan_view(surfels, path, walls, voxel_m, room) for room in (HALF, FULL))
    room, plan = (FULL, full) if full.pixels_per_m > LONG * half.pixels_per_m else (HALF, half)
    rotation = best_rotation(sample, walls, ahead, voxel_m, room)
    plan, steps = plan.upright_as(rotation), steps_along(path)
    large = [thing for thing in things if is_prominent(thing)]
    house = DollsHouse(classes, voxel_m, walls, rotation, room, large)
    limits_m = [grid.origin[2] - UNDER_FLOOR_M for grid in grids[1:]]
    of_surfels, of_steps = (np.searchsorted(limits_m, p[:, 2]) for p in (surfels.points, path))
    views, objects, plans = list[Panel](), list[Panel](), list[Panel]()
    for index, grid in reversed(list(enumerate(grids or [None]))):
        name = f", floor at z = {grid.origin[2]:z.1f} m" if grid and len(grids) > 1 else ""
        storey = surfels.where(of_surfels == index)
        if len(storey.points):
            floor_m = grid.origin[2] if grid else float(np.percentile(storey.points[:, 2], 2))
            colour, labels, instances = house.draw(storey, floor_m)
            views += [Panel(f"Colour{name}", colour), Panel(f"Labels{name}", labels)]
            if storey.objects.any():
                objects.append(Panel(f"Objects{name}", instances))
        here = [t for t in large if np.searchsorted(limits_m, t.box.centre[2]) == index]
        named = [each for each in rooms if each.storey == index]
        way = route if route and np.searchsorted(limits_m, route.waypoints[0, 2]) == index else None
        image = draw_plan(storey, grid, steps[of_steps == index], plan, voxel_m, here, named, way)
        title = "Rooms, occupancy grid and route" if way else "Rooms and occupancy grid"
        plans.append(Panel(f"{title}{name}" if grid else "Plan", image))
    is_beside = room == HALF and len(objects + plans) % 2
    width, has_goals = (HALF if is_beside else FULL)[0], any(thing.goal for thing in large)
    legend = _legend(voxels.labels, classes, bool(grids), has_goals, bool(route), width)
    return np.asarray(_page([*views, *objects, *plans, Panel("", legend)]))


def _legend(
    labels: np.ndarray,
    classes: ClassTable,
    has_grid: bool,
    has_goals: bool,
    has_route: bool,
    width: int,
) -> Image.Image:
    shares = np.bincount(labels) / len(labels)
    ids = [id for id in np.argsort(-shares)[:MAX_CLASSES] if shares[id] >= MIN_SHARE]
    cells = [
        ("free (tinted by room)", CELL_COLOURS[FREE]),
        ("occupied", CELL_COLOURS[OCCUPIED]),
        ("unknown", BACKGROUND),
    ]
    groups: dict[str, list[tuple[str, Colour | None]]] = {
        "Labels": [(classes.names[id], tuple(classes.palette[id])) for id in ids],
        "Plan": [
            *cells * has_grid,
            ("camera's path", PATH),
            *[("robot's route", ROUTE)] * has_route,
            *[("object's goal", None)] * has_goals,
        ],
    }
    columns, top = width // LEGEND_COLUMN, 0
    image = Image.new("RGB", (width, HALF[1]), BACKGROUND)
    draw = ImageDraw.Draw(image)
    for title, entries in groups.items():
        draw.text((0, top), title, MUTED, font())
        rows = -(-len(entries) // columns)
        for index, (name, colour) in enumerate(entries):
            x, y = index // rows * LEGEND_COLUMN, top + (index % rows + 1) * LEGEND_ROW + 4
            if colour:
                outline = MUTED if colour == BACKGROUND else None
                draw.rounded_rectangle((x, y, x + 22, y + 22), 5, colour, outline)
            else:
                draw.polygon(np.add(DART, (x + 10, y + 11)).ravel().tolist(), TEXT)
            draw.text((x + 32, y + 11), shortened(name, LEGEND_COLUMN - 48), TEXT, font(), "lm")
        top += (rows + 1) * LEGEND_ROW + GAP
    return image.crop((0, 0, width, top - GAP))


def _page(panels: list[Panel]) -> Image.Image:
    """Sets the panels in rows, from left to right."""
    corners, x, y, bottom = [], GAP, GAP, 0
    for title, image in panels:
        if x + image.width > WIDTH:
            x, y = GAP, bottom + GAP
        corners.append((x, y))
        x, bottom = (
            x + image.width + GAP,
            max(bottom, y + bool(title) * TITLE_HEIGHT + image.height),
        )
    page = Image.new("RGB", (WIDTH, bottom + GAP), BACKGROUND)
    for (title, image), (x, y) in zip(panels, corners, strict=True):
        ImageDraw.Draw(page).text((x, y), title, MUTED, font())
        page.paste(image, (x, y + bool(title) * TITLE_HEIGHT))
    return page
