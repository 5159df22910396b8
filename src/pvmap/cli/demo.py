"""The `pvmap demo` command."""

import shlex
from pathlib import Path

from pvmap.cli import options
from pvmap.cli.terminal import printable, stdout
from pvmap.errors import InputError
from pvmap.settings import Settings

OWN_FOLDER = Path("pvmap_demo")  # only the demo writes here, so it may do so again
THING = "door"


@options.takes_settings("model", "trunk", "device")
def run(
    out: options.Out = OWN_FOLDER,
    *,
    settings: Settings,
    overwrite: options.Overwrite = False,
    view: options.View = False,
) -> None:
    """Map the built-in, synthetic room with the real tracker and network, and find a route."""
    from pvmap.cli.runs import map_recording
    from pvmap.common.files import check_folder
    from pvmap.mapping.store.folder_layout import RESULTS
    from pvmap.simulation.demo_room import demo_recording

    overwrite = overwrite or out == OWN_FOLDER
    check_folder(out, overwrite, RESULTS)
    stdout.print("The room is synthetic. The tracker and the network see only its rendered frames.")
    map_recording(demo_recording(), "synthetic demo room", settings, out, overwrite, view=view)
    try:
        stdout.print(printable(f"\n{show_route(out, THING, settings)}"))
    except InputError as error:  # the map is whole all the same
        stdout.print(printable(f"\nThere is no route to the {THING}. {error}"))
    folder = printable(shlex.quote(str(out)))
    stdout.print(
        "\nTry next (in a checkout, after `source .venv/bin/activate`):",
        f"pvmap query {folder}",
        f"pvmap query {folder} --rooms",
        f"pvmap query {folder} --nearest bed --route to_bed.png",
        f"pvmap view {folder}",
        sep="\n  ",
    )


def show_route(out: Path, name: str, settings: Settings) -> str:
    """Draws on a map's preview the route from the camera's start to a thing, and describes it."""
    from pvmap.export.preview import preview_of
    from pvmap.io.images import write_image
    from pvmap.mapping.store.folder_layout import PREVIEW
    from pvmap.mapping.stored_map import StoredMap

    with StoredMap(out) as stored:
        things, start = stored.objects(settings=settings.grid), stored.camera_poses()[0][:3, 3]
        # By class alone, as other words would download a model.
        if not (wanted := stored.lexicon.of_class(things, name)):
            raise InputError("The map has no such object.")
        if not (ranked := stored.nearest_first(wanted, start, "path", settings.grid)):
            raise InputError("The map has one, but no drivable path leads there.")
        length_m, thing = ranked[0]
        route = stored.route(thing, start, settings.grid)
        write_image(out / PREVIEW, preview_of(stored, settings.grid, route))
        rooms = ", ".join(room.name for room in stored.rooms(settings.grid)) or "none"
    return (
        f"Objects: {len(things)}. Rooms: {rooms}.\n"
        f"From where the camera started, a robot drives {length_m:.1f} m to the {name}. "
        f"See the route in {out / PREVIEW}."
    )
