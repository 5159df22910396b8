"""Every setting, declared once for the command line, YAML files and ROS parameters."""

import math
from array import array
from os.path import expanduser
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pvmap.common.text_files import Strict

# Text, as ROS parameters are. No shell expands ~ in a settings file or a launch argument.
PathText = Annotated[str, AfterValidator(lambda text: expanduser(text))]  # noqa: PTH111


def _joined(value: object) -> object:
    if isinstance(value, list | array):
        return ", ".join(map(str, value))
    return "" if value is None else value


# Text with commas, which a YAML file or a ROS parameter may also give as a list, or leave empty.
ListText = Annotated[str, BeforeValidator(_joined)]


def _numbers(text: str) -> list[float]:
    return [float(word) for word in text.replace(",", " ").split()]


def _checked_origin(text: str) -> str:
    """Returns the text unchanged if it is empty or a plausible 'x y z roll pitch yaw'."""
    try:
        *position, roll, pitch, yaw = _numbers(text) or 6 * [0.0]
    except ValueError:
        position = []
    if len(position) != 3 or not all(abs(metres) < 20 for metres in position):
        raise ValueError("must be six numbers, 'x y z roll pitch yaw'; x, y and z in metres")
    if not all(abs(angle) <= 2 * math.pi for angle in (roll, pitch, yaw)):
        raise ValueError("the angles must be in radians")
    return text


def _checked_place(text: str) -> str:
    """Returns the text unchanged if it is empty or a plausible 'x y yaw'."""
    try:
        x, y, yaw = _numbers(text) or 3 * [0.0]
    except ValueError:
        raise ValueError("must be three numbers, 'x y yaw', in metres and radians") from None
    if not (math.isfinite(x + y) and abs(yaw) <= 2 * math.pi):
        raise ValueError("x and y must be in metres, and yaw in radians")
    return text


PlaceText = Annotated[ListText, AfterValidator(_checked_place)]
OriginText = Annotated[ListText, AfterValidator(_checked_origin)]  # as in a URDF


class RigSettings(Strict):
    """The topics, calibration and pairing of an RGB-D camera, recorded or live."""

    colour_topic: str = Field("", description="Topic of the colour images")
    depth_topic: str = Field("", description="Topic of the depth images or organised clouds")
    camera: PathText = Field(
        "", description="Calibration file of the colour camera, in place of the input's own"
    )
    depth_camera: PathText = Field(
        "", description="Calibration file of the depth camera, if depth is not registered"
    )
    extrinsic: OriginText = Field(
        "",
        description="The depth camera in the colour camera's optical frame, in place of TF: "
        "'x y z roll pitch yaw' in metres and radians",
    )
    depth_scale: float = Field(
        0.0, ge=0, le=1e6, description="Depth units per metre; 0 for the format's own"
    )
    max_pair_gap_s: float = Field(
        0.0,
        ge=0,
        le=1,
        description="Colour and depth further apart in time are not paired; 0 to go by their rates",
    )

    @property
    def extrinsic_values(self) -> list[float]:
        return _numbers(self.extrinsic)


class InputSettings(RigSettings):
    """How a recording is read: its camera, and which of its frames are used."""

    start_s: float = Field(0.0, ge=0, le=1e7, description="Seconds to skip, from the first frame")
    end_s: float = Field(
        0.0, ge=0, le=1e7, description="Seconds from the first frame to stop at; 0 for the end"
    )
    stride: int = Field(1, ge=1, le=100_000, description="Use only every so many frames")
    frame_rate_hz: float = Field(
        30.0, ge=0.01, le=1000, description="Gives stamps to files that are only numbered"
    )
    mend_registration: bool = Field(
        True, description="Whether to rescale colour whose edges clearly miss the depth's outlines"
    )

    @model_validator(mode="after")
    def _refuse_empty_time(self) -> Self:
        if 0 < self.end_s <= self.start_s:
            raise ValueError("the end must come after the start")
        return self


class SensorSettings(Strict):
    """Which depth readings are used: the valid range, and a mask of the robot's own body."""

    min_depth_m: float = Field(
        0.1, ge=0, le=100, description="What is nearer is taken for the robot, or dirt on the lens"
    )
    max_depth_m: float = Field(
        10.0, gt=0, le=200, description="Readings further away are not used, not even for tracking"
    )
    mask: PathText = Field(
        "", description="Image that is white, and black where the robot sees itself"
    )

    @model_validator(mode="after")
    def _refuse_empty_range(self) -> Self:
        if self.min_depth_m >= self.max_depth_m:
            raise ValueError("min_depth_m must be less than max_depth_m")
        return self


class RobotSettings(Strict):
    """Where the camera is mounted on a robot, the robot's wheel odometry, and where it starts."""

    mount: OriginText = Field(
        "",
        description="The camera on a robot whose base frame is on the floor: "
        "'x y z roll pitch yaw' in metres and radians, x forward",
    )
    wheel_odometry: PathText = Field(
        "", description="TUM-format file of the base's poses by the robot's own odometry"
    )
    initial_pose: PlaceText = Field(
        "",
        description="Roughly where the robot starts in the stored map: 'x y yaw' in metres and "
        "radians",
    )

    @property
    def initial_values(self) -> list[float]:
        return _numbers(self.initial_pose)

    @property
    def mount_values(self) -> list[float]:
        return _numbers(self.mount)

    @model_validator(mode="after")
    def _refuse_wheels_without_mount(self) -> Self:
        if self.wheel_odometry and not self.mount:
            raise ValueError("wheel_odometry needs the camera's mount")
        return self


class SlamSettings(RobotSettings):
    """Where the camera's poses come from: pvmap's own SLAM, TF, a topic or a file."""

    poses: PathText = Field(
        "slam", description="'slam' to track the camera; or 'tf', a bag's topic, or a pose file"
    )
    pose_frame: str = Field(
        "", description="The bag's TF frame whose poses are given, if not the camera's optical one"
    )
    check_poses: bool = Field(
        True, description="Whether to refuse given poses that the depth images contradict"
    )

    @model_validator(mode="after")
    def _refuse_initial_pose_without_slam(self) -> Self:
        if self.initial_pose and self.poses != "slam":
            raise ValueError("initial_pose is for SLAM. Given poses must be in the map's frame")
        return self


class KeyframeSettings(Strict):
    """The thresholds at which a frame becomes a keyframe."""

    min_distance_m: float = Field(
        0.2, gt=0, le=100, description="Travel since the last keyframe that makes a new one"
    )
    min_turn_deg: float = Field(
        40.0, gt=0, le=180, description="Turn since the last keyframe that makes a new one"
    )
    min_new_view: float = Field(
        0.12, gt=0, le=1, description="Share of a view, in no recent keyframe, that makes one"
    )
    min_change: float = Field(
        0.01, gt=0, le=1, description="Share of a still camera's view whose change makes one"
    )


class DeviceSettings(Strict):
    """The hardware that a network runs on."""

    device: str = Field(
        "auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu, cuda or cuda:N"
    )
    threads: int = Field(0, ge=0, le=256, description="CPU threads for the network; 0 to choose")


class SegmenterSettings(DeviceSettings):
    """The segmentation model, and the hardware that it runs on."""

    model: PathText = Field("default", description="A shipped model's name, or a model file")
    trunk: PathText = Field(
        "", description="Folder with the trunk's weights; empty for the model hub"
    )
    label_all: bool = Field(
        False, description="Run the network on every keyframe, even if earlier ones cover it"
    )


class MapSettings(Strict):
    """The voxel map's resolution, range, label fusion and memory budget."""

    voxel_size_m: float = Field(0.025, ge=0.005, le=1, description="Edge length of a voxel")
    max_range_m: float = Field(
        5.0, ge=0.1, le=60, description="Readings of a greater depth are too noisy to map"
    )
    fusion: Literal["calibrated", "plain"] = Field(
        "calibrated", description="'calibrated', or the paper's 'plain' product of all views"
    )
    moving_classes: ListText = Field(
        "person", description="Classes that the map and tracking ignore, separated by commas"
    )
    memory_mb: int = Field(
        512, ge=1, le=1_000_000, description="Voxels beyond so many megabytes are paged to disk"
    )

    @model_validator(mode="after")
    def _refuse_endless_rays(self) -> Self:
        if self.max_range_m > 2000 * self.voxel_size_m:
            raise ValueError("max_range_m must be at most 2000 times voxel_size_m")
        return self


class GridSettings(Strict):
    """How the 2D occupancy grid and its keep-out mask are derived from the map."""

    resolution_m: float = Field(
        0.05, ge=0.01, le=1, description="Edge length of a grid cell; at least a voxel's is used"
    )
    min_height_m: float = Field(
        0.08, ge=0.01, le=1, description="What is lower above the floor can be driven over"
    )
    max_height_m: float = Field(
        1.5, ge=0.05, le=20, description="What is higher above the floor can be driven under"
    )
    find_floor: bool = Field(
        True, description="Whether the floor is where the labels say, or else at z = 0"
    )
    keepout_classes: ListText = Field(
        "", description="Classes, words or taught names to keep out of, separated by commas"
    )
    keepout_margin_m: float = Field(0.1, ge=0, le=5, description="Distance to keep from those")
    robot_radius_m: float = Field(
        0.2, ge=0, le=5, description="Radius of the robot that goals and paths are for"
    )

    @model_validator(mode="after")
    def _refuse_empty_band(self) -> Self:
        if self.min_height_m >= self.max_height_m:
            raise ValueError("min_height_m must be less than max_height_m")
        return self

    @property
    def keepout_names(self) -> list[str]:
        return [name.strip() for name in self.keepout_classes.split(",") if name.strip()]


class WordSettings(Strict):
    """Where the meaning of words and of taught names comes from."""

    words_model: PathText = Field(
        "", description="Folder with the image-text model; empty for the model hub"
    )
    taught_from: PathText = Field("", description="A map whose taught names a live map takes over")


class FileSettings(Strict):
    """Where the mapper node keeps the map. The SLAM node needs the same values."""

    out: PathText = Field("", description="Folder to keep the map in; empty for a new, dated one")
    overwrite: bool = Field(False, description="Whether to replace a map that is already there")
    resume: bool = Field(False, description="Whether to add to a map that is already there")
    localise_only: bool = Field(False, description="Whether to publish that map and not change it")


class Settings(Strict):
    """All the settings of a mapping run, with one field for each section of a YAML file."""

    input: InputSettings = InputSettings()
    sensor: SensorSettings = SensorSettings()
    slam: SlamSettings = SlamSettings()
    keyframes: KeyframeSettings = KeyframeSettings()
    segmenter: SegmenterSettings = SegmenterSettings()
    map: MapSettings = MapSettings()
    grid: GridSettings = GridSettings()
    words: WordSettings = WordSettings()
