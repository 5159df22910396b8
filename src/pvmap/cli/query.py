"""The `pvmap query` command."""

import json
from collections import Counter
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pvmap.cli import options
from pvmap.cli.answers import print_answer
from pvmap.cli.preparing import preparer_of
from pvmap.cli.terminal import printable, stderr, stdout
from pvmap.common.files import check_folder, replacing
from pvmap.errors import InputError
from pvmap.settings import GridSettings, Settings

if TYPE_CHECKING:
    from pvmap.mapping.layers.objects.records import MapObject
    from pvmap.mapping.stored_map import StoredMap
    from pvmap.pipeline.asking import Answer, Question

Point = tuple[float, float, float]
Box = tuple[float, float, float, float, float, float]


class Measure(StrEnum):
    LINE, PATH = "line", "path"


@options.takes_settings("robot_radius_m", "keepout_classes", *options.WORDS, "config")
def run(
    map: options.Map,
    text: Annotated[
        str | None, Option(metavar="WORDS", help="The objects that fit any words, the best first")
    ] = None,
    name: Annotated[
        str, Option("--class", metavar="CLASS", help="List the objects of this class")
    ] = "",
    nearest: Annotated[
        str, Option(metavar="THING", help="The nearest one, by class or words")
    ] = "",
    start: Annotated[
        Point | None,
        Option("--from", metavar="X Y Z", help="Nearest to here", show_default="the last keyframe"),
    ] = None,
    by: Annotated[
        Measure | None,
        Option(help="Measure straight to the box, or by driving to the goal", show_default="line"),
    ] = None,
    route: Annotated[
        Path | None,
        Option(metavar="FILE", help="Measure by path, and write a preview that shows the route"),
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
    thumbnails: Annotated[
        Path | None, Option(metavar="DIR", help="Write a picture of each object that is found")
    ] = None,
    rooms: Annotated[bool, Option("--rooms", help="List the rooms")] = False,
    room: Annotated[str, Option(metavar="NAME", help="Only objects in this room")] = "",
    on: Annotated[str, Option(metavar="THING", help="Only objects that stand on this")] = "",
    near: Annotated[str, Option(metavar="THING", help="Only objects next to this")] = "",
    *,
    settings: Settings,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Ask a map what is where. Without a question, list its objects."""
    from pvmap.mapping.stored_map import StoredMap
    from pvmap.pipeline.asking import Asker, Question

    questions = bool(nearest), bool(at), bool(box or name), id is not None, text is not None, rooms
    if sum(questions) > 1:
        raise InputError(
            "Ask one thing: --nearest, --text, --rooms, --at, --id, or --box and --class."
        )
    if (start or by or route) and not nearest:
        raise InputError(
            "--from, --by and --route need --nearest, which takes a class or any words."
        )
    if (room or on or near or thumbnails) and (at or rooms or id is not None):
        raise InputError("--room, --on, --near and --thumbnails are for searches for objects.")
    if (points or thumbnail) and id is None:
        raise InputError("--points and --thumbnail are of one object. Name it with --id.")
    if route and by is Measure.LINE:
        raise InputError("--route measures by path. Leave out --by line.")
    _check_file(points, (".ply",), overwrite)
    for picture in thumbnail, route:
        _check_file(picture, (".png", ".jpg", ".jpeg"), overwrite)
    corners = (box[:3], box[3:]) if box else None
    measure: Any = (Measure.PATH if route else by or Measure.LINE).value if nearest else None
    question = Question(text, name or nearest, id, room, on, near, corners, measure, start, rooms)
    with StoredMap(map) as stored:
        asker = Asker(preparer_of(stored, settings), settings.grid)
        question = asker.prepared(question)
        answer: dict[str, Any]
        with stored.snapshot():
            if at:
                voxel = stored.at(at)
                answer = {"voxel": voxel and asdict(voxel), "occupancy": stored.occupancy(at)}
            else:
                answer = _record(found := asker.answer(question), question, text)
            if answer.get("by") == "path" and (route or as_json):
                answer["route"] = _waypoints(stored, found, settings.grid, route)
            if id is not None:
                _write(stored, found.things[0], points, thumbnail)
            if corners:
                voxels = Counter(stored.voxels(corners).labels.tolist())
                answer["classes"] = {stored.classes.names[id]: n for id, n in voxels.most_common()}
            if thumbnails:
                _add_thumbnails(stored, answer["objects"], thumbnails, overwrite)
    if as_json:
        stdout.print(json.dumps(answer, indent=2))
    else:
        print_answer(answer)
    if route and "route" not in answer:
        raise InputError(f"There is no route, so {route} was not written.")


def _record(found: "Answer", question: "Question", text: str | None) -> dict[str, Any]:
    """Returns an answer as its JSON has it."""
    things = found.things[:1] if question.by else found.things
    record: dict[str, Any] = {"objects": [thing.model_dump() for thing in things]}
    if text is not None:
        scored = [each | {"score": found.scores[each["id"]]} for each in record["objects"]]
        record = {"objects": scored, "text": text}
    if question.wants_rooms:
        rooms = {"rooms": [each.model_dump() for each in found.rooms]}
        return rooms if text is None else record | rooms
    if question.by and things:
        distance_m = found.distances_m[things[0].id]
        return record | {"from": found.start, "by": question.by, "distance_m": distance_m}
    return record | ({"unreachable": found.unreachable} if found.unreachable else {})


def _waypoints(
    stored: "StoredMap", found: "Answer", grid: GridSettings, picture: Path | None
) -> list[list[float]]:
    """Returns the route to the nearest object, and draws it if a file is given."""
    route = stored.route(found.things[0], found.start, grid)
    assert route  # as its length has been measured
    if picture:
        from pvmap.export.preview import preview_of
        from pvmap.io.images import write_image

        write_image(picture, preview_of(stored, grid, route))
        stderr.print(printable(f"Wrote {picture}"))
    return route.waypoints.round(3).tolist()


def _add_thumbnails(
    stored: "StoredMap", records: list[dict[str, Any]], folder: Path, overwrite: bool
) -> None:
    from pvmap.mapping.layers.objects.records import MapObject

    check_folder(folder, overwrite, names := [f"{record['id']}.png" for record in records])
    for record, name in zip(records, names, strict=True):
        _write(stored, MapObject(**record), None, folder / name)
        record["thumbnail"] = str(folder / name)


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
