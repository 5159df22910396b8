"""The `pvmap edit` command."""

from typing import Annotated

from typer import Option

from pvmap.cli import options
from pvmap.cli.preparing import prepare_names
from pvmap.cli.terminal import printable, stdout
from pvmap.settings import Settings


@options.takes_settings("config")
def run(
    map: options.Map,
    room: Annotated[str, Option(metavar="ID|NAME", help="The room to rename")],
    name: Annotated[str, Option("--name", metavar="NAME", help="Its new name")],
    *,
    settings: Settings,
) -> None:
    """Rename a room of a map, also while the map is being made."""
    from pvmap.mapping.stored_map import StoredMap

    with StoredMap(map) as stored:
        prepare_names(stored, settings)
        before = stored.rename_room(room, name, settings.grid)
    stdout.print(printable(f"Room {before.id} was {before.name}, and is now {name.strip()}."))
