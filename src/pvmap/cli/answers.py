"""Prints answers about a map for people, from the same records as their JSON."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pvmap.cli.terminal import print_classes, print_table, printable, stdout

SHOWN_CLASSES = 5
OCCUPANCY = {
    "free": "That point is free.",
    "occupied": "That point is occupied.",
    "unknown": "That point is unknown: the camera has not seen it.",
}


def print_answer(answer: dict[str, Any]) -> None:
    if "occupancy" in answer:
        stdout.print(OCCUPANCY[answer["occupancy"]])
    if voxel := answer.get("voxel"):
        stdout.print(f"{voxel['name']} at {_metres(voxel['centre'])}")
        top_k = list(voxel["probabilities"].items())[:SHOWN_CLASSES]
        print_table(("class", "probability"), ((name, f"{p:.3f}") for name, p in top_k))
    elif things := answer.get("objects"):
        _print_rows([_object_row(thing) for thing in things])
    elif rooms := answer.get("rooms"):
        _print_rows([_room_row(room) for room in rooms])
    elif "unreachable" in answer:
        stdout.print(
            f"The map has {answer['unreachable']} of those, but no drivable path leads to any. "
            "A smaller --robot-radius may find one."
        )
    elif "text" in answer:
        stdout.print("Nothing in the map fits those words.")
    elif "objects" in answer or "rooms" in answer:
        stdout.print("No such object." if "objects" in answer else "No room has been found.")
    if "distance_m" in answer:
        how = " to drive" * (answer["by"] == "path")
        stdout.print(f"{answer['distance_m']:.2f} m{how} from {_metres(answer['from'])}")
    if (route := answer.get("route")) and math.dist(route[0][:2], answer["from"][:2]) > 0.01:
        stdout.print(f"A robot cannot stand there, so the route starts at {_metres(route[0])}")
    print_classes(answer.get("classes", {}))


def print_history(history: dict[str, Any]) -> None:
    """Prints a map's sessions, and its edits if it has any."""
    for rows in map(_session_row, history["sessions"]), map(_edit_row, history["edits"]):
        if table := list(rows):
            stdout.print()
            _print_rows(table)


def _print_rows(rows: list[dict[str, str]]) -> None:
    """Prints a table without the columns that are empty throughout."""
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    print_table(header, ([printable(row[name]) for name in header] for row in rows), wrap=False)


def _object_row(thing: dict[str, Any]) -> dict[str, str]:
    return {
        "class": thing["name"],
        "id": str(thing["id"]),
        "own name": thing["own_name"],
        "centre": _metres(thing["centre"]),
        "size": _metres(thing["box"]["size"]),
        "confidence": f"{thing['confidence']:.2f}",
        "goal (x y yaw)": _metres(thing["goal"]),
        "room": str(thing["room"] or ""),
        "score": f"{thing['score']:.2f}" if "score" in thing else "",
        "taught": ", ".join(thing["taught"]),
    }


def _room_row(room: dict[str, Any]) -> dict[str, str]:
    return {
        "room": room["name"],
        "id": str(room["id"]),
        "kind": room["kind"] if room["kind"] != room["name"] else "",
        "storey": str(room["storey"]),
        "area": f"{room['area_m2']:.1f} m²",
        "goal (x y yaw)": _metres(room["goal"]),
        "leads to": " ".join(map(str, room["neighbours"])),
    }


def _session_row(session: dict[str, Any]) -> dict[str, str]:
    return {
        "session": str(session["number"]),
        "recording": session["recording"],
        "started": _local_time(session["started"]),
        "keyframes": f"{session['keyframes']:,}",
        "state": "dropped" * session["dropped"],
    }


def _edit_row(edit: dict[str, Any]) -> dict[str, str]:
    return {
        "edit": f"{edit['number']}. {edit['text']}",
        "made": _local_time(edit["made"]),
        "state": edit["state"],
    }


def _local_time(text: str | None) -> str:
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M}" if text else ""


def _metres(point: Sequence[float] | None) -> str:
    return " ".join(f"{value:z.2f}" for value in point) if point else "none"
