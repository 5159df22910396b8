"""The `pvmap query` command."""

import json
import math
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pvmap.cli import options
from pvmap.cli.terminal import print_classes, print_table, stdout
from pvmap.errors import InputError

if TYPE_CHECKING:
    from pvmap.mapping.stored_map import StoredMap

Point = tuple[float, float, float]
Box = tuple[float, float, float, float, float, float]
SHOWN_CLASSES = 5
OCCUPANCY = {
    "free": "That point is free.",
    "occupied": "That point is occupied.",
    "unknown": "That point is unknown: the camera has not seen it.",
}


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
    at: Annotated[Point | None, Option(metavar="X Y Z", help="What is at this point")] = None,
    box: Annotated[
        Box | None, Option(metavar="X Y Z X Y Z", help="What is between these two corners")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Ask a map what is where. Without a question, list its objects."""
    from pvmap.mapping.stored_map import StoredMap

    if bool(nearest) + bool(at) + bool(box or name) > 1 or (start and not nearest):
        raise InputError("Ask one thing: --nearest (with --from), --at, or --box and --class.")
    with StoredMap(map) as stored, stored.snapshot():
        if nearest:
            answer = _nearest(stored, nearest, start)
        elif at:
            voxel = stored.at(at)
            answer = {"voxel": voxel and asdict(voxel), "occupancy": stored.occupancy(at)}
        else:
            answer = _listed(stored, name, box)
    if as_json:
        stdout.print(json.dumps(answer, indent=2))
    else:
        _print(answer)


def _nearest(stored: "StoredMap", name: str, start: Point | None) -> dict[str, Any]:
    if start and not all(map(math.isfinite, start)):
        raise InputError("--from needs three numbers, in metres.")
    poses = stored.camera_poses()
    point = list(start or (poses[-1][:3, 3].round(3).tolist() if poses else (0, 0, 0)))
    if (thing := stored.nearest(name, point)) is None:
        return {"objects": []}
    distance_m = round(thing.distance_to(point), 3)
    return {"objects": [thing.model_dump()], "from": point, "distance_m": distance_m}


def _listed(stored: "StoredMap", name: str, box: Box | None) -> dict[str, Any]:
    corners = (box[:3], box[3:]) if box else None
    answer: dict[str, Any] = {"objects": [t.model_dump() for t in stored.objects(name, corners)]}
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
        print_table(("class", "id", "centre", "size", "confidence"), map(_row, things))
    elif "objects" in answer:
        stdout.print("No such object.")
    if "distance_m" in answer:
        stdout.print(f"{answer['distance_m']:.2f} m from {_metres(answer['from'])}")
    print_classes(answer.get("classes", {}))


def _row(thing: dict[str, Any]) -> tuple[str, ...]:
    centre, size = _metres(thing["centre"]), _metres(thing["size"])
    return thing["name"], str(thing["id"]), centre, size, f"{thing['confidence']:.2f}"


def _metres(point: Point) -> str:
    return " ".join(f"{value:.2f}" for value in point)
