"""The `pvmap teach` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pvmap.cli import options
from pvmap.cli.preparing import preparer_of
from pvmap.cli.terminal import print_table, printable, stdout
from pvmap.errors import InputError
from pvmap.settings import Settings

if TYPE_CHECKING:
    from pvmap.mapping.stored_map import StoredMap


@options.takes_settings(*options.WORDS, "config")
def run(
    map: options.Map,
    name: Annotated[str, Option("--name", metavar="NAME", help="What to call the thing")] = "",
    ids: Annotated[
        list[int] | None, Option("--id", metavar="ID", help="An object of the map; may be repeated")
    ] = None,
    pictures: Annotated[
        list[Path] | None,
        Option("--picture", metavar="FILE", help="A picture of the thing; may be repeated"),
    ] = None,
    boxes: Annotated[
        list[str] | None,
        Option(
            "--box",
            metavar="LEFT,TOP,RIGHT,BOTTOM",
            help="Where it is in each picture, in pixels",
            show_default="the whole picture",
        ),
    ] = None,
    source: Annotated[
        Path | None,
        Option("--from", metavar="MAP", help="Take over this map's taught names, or only --name"),
    ] = None,
    forget: Annotated[bool, Option("--forget", help="Remove the taught name")] = False,
    *,
    settings: Settings,
) -> None:
    """Name a thing from a few examples. Without options, list the taught names."""
    from pvmap.io.images import read_colour
    from pvmap.mapping.stored_map import StoredMap

    pictures, has_examples = pictures or [], bool(ids or pictures or boxes)
    if has_examples + bool(source) + forget > 1:
        raise InputError("Do one thing: give examples, or --from, or --forget.")
    if (has_examples or forget) and not name:
        raise InputError("Say with --name what the thing is called.")
    if boxes and len(boxes) != len(pictures):
        raise InputError("Give one --box for each --picture, or none at all.")
    with StoredMap(map) as stored:
        if forget:
            stored.lexicon.forget(name)
        elif source:
            with StoredMap(source) as other:
                if not stored.lexicon.take_over(other.lexicon, [name] if name else []):
                    raise InputError(f"{source} has not been taught any name.")
            preparer_of(stored, settings).words.embed_objects()
        elif name:
            images = [read_colour(picture) for picture in pictures]
            corners = [_corners(box) for box in boxes or ()]
            corners = corners or [[0, 0, *image.shape[1::-1]] for image in images]
            preparer_of(stored, settings).words.teach(
                name, ids or (), list(zip(images, corners, strict=True))
            )
        _print_names(stored)


def _corners(box: str) -> list[int]:
    corners = box.replace(",", " ").split()
    if len(corners) != 4 or not all(corner.isdecimal() for corner in corners):
        raise InputError(f"--box {box} must be four whole numbers, such as 120,80,260,200.")
    return [int(corner) for corner in corners]


def _print_names(stored: "StoredMap") -> None:
    rows = [
        (
            printable(name),
            str(len(each.examples)),
            " ".join(str(t.id) for t in stored.objects(name)),
        )
        for name, each in stored.lexicon.taught().items()
    ]
    if rows:
        print_table(("name", "examples", "ids of the objects that fit"), rows)
    else:
        stdout.print("The map has no taught names.")
