"""The `pvmap live` command."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from pvmap.cli import options
from pvmap.errors import InputError
from pvmap.mapping.store.folder_layout import dated_folder
from pvmap.settings import Settings


@options.takes_settings(*options.MAPPING, "keepout_classes", "taught_from", "words_model", "config")
def run(
    input: options.Input,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Folder for the results", show_default="a dated one"),
    ] = None,
    rate: Annotated[
        float, Option(min=0.001, max=100, help="Speed, as a multiple of the recording's")
    ] = 1.0,
    hold: Annotated[
        bool, Option("--hold", help="Keep the map published after the end, until Ctrl-C")
    ] = False,
    subnet: Annotated[bool, Option("--subnet", help="Let other machines see the topics")] = False,
    namespace: Annotated[str, Option(help="The robot's; topics lie in NAMESPACE/pvmap")] = "",
    *,
    settings: Settings,
    overwrite: options.Overwrite = False,
    resume: options.Resume = False,
    localise_only: Annotated[
        bool,
        Option(
            "--localise-only", help="Find the camera in the map in --out, and leave that as it is"
        ),
    ] = False,
    view: options.View = False,
) -> None:
    """Play a recording through the ROS 2 nodes, over DDS."""
    if not find_spec("rclpy"):
        raise InputError(
            "ROS 2 is missing. Source a distribution, or run: pip install 'pvmap[ros]'"
        )
    if not re.fullmatch(r"/?([A-Za-z]\w*(/[A-Za-z]\w*)*)?", namespace, re.ASCII):
        raise InputError(f"'{namespace}' is no ROS namespace. Use letters, digits, _ and /.")
    # Set outright: a sourced ROS exports SUBNET, which would offer the pictures to all nearby.
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET" if subnet else "LOCALHOST"
    from pvmap.cli.replay import Replay
    from pvmap.cli.runs import folder_for
    from pvmap.recordings.opening import open_recording

    recording = open_recording(input, settings.input, settings.slam)
    replay = Replay(recording, str(input), settings, rate, hold, namespace)
    out, resume = out or dated_folder(), resume or localise_only
    folder = folder_for(recording, str(input), out, overwrite, resume)
    (replay.localise if localise_only else replay.map)(folder, view)
