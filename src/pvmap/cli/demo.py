"""The `pvmap demo` command."""

from pathlib import Path

from pvmap.cli import options
from pvmap.cli.terminal import stdout
from pvmap.settings import Settings

OWN_FOLDER = Path("pvmap_demo")  # only the demo writes here, so it may do so again


@options.takes_settings("model", "trunk", "device")
def run(
    out: options.Out = OWN_FOLDER,
    *,
    settings: Settings,
    overwrite: options.Overwrite = False,
    view: options.View = False,
) -> None:
    """Map the built-in, synthetic room with the real tracker and network."""
    from pvmap.cli.runs import map_recording
    from pvmap.common.files import check_folder
    from pvmap.mapping.store.folder_layout import RESULTS
    from pvmap.simulation.demo_room import DemoRoom

    overwrite = overwrite or out == OWN_FOLDER
    check_folder(out, overwrite, RESULTS)
    stdout.print("The room is synthetic. The tracker and the network see only its rendered frames.")
    map_recording(DemoRoom(), "synthetic demo room", settings, out, overwrite, view=view)
