from pathlib import Path
from typing import Annotated

from typer import Option

from pvmap.cli import options
from pvmap.signals import stop_on_signals


def run(
    input: options.Input,
    out: options.Out,
    map: Annotated[
        Path | None,
        Option("--map", metavar="MAP", help="Find the camera in this map, which stays as it is"),
    ] = None,
    mount: options.Mount = None,
    wheel_odometry: options.WheelOdometry = None,
    mask: options.Mask = None,
    camera: options.Camera = None,
    depth_scale: options.DepthScale = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Track the camera through a recording, without labelling or mapping."""
    from pvmap.cli.runs import conclude, play
    from pvmap.outputs import check_folder
    from pvmap.pipeline import Tracking
    from pvmap.recordings.tum import TumFolder

    settings = options.settings_from(
        config, poses="slam", mount=mount, wheel_odometry=wheel_odometry, mask=mask,
        camera=camera, depth_scale=depth_scale,
    )  # fmt: skip
    recording = TumFolder(input, settings.input)
    check_folder(out, overwrite)
    tracking = Tracking(settings, map)
    with stop_on_signals() as stop:
        figures = play(recording, tracking.process, tracking.meter, stop, "Tracking")
        conclude(out, str(input), settings, figures, tracking.finish())
