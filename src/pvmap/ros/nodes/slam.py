"""Publishes the camera's smooth pose for each frame, and the corrections from loop closure."""

import secrets
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from geometry_msgs.msg import (
    PoseStamped,
    PoseWithCovarianceStamped,
    Twist,
    TwistWithCovariance,
    Vector3Stamped,
)
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header, String

from pvmap.errors import InputError
from pvmap.geometry.corrections import MAIN_PIECE, Corrections
from pvmap.geometry.pose_graph import PoseGraph
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import CLOCK_RESET_NS, MAX_GAP_NS
from pvmap.geometry.up import Up, degrees_between
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.pipeline.known_map import known_map
from pvmap.recordings.image_messages import decode_depth, decode_frame
from pvmap.recordings.messages import decode_pose, decode_stamp
from pvmap.ros import corrections, keyframe_extras, messages, topics
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.map_state import MapState
from pvmap.ros.parameters import FrameSettings, RestartSettings
from pvmap.settings import FileSettings, RobotSettings, SensorSettings
from pvmap.slam.estimate import PoseEstimate, State
from pvmap.slam.pose_source import slam_for, track

PATH_PERIOD_S, TICKS_A_REPEAT = 1.0, 5
POSES_A_TICK = 200
FRAMES_FOR_WHEELS, NO_WHEELS = 15, "waiting for the robot's odometry"


class SlamNode(StageNode):
    """Runs RGB-D SLAM on `camera/*`. A new map, or a clock set back, starts a new session."""

    def __init__(self) -> None:
        super().__init__("slam")
        robot, frames = self.declare_settings(RobotSettings), self.declare_settings(FrameSettings)
        self._robot, self._sensor = robot, self.declare_settings(SensorSettings)
        self._map_frame, self._odom_frame = frames.map_frame, frames.odom_frame
        file = self.declare_settings(FileSettings)
        state = MapState.recalled(self.declare_settings(RestartSettings).state_file)
        if state and state.load_id:  # the robot has moved on since any initial pose
            self._start(Path(state.database), state.localise_only, "", state.load_id)
        else:
            folder = MapFolder(Path(file.out), file.overwrite, file.resume and bool(file.out))
            stored = folder.database if file.localise_only else folder.resumed
            self._start(stored, file.localise_only, robot.initial_pose, load_id=0)
        self._state: State | None = None
        self._odom = self.advertise(topics.ODOM._replace(qos=topics.HISTORY))
        self._pose, self._tracking = self.advertise(topics.POSE), self.advertise(topics.TRACKING)
        # Before the Path, so that a mapper that hears the Path already knows to ignore it.
        self._corrections = self.advertise(topics.CORRECTIONS)
        self._confirmed_ns, self._sent_corrections = 0, Corrections()
        self._graph = self.advertise(topics.POSE_GRAPH)
        self._sent_graph: PoseGraph | None = None
        self._path = self.advertise(topics.KEYFRAME_POSES)
        self._path_thread = ThreadPoolExecutor(1)  # a long path takes several frames' time
        self._first_ns = self._ticks = self._frames_at_tick = self._frames_at_finish = 0
        self._optical_frame, self._early_wheels = "", deque[Odometry](maxlen=50)
        self._wheels = self.subscribe(topics.WHEEL_ODOM, self._on_wheels, optional=True)
        self._origin = self.subscribe(topics.WHEEL_ORIGIN, self._on_wheel_origin, optional=True)
        if robot.wheel_odometry:
            self.unsubscribe(self._wheels)
        self._up = self.advertise(topics.UP)
        self._sensed: Vector3Stamped | None = None
        self.subscribe(topics.MAP_STATE, self._on_map_state, optional=True)
        self.subscribe(topics.CAMERA_UP, self._on_sensed_up, optional=True)
        self.subscribe(topics.LABELLED_MOVERS, self._on_movers, optional=True)
        self.subscribe(topics.LABELLED_UP, self._on_found_up, optional=True)
        beside_ours = Path(self.get_namespace()).parent / topics.INITIAL_POSE.name  # as for Nav2
        initial_pose = topics.INITIAL_POSE._replace(name=str(beside_ours))
        self.subscribe(initial_pose, self._on_initial_pose, optional=True)
        for topic in topics.KEYFRAME_POSE, topics.SCAN_POSE:
            self.subscribe(topic, self._confirm_keyframe, optional=True)
        camera = topics.CAMERA_RGB, topics.CAMERA_DEPTH, topics.CAMERA_INFO
        with_slack = [each._replace(qos=topics.SLACK) for each in camera]
        self.subscribe_joined(with_slack, self._track, by_last=True)
        self.every(PATH_PERIOD_S, self._tick)

    def warning(self) -> str:
        if warning := super().warning():
            return warning
        if self._is_apart:
            return "The camera is not in the map, but in a piece apart. Show it a mapped place."
        if self._state is State.LOST:
            return "Tracking is lost. Return to a place that is mapped, with some texture in view."
        return ""

    def _start(self, stored: Path | None, is_frozen: bool, initial_pose: str, load_id: int) -> None:
        """Starts SLAM afresh, in a stored map or a new one."""
        robot = self._robot.model_copy(update={"initial_pose": initial_pose})
        known = known_map(stored, is_frozen) if stored else None
        self._poses, self._load_id = slam_for(robot, self._sensor, known, live=True), load_id
        self._session, self._frames_without_wheels, self._estimate_state = 0, 0, State.LOST
        self._is_apart = False  # tracked, but in a piece that has not joined the map
        self._previous: tuple[int, Pose] | None = None
        self._sent: tuple[Corrections, Future[None]] | None = None
        self._sent_up: Up | None = None

    def _on_map_state(self, message: String) -> None:
        if (state := MapState.of(message)).load_id == self._load_id:
            return
        self._poses.finish()  # its thread shares the solver with the next SLAM's
        self._forget_wheel_origin()  # which is in the last map's frame
        stored = Path(state.database) if state.database else None
        self._start(stored, state.localise_only, state.initial_pose, state.load_id)
        self._publish_state()

    def _forget_wheel_origin(self) -> None:
        if self._origin in self.inputs:
            self.unsubscribe(self._origin)

    def _on_sensed_up(self, up: Vector3Stamped) -> None:
        self._sensed = up

    def _on_initial_pose(self, initial: PoseWithCovarianceStamped) -> None:
        if initial.header.frame_id.lstrip("/") not in ("", self._map_frame):
            raise InputError(f"An initial pose must be in the frame {self._map_frame}.")
        self._poses.set_initial_pose(decode_pose(initial.pose.pose))

    def _on_movers(self, movers: Image) -> None:
        self._poses.movers.label(decode_stamp(movers.header), keyframe_extras.decode_movers(movers))

    def _on_found_up(self, message: Vector3Stamped) -> None:
        up = messages.decode_up(message)
        # A levelled up is only an echo of what we, or the SLAM before us, have published.
        if self._previous and decode_stamp(message.header) >= self._first_ns and not up.is_levelled:
            self._poses.set_up(up)
            self._publish_up()

    def _publish_up(self) -> None:
        up, sent = self._poses.up, self._sent_up
        if not sent or up.odds != sent.odds or degrees_between(up.direction, sent.direction) > 1:
            self._sent_up = up
            self._up.publish(messages.up(messages.header(self._first_ns, self._odom_frame), up))

    def _confirm_keyframe(self, pose: PoseStamped) -> None:
        """Tells the mapper that a keyframe is of this session, and gives it its correction."""
        stamp_ns = decode_stamp(pose.header)
        if self._previous and self._first_ns <= stamp_ns <= self._previous[0]:
            self._publish_corrections(stamp_ns)

    def _publish_corrections(self, confirmed_ns: int) -> None:
        self._confirmed_ns, self._sent_corrections = confirmed_ns, self._poses.latest_corrections
        header = messages.header(confirmed_ns, self._map_frame)
        ours = replace(self._sent_corrections, session=self._session)
        self._corrections.publish(corrections.encode(header, ours, self._load_id))

    def _publish_graph(self) -> None:
        if (graph := self._poses.latest_corrections.graph) and graph is not self._sent_graph:
            self._sent_graph, session = graph, self._session
            self._path_thread.submit(
                lambda: self._graph.publish(corrections.encode_graph(graph, session))
            )

    def _on_wheel_origin(self, origin: PoseStamped) -> None:
        self._poses.wheels.T_map_odom = decode_pose(origin.pose)

    def _on_wheels(self, odom: Odometry) -> None:
        if not self._optical_frame:  # which frame they describe is clear only after an image
            self._early_wheels.append(odom)
            return
        wheels, pose = self._poses.wheels, decode_pose(odom.pose.pose)
        if odom.child_frame_id == self._optical_frame:
            wheels.add_camera(decode_stamp(odom.header), pose)
        elif wheels.T_base_camera is not None:
            wheels.add(decode_stamp(odom.header), pose)
        else:
            raise InputError("wheel_odom is not of the camera's frame, so SLAM needs --mount.")
        if odom.header.frame_id == self._odom_frame:  # that is the robot's, and ours drifts apart
            self._odom_frame += "_visual"

    def _awaits_wheels(self, stamp_ns: int) -> bool:
        """Returns whether to skip a frame, so that the map starts in the robot's odom frame."""
        is_first = self._previous is None and self._frames_without_wheels < FRAMES_FOR_WHEELS
        return (
            is_first
            and self._wheels in self.inputs
            and self._wheels.has_publisher
            and self._poses.wheels.camera_at(stamp_ns) is None
        )

    def _track(self, rgb: Image, depth: Image, info: CameraInfo) -> None:
        frame = decode_frame(rgb, decode_depth(depth), info)
        if self._sensed and abs(decode_stamp(self._sensed.header) - frame.stamp_ns) <= MAX_GAP_NS:
            frame = replace(frame, up=messages.decode_up(self._sensed))
        self._optical_frame = rgb.header.frame_id or "camera"
        while self._early_wheels:
            self._on_wheels(self._early_wheels.popleft())
        if self._wheels in self.inputs:
            self._wheels.drain()  # or on a busy machine they would fall behind the frames
        if self._awaits_wheels(frame.stamp_ns):
            self.meter.dropped[NO_WHEELS] += 1
            self._frames_without_wheels += 1
            return
        estimate = track(self._poses, frame, self.meter)
        self._estimate_state = estimate.state if estimate else State.LOST
        self._publish_state()
        if estimate is None:
            return
        before, self._previous = self._previous, (frame.stamp_ns, estimate.T_odom_camera)
        self._first_ns = min(self._first_ns, frame.stamp_ns) if before else frame.stamp_ns
        self._publish_up()
        if not before or frame.stamp_ns < before[0] - CLOCK_RESET_NS:
            self._session, self._sent_graph = 1 + secrets.randbelow(2**32 - 1), None
            self._publish_graph()
            self._publish_corrections(frame.stamp_ns)
        if estimate.jumped:  # a follower of the Path must know before it gets the new pose
            self._publish_path().result()
        header = messages.header(frame.stamp_ns, self._odom_frame)
        self._odom.publish(_odometry(header, self._optical_frame, estimate, before))
        if self._pose.get_subscription_count():
            T_map_odom, piece = self._poses.latest_corrections.at(frame.stamp_ns)
            piece_frame = corrections.piece_frame(self._map_frame, int(piece))
            header = messages.header(frame.stamp_ns, piece_frame)
            in_map = messages.pose(T_map_odom @ estimate.T_odom_camera)
            self._pose.publish(PoseStamped(header=header, pose=in_map))

    def _publish_state(self) -> None:
        is_tracked = self._estimate_state is not State.LOST
        self._is_apart = is_tracked and self._poses.latest_corrections.pieces[-1] != MAIN_PIECE
        if (state := State.LOST if self._is_apart else self._estimate_state) != self._state:
            self._state = state
            self._tracking.publish(String(data=state.value))

    def _tick(self) -> None:
        if self._previous:  # only the first pose needs it
            self._forget_wheel_origin()
        frames = self.meter.counts["frames"]
        paused = frames == self._frames_at_tick
        if paused and frames != self._frames_at_finish:
            self._poses.finish()
            self._publish_state()  # the piece may have joined
            self._frames_at_finish = frames
        self._frames_at_tick, self._ticks = frames, self._ticks + 1
        if self._session and self._sent_corrections is not self._poses.latest_corrections:
            self._publish_corrections(self._confirmed_ns)
        if self._session:
            self._publish_graph()
        if self._sent and self._sent[1].done() and self._path_is_due(self._sent[0], paused):
            self._publish_path()
        self.meter.counts["unsettled"] = int(frames != self._frames_at_finish)
        self.meter.counts |= self._poses.counts

    def _path_is_due(self, sent: Corrections, paused: bool) -> bool:
        """Returns whether to publish the Path. A long one is slow to build, so it is rarer."""
        if not paused and self._ticks * POSES_A_TICK < len(sent.stamps_ns):
            return False
        return sent is not self._poses.corrections or (not paused and self._ticks >= TICKS_A_REPEAT)

    def _publish_path(self) -> Future[None]:
        assert self._previous
        latest, (stamp_ns, pose) = self._poses.corrections, self._previous
        # A follower that has just started knows only the latest odometry.
        path = latest.extended_to(stamp_ns, pose) if stamp_ns > latest.stamps_ns[-1] else latest
        sending = self._path_thread.submit(
            lambda: self._path.publish(corrections.encode_path(path, stamp_ns, self._map_frame))
        )
        self._sent, self._ticks = (latest, sending), 0
        return sending


def _odometry(
    header: Header, child: str, estimate: PoseEstimate, before: tuple[int, Pose] | None
) -> Odometry:
    """Returns an estimate as Odometry, with the velocity since the pose `before`."""
    odom, stamp_ns = messages.odometry(header, child, estimate.T_odom_camera), decode_stamp(header)
    to_odom = np.zeros((6, 6))
    to_odom[:3, :3] = to_odom[3:, 3:] = estimate.T_odom_camera[:3, :3]
    odom.pose.covariance = (to_odom @ estimate.covariance @ to_odom.T).ravel()
    if before and not estimate.jumped and (seconds := (stamp_ns - before[0]) / 1e9) > 0:
        back = np.linalg.inv(estimate.T_odom_camera) @ before[1]
        linear = messages.vector(-back[:3, 3] / seconds)
        angular = messages.vector(-cv2.Rodrigues(back[:3, :3])[0][:, 0] / seconds)
        odom.twist = TwistWithCovariance(
            twist=Twist(linear=linear, angular=angular),
            covariance=estimate.step_covariance.ravel() / seconds**2,
        )
    return odom


def main() -> None:
    run(SlamNode)
