"""The options that several commands share, and how they become settings."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pvmap.common.text_files import read_yaml, validated
from pvmap.settings import Settings

Command = Callable[..., None]

Input = Annotated[
    Path, Argument(metavar="INPUT", help="A recording: a ROS bag, or a folder of images")
]
DatasetFolder = Annotated[Path, Argument(metavar="DATASET", help="A folder of RGB-D frames")]
Split = Annotated[str, Option(help="Use the frames listed in SPLIT.txt, or 'all'")]
Out = Annotated[Path, Option(metavar="DIR", help="Folder for the results")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace results that are already there")]
Resume = Annotated[bool, Option("--resume", help="Add to the map in --out, if there is one")]
View = Annotated[bool, Option("--view", help="Watch the map grow, in Rerun")]
Map = Annotated[Path, Argument(metavar="MAP", help="A map.db, or the folder that holds one")]
CloudModel = Annotated[str, Option("--model", metavar="NAME|FILE", help="A spherical network")]
Json = Annotated[bool, Option("--json", help="Answer in JSON")]
Config = Annotated[Path | None, Option(metavar="FILE", help="YAML file of settings")]

# The settings that have an option, each with its flag and its metavar.
FLAGS = {
    "camera": ("--camera", "FILE"),
    "depth_scale": ("--depth-scale", "UNITS"),
    "depth_camera": ("--depth-camera", "FILE"),
    "extrinsic": ("--extrinsic", "POSE"),
    "colour_topic": ("--colour-topic", "TOPIC"),
    "depth_topic": ("--depth-topic", "TOPIC"),
    "start_s": ("--start", "SECONDS"),
    "end_s": ("--end", "SECONDS"),
    "stride": ("--stride", "N"),
    "poses": ("--poses", "slam|tf|TOPIC|FILE"),
    "pose_frame": ("--pose-frame", "FRAME"),
    "mount": ("--mount", "POSE"),
    "wheel_odometry": ("--wheel-odometry", "FILE"),
    "initial_pose": ("--initial-pose", "POSE"),
    "mask": ("--mask", "IMAGE"),
    "model": ("--model", "NAME|FILE"),
    "trunk": ("--trunk", "DIR"),
    "device": ("--device", "DEVICE"),
    "keepout_classes": ("--keepout", "CLASSES"),
    "words_model": ("--words-model", "DIR"),
    "taught_from": ("--taught-from", "MAP"),
    "robot_radius_m": ("--robot-radius", "METRES"),
    "voxel_size_m": ("--voxel-size", "METRES"),
}
SECTION_OF = {
    name: (section, field)
    for section, settings in Settings()
    for name, field in type(settings).model_fields.items()
}

# Groups of names for `takes_settings`, in the order in which --help lists them.
RIG = ("colour_topic", "depth_topic", "camera", "depth_camera", "extrinsic", "depth_scale")
READING = (*RIG, "start_s", "end_s", "stride")
WORDS = ("words_model", "trunk")
ROBOT = ("mount", "wheel_odometry", "mask", "initial_pose")
MAPPING = ("poses", "pose_frame", "model", "voxel_size_m", *ROBOT, *READING, "trunk", "device")


def _option_for(setting: str) -> Any:
    """Declares a setting's option, with the setting's own description and default as its help."""
    (flag, metavar), (section, field) = FLAGS[setting], SECTION_OF[setting]
    default = str(field.default) if field.default else False
    panel = "Reading the input" if section == "input" else None
    return Option(
        flag, metavar=metavar, help=field.description, show_default=default, rich_help_panel=panel
    )


def _parameter_for(name: str) -> Parameter:
    annotation: Any = Config
    if name != "config":
        annotation = Annotated[type(SECTION_OF[name][1].default) | None, _option_for(name)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


# `export` lists these options among its own, apart from its other settings.
Keepout = Annotated[str | None, _option_for("keepout_classes")]
RobotRadius = Annotated[float | None, _option_for("robot_radius_m")]


def takes_settings(*names: str) -> Callable[[Command], Command]:
    """Gives a command an option for each named setting, and calls it with them as `settings`.

    The options take the place of that parameter in --help. The name "config" adds --config, whose
    file the other options override. An unknown name is a KeyError as the command is defined.
    """
    added = [_parameter_for(name) for name in names]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in names}
            config = given.pop("config", None)
            settings = read_yaml(config, Settings) if config else Settings()
            command(settings=overridden(settings, **given), **arguments)

        own = signature(command).parameters
        parameters = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in own.values()]
        place = list(own).index("settings")
        parameters[place : place + 1] = added
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return run

    return decorate


def overridden(settings: Settings, **options: str | float | None) -> Settings:
    """Returns a validated copy of the settings, with the options that are not None put in."""
    values = settings.model_dump()
    for name, value in options.items():
        section, _ = SECTION_OF[name]
        if value is not None:
            values[section][name] = value
    return validated(Settings, values, source="Options")
