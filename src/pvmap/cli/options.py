"""Options that several commands share, and how they become settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pvmap.common.text_files import read_yaml, validated
from pvmap.settings import Settings

SECTION_OF = {
    name: (section, field)
    for section, settings in Settings()
    for name, field in type(settings).model_fields.items()
}


def _option_for(setting: str, flag: str, metavar: str) -> Any:
    section, field = SECTION_OF[setting]
    default = str(field.default) if field.default else False
    panel = "Reading the input" if section == "input" else None
    return Option(
        flag, metavar=metavar, help=field.description, show_default=default, rich_help_panel=panel
    )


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

Camera = Annotated[str | None, _option_for("camera", "--camera", "FILE")]
DepthScale = Annotated[float | None, _option_for("depth_scale", "--depth-scale", "UNITS")]
DepthCamera = Annotated[str | None, _option_for("depth_camera", "--depth-camera", "FILE")]
Extrinsic = Annotated[str | None, _option_for("extrinsic", "--extrinsic", "POSE")]
ColourTopic = Annotated[str | None, _option_for("colour_topic", "--colour-topic", "TOPIC")]
DepthTopic = Annotated[str | None, _option_for("depth_topic", "--depth-topic", "TOPIC")]
Start = Annotated[float | None, _option_for("start_s", "--start", "SECONDS")]
End = Annotated[float | None, _option_for("end_s", "--end", "SECONDS")]
Stride = Annotated[int | None, _option_for("stride", "--stride", "N")]
Poses = Annotated[str | None, _option_for("poses", "--poses", "slam|tf|TOPIC|FILE")]
PoseFrame = Annotated[str | None, _option_for("pose_frame", "--pose-frame", "FRAME")]
Mount = Annotated[str | None, _option_for("mount", "--mount", "POSE")]
WheelOdometry = Annotated[str | None, _option_for("wheel_odometry", "--wheel-odometry", "FILE")]
Mask = Annotated[str | None, _option_for("mask", "--mask", "IMAGE")]
Model = Annotated[str | None, _option_for("model", "--model", "NAME|FILE")]
Trunk = Annotated[str | None, _option_for("trunk", "--trunk", "DIR")]
Device = Annotated[str | None, _option_for("device", "--device", "DEVICE")]
Keepout = Annotated[str | None, _option_for("keepout_classes", "--keepout", "CLASSES")]
VoxelSize = Annotated[float | None, _option_for("voxel_size_m", "--voxel-size", "METRES")]


def settings_among(arguments: Mapping[str, Any]) -> Settings:
    """From a command's arguments, of which those that are named as settings count."""
    given = {name: value for name, value in arguments.items() if name in SECTION_OF}
    return settings_from(arguments.get("config"), **given)


def settings_from(config: Path | None = None, **options: str | float | None) -> Settings:
    """Options that were given override the file, which overrides the defaults."""
    values = (read_yaml(config, Settings) if config else Settings()).model_dump()
    for name, value in options.items():
        if value is not None:
            values[SECTION_OF[name][0]][name] = value
    return validated(Settings, values, source="Options")
