from pathlib import Path

from pvmap.cli import options
from pvmap.cli.terminal import stdout

OWN_FOLDER = Path("pvmap_demo")  # only the demo writes here, so it may do so again


def run(
    out: options.Out = OWN_FOLDER,
    model: options.Model = None,
    trunk: options.Trunk = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    view: options.View = False,
) -> None:
    """Map the built-in, synthetic room with the real tracker and network."""
    from pvmap.cli.runs import map_recording
    from pvmap.common.files import check_folder
    from pvmap.mapping.store.folder_layout import RESULTS
    from pvmap.simulation.demo_room import DemoRoom

    settings = options.settings_from(model=model, trunk=trunk, device=device)
    check_folder(out, overwrite or out == OWN_FOLDER, RESULTS)
    stdout.print("The room is synthetic. The tracker and the network see only its rendered frames.")
    map_recording(
        DemoRoom(), "synthetic demo room", settings, out, overwrite or out == OWN_FOLDER, view=view
    )
