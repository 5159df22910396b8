"""The `pvmap query` command."""

import json
import math
from collections import Counter
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pvmap.cli import options
from pvmap.cli.terminal import print_classes, print_table, printable, stderr, stdout
from pvmap.common.files import check_folder, replacing
from pvmap.errors import InputError
from pvmap.settings import GridSettings, Settings

if TYPE_CHECKING:
    from pvmap.mapping.layers.objects.records import MapObject
    from pvmap.mapping.stored_map import StoredMap

Point = tuple[float, float, float]
Box = tuple[float, float, float, float, float, float]
SHOWN_CLASSES = 5
OCCUPANCY = {
    "free": "That point is free.",
    "occupied": "That point is occupied.",
    "unknown": "That point is unknown: the camera has not seen it.",
}


class Measure(StrEnum):
    LINE, PATH = "line", "path"


@options.takes_settings("robot_radius_m", "keepout_classes", "config")
def run(
    map: options.Map,
    name: Annotated[
        str, Option("--class", metavar="CLASS", help="List the objects of this class")
    ] = "",
    nearest: Annotated[str, Option(metavar="CLASS", help="The nearest object of this class")] = "",
    start: Annotated[
        Point | None,
        Option("--from", metavar="X Y Z", help="Nearest to here", show_default="the last keyframe"),
    ] = None,
    by: Annotated[
        Measure | None,
        Option(help="Measure straight to the box, or by driving to the goal", show_default="line"),
    ] = None,
    at: Annotated[Point | None, Option(metavar="X Y Z", help="What is at this point")] = None,
    box: Annotated[
        Box | None, Option(metavar="X Y Z X Y Z", help="What is between these two corners")
    ] = None,
    id: Annotated[int | None, Option("--id", metavar="ID", help="The object with this id")] = None,
    points: Annotated[
        Path | None, Option(metavar="FILE", help="Write that object's own voxels, as PLY")
    ] = None,
    thumbnail: Annotated[
        Path | None, Option(metavar="FILE", help="Write a picture of it, as PNG or JPEG")
    ] = None,
    *,
    settings: Settings,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Ask a map what is where. Without a question, list its objects."""
    from pvmap.mapping.stored_map import StoredMap

    questions = bool(nearest) + bool(at) + bool(box or name) + (id is not None)
    if questions > 1 or ((start or by) and not nearest):
        raise InputError(
            "Ask one thing: --nearest (with --from and --by), --at, --id, or --box and --class."
        )
    if (points or thumbnail) and id is None:
        raise InputError("--points and --thumbnail are of one object. Name it with --id.")
    _check_file(points, (".ply",), overwrite)
    _check_file(thumbnail, (".png", ".jpg", ".jpeg"), overwrite)
    with StoredMap(map) as stored, stored.snapshot():
        if nearest:
            answer = _nearest(stored, nearest, start, by or Measure.LINE, settings.grid)
        elif id is not None:
            thing = stored.object(id, settings.grid)
            _write(stored, thing, points, thumbnail)
            answer = {"objects": [thing.model_dump()]}
        elif at:
            voxel = stored.at(at)
            answer = {"voxel": voxel and asdict(voxel), "occupancy": stored.occupancy(at)}
        else:
            answer = _listed(stored, name, box, settings.grid)
    if as_json:
        stdout.print(json.dumps(answer, indent=2))
    else:
        _print(answer)


def _check_file(file: Path | None, suffixes: tuple[str, ...], overwrite: bool) -> None:
    if file is None:
        return
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise InputError(f"{file} must be a file whose name ends in {' or '.join(suffixes)}.")
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists. Choose another name, or pass --overwrite.")
    check_folder(file.parent, overwrite)


def _write(
    stored: "StoredMap", thing: "MapObject", points: Path | None, thumbnail: Path | None
) -> None:
    from pvmap.export.point_files import write_ply
    from pvmap.io.images import write_image

    if thumbnail:
        write_image(thumbnail, stored.thumbnail(thing))
    if points:
        voxels = stored.voxels_of(thing)
        with replacing(points) as partial:
            write_ply(partial, [voxels], len(voxels))
    for file in filter(None, (thumbnail, points)):
        stderr.print(printable(f"Wrote {file}"))  # apart from the answer, which may be JSON


def _nearest(
    stored: "StoredMap", name: str, start: Point | None, by: Measure, grid: GridSettings
) -> dict[str, Any]:
    if start and not all(map(math.isfinite, start)):
        raise InputError("--from needs three numbers, in metres.")
    poses = stored.camera_poses()
    point = list(start or (poses[-1][:3, 3].round(3).tolist() if poses else (0, 0, 0)))
    if not (ranked := stored.by_distance(name, point, by.value, grid)):
        unreachable = len(stored.objects(name, settings=grid))
        return {"objects": []} | ({"unreachable": unreachable} if unreachable else {})
    length_m, thing = ranked[0]
    measured = {"from": point, "by": by.value, "distance_m": round(length_m, 3)}
    return {"objects": [thing.model_dump()], **measured}


def _listed(stored: "StoredMap", name: str, box: Box | None, grid: GridSettings) -> dict[str, Any]:
    corners = (box[:3], box[3:]) if box else None
    things = stored.objects(name, corners, grid)
    answer: dict[str, Any] = {"objects": [thing.model_dump() for thing in things]}
    if corners:
        voxels = Counter(stored.voxels(corners).labels.tolist())
        answer["classes"] = {stored.classes.names[id]: n for id, n in voxels.most_common()}
    return answer


def _print(answer: dict[str, Any]) -> None:
    if "occupancy" in answer:
        stdout.print(OCCUPANCY[answer["occupancy"]])
    if voxel := answer.get("voxel"):
        stdout.print(f"{voxel['name']} at {_metres(voxel['centre'])}")
        top_k = list(voxel["probabilities"].items())[:SHOWN_CLASSES]
        print_table(("class", "probability"), ((name, f"{p:.3f}") for name, p in top_k))
    elif things := answer.get("objects"):
        header = "class", "id", "centre", "size", "confidence", "goal (x y yaw)"
        print_table(header, map(_row, things), wrap=False)
    elif "unreachable" in answer:
        stdout.print(f"No path leads to such an object. The map has {answer['unreachable']}.")
    elif "objects" in answer:
        stdout.print("No such object.")
    if "distance_m" in answer:
        how = " to drive" * (answer["by"] == Measure.PATH)
        stdout.print(f"{answer['distance_m']:.2f} m{how} from {_metres(answer['from'])}")
    print_classes(answer.get("classes", {}))


def _row(thing: dict[str, Any]) -> tuple[str, ...]:
    centre, size = _metres(thing["centre"]), _metres(thing["box"]["size"])
    goal = _metres(thing["goal"]) if thing["goal"] else "none"
    return thing["name"], str(thing["id"]), centre, size, f"{thing['confidence']:.2f}", goal


def _metres(point: Point) -> str:
    return " ".join(f"{value:.2f}" for value in point)
