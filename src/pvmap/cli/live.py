import os
import re
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pvmap.cli import options
from pvmap.cli.terminal import progress_bars, stderr
from pvmap.errors import InputError
from pvmap.signals import stop_on_signals

if TYPE_CHECKING:
    from pvmap.ros.ring import Ring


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
    poses: options.Poses = None,
    pose_frame: options.PoseFrame = None,
    model: options.Model = None,
    voxel_size_m: options.VoxelSize = None,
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
    trunk: options.Trunk = None,
    device: options.Device = None,
    config: options.Config = None,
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
        raise InputError("ROS 2 is missing. Source a distribution, or run: pip install '.[ros]'")
    if not re.fullmatch(r"/?([A-Za-z]\w*(/[A-Za-z]\w*)*)?", namespace, re.ASCII):
        raise InputError(f"'{namespace}' is no ROS namespace. Use letters, digits, _ and /.")
    # Set outright: a sourced ROS exports SUBNET, which would offer the pictures to all nearby.
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET" if subnet else "LOCALHOST"
    from pvmap.cli.runs import conclude, viewing
    from pvmap.mapping.opening import check_kind
    from pvmap.mapping.semantic_map import header_for
    from pvmap.mapping.stored_map import StoredMap
    from pvmap.networks.model_file import read_model
    from pvmap.outputs import DATABASE, check_map_folder, dated_folder
    from pvmap.recordings.opening import open_recording
    from pvmap.ros.ring import running_ring

    settings = options.settings_among(locals())
    recording = open_recording(input, settings.input, settings.slam)
    classes = read_model(settings.segmenter.model).card.classes
    out = out or dated_folder()
    check_map_folder(out, overwrite, resume or localise_only)
    known_map = (resume or localise_only) and (out / DATABASE).exists()
    if localise_only and not known_map:
        raise InputError("--localise-only needs a map: give its folder with --out.")
    pieces_before, results = 0, out / dated_folder() if localise_only else out
    if known_map and not localise_only:
        check_kind(out / DATABASE, header_for(classes, settings.map))
        with StoredMap(out) as stored:
            pieces_before = stored.last_piece()
    file = {
        "out": str(out.resolve()),
        "overwrite": overwrite,
        "resume": resume,
        "localise_only": localise_only,
    }
    parameters = {
        "player": dict(settings.input) | dict(settings.slam) | {"input": str(input), "rate": rate},
        "keyframe_selector": dict(settings.keyframes) | dict(settings.sensor),
        "segmenter": dict(settings.segmenter),
        "mapper": dict(settings.map) | dict(settings.grid) | file,
    }
    if settings.slam.poses == "slam":
        parameters["slam"] = dict(settings.slam) | dict(settings.sensor) | file
    with viewing(out, view), stop_on_signals() as stop:
        with running_ring(parameters, namespace) as ring:
            _follow(ring, len(recording), stop)
            interrupted = stop.is_set()
            if hold and ring.finished:
                stderr.print("The recording is over and the map stays published. Ctrl-C saves it.")
                while not (stop.is_set() or ring.failure):
                    ring.watch()
        figures = {
            "interrupted": interrupted,
            "failure": ring.failure,
            "notes": recording.notes,
            **ring.figures(),
        }
        conclude(
            results,
            str(input),
            settings,
            figures,
            ring.trajectories,
            not localise_only,
            known_map,
            pieces_before,
        )


def _follow(ring: "Ring", frames: int, stop: Event) -> None:
    with progress_bars() as bars:
        bar = bars.add_task("Starting", total=frames)
        while not (ring.finished or ring.failure or stop.is_set()):
            ring.watch()
            state = f"Waiting for {', '.join(ring.waiting_for)}" if ring.waiting_for else "Playing"
            bars.update(bar, description=state, completed=ring.board["player"].count("frames"))
