"""The `pvmap edit` command."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pvmap.cli import options
from pvmap.cli.answers import print_history
from pvmap.cli.preparing import prepare_names
from pvmap.cli.query import Box
from pvmap.cli.terminal import printable, stdout
from pvmap.errors import InputError
from pvmap.settings import Settings

if TYPE_CHECKING:
    from pvmap.pipeline.editing import Outcome

BOX = "X Y Z X Y Z"
UNAPPLIED = {
    "waiting": "the mapper is busy, and has yet to apply it.",
    "no such object": "a new search has not found that object again. See `pvmap query`.",
}


@options.takes_settings("config")
def run(
    map: options.Map,
    words: Annotated[
        list[str] | None,
        Argument(metavar="NUMBERS", help="The box after --erase, or the edit after --undo"),
    ] = None,
    id: Annotated[int | None, Option("--object", metavar="ID", help="The object to edit")] = None,
    room: Annotated[str | None, Option(metavar="ID|NAME", help="The room to edit")] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Its new name")] = None,
    label: Annotated[
        str | None, Option(metavar="CLASS", help="The object's true class, or the room's kind")
    ] = None,
    erase: Annotated[
        bool, Option("--erase", help=f"Erase the object, or the box {BOX} that follows")
    ] = False,
    crop: Annotated[Box | None, Option(metavar=BOX, help="Erase all outside this box")] = None,
    drop_session: Annotated[
        int | None, Option(metavar="N", help="Leave out all that this session saw")
    ] = None,
    undo: Annotated[
        bool, Option("--undo", help="Undo the last edit, or the one whose number follows")
    ] = False,
    listing: Annotated[bool, Option("--list", help="List the sessions and the edits")] = False,
    as_json: options.Json = False,
    *,
    settings: Settings,
) -> None:
    """Rename, relabel or erase things in a map, crop it, drop a session, or undo any of these."""
    from pvmap.mapping.edits import requests
    from pvmap.mapping.stored_map import StoredMap
    from pvmap.pipeline.editing import make_edit, undo_edit

    numbers, is_told = (
        [_number(word) for word in words or ()],
        name is not None or label is not None,
    )
    actions = is_told, erase, crop is not None, drop_session is not None, undo, listing
    subjects = (id is not None) + (room is not None)
    if sum(actions) > 1 or subjects > 1:
        raise InputError(
            "Do one thing at a time: --name and --label of one --object or --room, --erase, "
            "--crop, --drop-session, --undo or --list."
        )
    if is_told != bool(subjects) and not (erase and id is not None):
        raise InputError(
            "--object goes with --name, --label or --erase, and --room with --name or --label."
        )
    if erase and len(numbers) != (6 if id is None else 0):
        raise InputError(f"Erase either a box, with --erase {BOX}, or an --object ID.")
    if not erase and (len(numbers) > undo or not all(each.is_integer() for each in numbers)):
        raise InputError("Only --erase takes a box, and only --undo the number of one edit.")
    if listing or not any(actions):
        return _list(map, as_json)
    with StoredMap(map) as stored:
        prepare_names(stored, settings)
    if undo:
        outcome = undo_edit(map, int(numbers[0]) if numbers else None, settings.grid)
        return _report(map, outcome, "Undid edit", as_json)
    request: requests.Request
    if room is not None:
        request = partial(requests.about_room, room=room, name=name, kind=label, grid=settings.grid)
    elif id is not None and erase:
        request = partial(requests.erase_object, id=id)
    elif id is not None:
        request = partial(requests.about_object, id=id, name=name, label=label)
    elif drop_session is not None:
        request = partial(requests.drop_session, number=drop_session)
    else:
        request = partial(requests.crop if crop else requests.erase_box, box=crop or numbers)
    return _report(map, make_edit(map, request, settings.grid), "Edit", as_json)


def _number(word: str) -> float:
    """A word may be a mistyped option, as those are let through with the negative numbers."""
    try:
        return float(word)
    except ValueError:
        raise InputError(f"{word} is neither an option nor a number. See --help.") from None


def _history(map: Path) -> dict[str, list[dict[str, Any]]]:
    from pvmap.mapping.map_summary import history
    from pvmap.mapping.stored_map import StoredMap

    with StoredMap(map) as stored, stored.snapshot():
        return history(stored.file, stored.object_list())


def _list(map: Path, as_json: bool) -> None:
    found = _history(map)
    if as_json:
        stdout.print(json.dumps(found, indent=2))
    else:
        print_history(found)
        stdout.print("" if found["edits"] else "\nThe map has no edits.\n", end="")


def _report(map: Path, outcome: "Outcome", heading: str, as_json: bool) -> None:
    number, edit, is_applied, is_exported = outcome
    states = {each["number"]: each["state"] for each in _history(map)["edits"]}
    state = states.get(number, "applied") if is_applied else "waiting"
    if as_json:
        stdout.print(json.dumps({"number": number, "text": edit.text, "state": state}, indent=2))
        return
    stdout.print(printable(f"{heading} {number}: {edit.text}."))
    if state != "applied":
        stdout.print(f"That is stored, but {UNAPPLIED[state]}")
    if not is_exported:
        stdout.print(
            "The running mapper will write map.ply and the preview when it saves or stops."
        )
