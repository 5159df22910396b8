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
    colour_topic: options.ColourTopic = None,
    depth_topic: options.DepthTopic = None,
    camera: options.Camera = None,
    depth_camera: options.DepthCamera = None,
    extrinsic: options.Extrinsic = None,
    depth_scale: options.DepthScale = None,
    start_s: options.Start = None,
    end_s: options.End = None,
    stride: options.Stride = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Track the camera through a recording, without labelling or mapping."""
    from pvmap.cli.runs import conclude, figures_of, play
    from pvmap.outputs import check_folder
    from pvmap.recordings.opening import open_recording
    from pvmap.tracking import Tracking

    settings = options.settings_among(locals() | {"poses": "slam"})
    recording = open_recording(input, settings.input, settings.slam)
    check_folder(out, overwrite)
    tracking = Tracking(settings, map)
    with stop_on_signals() as stop:
        interrupted = play(recording, tracking.process, stop, "Tracking")
        trajectories = tracking.finish()
        figures = figures_of(recording, tracking.meter, interrupted)
        conclude(out, str(input), settings, figures, trajectories)
