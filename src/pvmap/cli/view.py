"""The `pvmap view` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pvmap.cli import options


def run(
    map: options.Map,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Write a Rerun file in place of opening a window")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Look at a map in Rerun."""
    from pvmap.common.files import check_folder
    from pvmap.export.viewer import Viewer
    from pvmap.mapping.stored_map import StoredMap

    StoredMap(map).close()  # refuses before a window opens
    if save:
        check_folder(save.parent, overwrite, (save.name,))
        save.parent.mkdir(parents=True, exist_ok=True)
    Viewer(save).show(map)
