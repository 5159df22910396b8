"""The settings that each node takes as its ROS parameters."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pvmap import settings as shared
from pvmap.common.text_files import Strict
from pvmap.settings import PathText

FrameName = Annotated[str, Field(pattern=r"^[^/\s]\S*$")]


class FrameSettings(Strict):
    """The names of the TF frames that all nodes share."""

    map_frame: FrameName = Field("map", description="TF frame of the map")
    odom_frame: FrameName = Field("odom", description="TF frame of odometry")


class PlayerSettings(Strict):
    """What the player plays, and how."""

    input: PathText = Field("", description="The recording to play")
    rate: float = Field(1.0, gt=0, le=100, description="Speed, as a multiple of the recording's")
    publish_clock: bool = Field(False, description="Whether to publish its time on /clock")
    wait_for: str = Field(
        "slam keyframe_selector segmenter mapper",
        description="Nodes that must be ready for a frame to be played, separated by spaces",
    )


class SimulatorSettings(Strict):
    """The simulated robot's flat, and what it does by itself."""

    flat: int = Field(0, ge=0, le=10**9, description="The seed from which the flat is generated")
    start_in: Literal["hall", "bedroom", "living room", "office"] = Field(
        "hall", description="Where the robot starts"
    )
    tour: bool = Field(
        True, description="Whether it first drives through the flat, or only turns round once"
    )
    rate: float = Field(1.0, gt=0, le=100, description="Speed, as a multiple of real time")
    wait_for: str = PlayerSettings.model_fields["wait_for"]  # type: ignore[assignment]


class KinectSettings(Strict):
    """Which Kinect V2 to open, and how to publish it."""

    resolution: Literal["hd", "qhd", "sd"] = Field(
        "qhd", description="hd (1920x1080), qhd (960x540) or sd (512x424)"
    )
    serial: str = Field("", description="The camera's serial number, in quotes; empty for any")
    calibration: PathText = Field(
        "", description="Folder of iai_kinect2's calibration files; empty for the factory's"
    )
    frame_prefix: FrameName = Field("camera", description="Start of the camera's frames' names")
    publish_tf: bool = Field(
        True, description="Whether to publish the static frames, which a URDF may hold instead"
    )


class AdapterSettings(Strict):
    """Parameters of the node that republishes a camera driver's topics."""

    compressed: bool = Field(
        False, description="Whether to prefer the driver's compressed topics to its raw ones"
    )
    colour_info_topic: str = Field(
        "", description="The colour images' CameraInfo, if not beside them"
    )
    depth_info_topic: str = Field(
        "", description="The depth images' CameraInfo, if not beside them"
    )


class RelaySettings(Strict):
    """Where the pose relay takes poses from, and for which sensor."""

    poses: str = Field(
        "tf", min_length=1, description="'tf', or the topic of another SLAM's Odometry"
    )
    cloud_topic: str = Field(
        "", description="A LiDAR's clouds, to pose in place of a camera's frames"
    )
    check_poses: bool = shared.SlamSettings.model_fields["check_poses"]  # type: ignore[assignment]

    @model_validator(mode="after")
    def _refuse_own_slam(self) -> Self:
        if self.poses == "slam":
            raise ValueError("poses: for 'slam', run pvmap_slam in place of this node")
        return self


class LidarSettings(Strict):
    """How a LiDAR's clouds are labelled and chosen for the map."""

    cloud_topic: str = Field("points", min_length=1, description="Topic of the LiDAR's clouds")
    cloud_model: PathText = Field("sphere", description="A spherical network: sphere, or a file")
    min_range_m: float = Field(
        0.4, ge=0.001, le=100, description="Nearer points are taken for the robot, or for no return"
    )
    scan_spacing_m: float = Field(
        0.5, gt=0, le=100, description="Travel since the last mapped scan that makes a new one"
    )


class RestartSettings(Strict):
    """How a restarted mapper or SLAM learns what services and `ros2 param set` have changed."""

    state_file: PathText = Field(
        "", description="File in which the mapper notes its state for a restart; empty for none"
    )


class TrunkSettings(Strict):
    """Where a node finds the backbone, with which objects are embedded."""

    trunk: PathText = shared.SegmenterSettings.model_fields["trunk"]  # type: ignore[assignment]


class QuerySettings(Strict):
    """Where the query node finds the image-text model."""

    words_model: PathText = shared.WordSettings.model_fields["words_model"]  # type: ignore[assignment]


class MoverSettings(Strict):
    """The classes that the segmenter tells SLAM to ignore."""

    moving_classes: shared.ListText = shared.MapSettings.model_fields["moving_classes"]  # type: ignore[assignment]


class TfSettings(Strict):
    """How SLAM's poses are put into TF."""

    base_frame: FrameName = Field("base_link", description="TF frame of the robot")
    transform_tolerance_s: float = Field(
        0.2, ge=0, le=10, description="How far ahead the transform from map to odom is dated"
    )
    imu_topic: str = Field("", description="An IMU that TF ties to the camera, to tell SLAM its up")


PARAMETERS: dict[str, tuple[type[Strict], ...]] = {
    "kinect2": (KinectSettings,),
    "adapter": (shared.RigSettings, AdapterSettings),
    "player": (PlayerSettings, shared.InputSettings, shared.SlamSettings, FrameSettings),
    "simulator": (SimulatorSettings,),
    "slam": (
        shared.RobotSettings,
        shared.SensorSettings,
        shared.FileSettings,
        RestartSettings,
        FrameSettings,
    ),
    "pose_relay": (RelaySettings, FrameSettings),
    "tf_publisher": (TfSettings, FrameSettings),
    "keyframe_selector": (shared.KeyframeSettings, shared.SensorSettings),
    "segmenter": (shared.SegmenterSettings, MoverSettings),
    "cloud_labeller": (LidarSettings, shared.DeviceSettings),
    "mapper": (
        shared.FileSettings,
        RestartSettings,
        shared.MapSettings,
        shared.GridSettings,
        shared.WordSettings,
        TrunkSettings,
        FrameSettings,
    ),
    "query": (QuerySettings, TrunkSettings),
}
# The mapper's parameters that can be set while it runs.
ADJUSTABLE = {
    "min_height_m",
    "max_height_m",
    "keepout_classes",
    "keepout_margin_m",
    "robot_radius_m",
}
ALL_NAMES = {name for kinds in PARAMETERS.values() for kind in kinds for name in kind.model_fields}
