"""Every setting, declared once for the command line, YAML files and ROS parameters."""

from os.path import expanduser
from typing import Annotated

from pydantic import AfterValidator, Field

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


class SlamSettings(Strict):
    poses: PathText = Field(
        "slam", description="'slam' to track the camera, or a TUM-format pose file"
    )


class KeyframeSettings(Strict):
    min_distance_m: float = Field(
        0.15, ge=0, le=100, description="Travel since the last keyframe that makes a new one"
    )
    min_turn_deg: float = Field(
        12.0, ge=0, le=180, description="Turn since the last keyframe that makes a new one"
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
    slam: SlamSettings = SlamSettings()
    keyframes: KeyframeSettings = KeyframeSettings()
    segmenter: SegmenterSettings = SegmenterSettings()
    map: MapSettings = MapSettings()
