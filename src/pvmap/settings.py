"""Every setting, declared once for the command line, YAML files and ROS parameters."""

import math
from os.path import expanduser
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pvmap.text_files import Strict

# Text, as ROS parameters are. No shell expands ~ in a settings file or a launch argument.
PathText = Annotated[str, AfterValidator(lambda text: expanduser(text))]  # noqa: PTH111


class InputSettings(Strict):
    camera: PathText = Field(
        "", description="ROS calibration file; empty for the folder's camera.yaml"
    )
    depth_scale: float = Field(
        0.0, ge=0, le=1e6, description="Depth units per metre; 0 for the layout's own"
    )
    max_pair_gap_s: float = Field(
        0.02, ge=0, le=1, description="Colour and depth further apart in time are not paired"
    )
    mend_registration: bool = Field(
        True, description="Whether to rescale colour whose edges clearly miss the depth's outlines"
    )


class SensorSettings(Strict):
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


class SlamSettings(Strict):
    poses: PathText = Field(
        "slam", description="'slam' to track the camera, or a TUM-format pose file"
    )
    mount: str = Field(
        "",
        description="The camera on a robot whose base frame is on the floor: "
        "'x y z roll pitch yaw' in metres and radians, x forward",
    )
    wheel_odometry: PathText = Field(
        "", description="TUM-format file of the base's poses by the robot's own odometry"
    )

    @property
    def mount_values(self) -> list[float]:
        return [float(word) for word in self.mount.replace(",", " ").split()]

    @model_validator(mode="after")
    def _check_mount(self) -> Self:
        if self.wheel_odometry and not self.mount:
            raise ValueError("wheel_odometry needs the camera's mount")
        try:
            *position, roll, pitch, yaw = self.mount_values or 6 * [0.0]
        except ValueError:
            position = []
        if len(position) != 3 or not all(abs(metres) < 20 for metres in position):
            raise ValueError(
                "mount must be six numbers, 'x y z roll pitch yaw'; x, y and z in metres"
            )
        if not all(abs(angle) <= 2 * math.pi for angle in (roll, pitch, yaw)):
            raise ValueError("mount's angles must be in radians")
        return self


class KeyframeSettings(Strict):
    min_distance_m: float = Field(
        0.15, gt=0, le=100, description="Travel since the last keyframe that makes a new one"
    )
    min_turn_deg: float = Field(
        12.0, gt=0, le=180, description="Turn since the last keyframe that makes a new one"
    )
    min_new_view: float = Field(
        0.3, gt=0, le=1, description="Share of the view, not in the last keyframe, that makes one"
    )
    min_change: float = Field(
        0.01, gt=0, le=1, description="Share of a still camera's view whose change makes one"
    )


class SegmenterSettings(Strict):
    model: PathText = Field("default", description="A shipped model's name, or a model file")
    trunk: PathText = Field(
        "", description="Folder with the trunk's weights; empty for the model hub"
    )
    device: str = Field(
        "auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu, cuda or cuda:N"
    )
    threads: int = Field(0, ge=0, le=256, description="CPU threads for the network; 0 to choose")


class MapSettings(Strict):
    voxel_size_m: float = Field(0.025, ge=0.005, le=1, description="Edge length of a voxel")
    max_range_m: float = Field(
        5.0, ge=0.1, le=200, description="Points further from the sensor are too noisy to map"
    )


class Settings(Strict):
    input: InputSettings = InputSettings()
    sensor: SensorSettings = SensorSettings()
    slam: SlamSettings = SlamSettings()
    keyframes: KeyframeSettings = KeyframeSettings()
    segmenter: SegmenterSettings = SegmenterSettings()
    map: MapSettings = MapSettings()
