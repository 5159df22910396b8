"""Publishes the camera's smooth pose for each frame, and the corrections that loops bring."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from geometry_msgs.msg import PoseStamped, Twist, TwistWithCovariance, Vector3, Vector3Stamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header, String

from pvmap.errors import InputError
from pvmap.geometry.corrections import MAIN_PIECE, Corrections
from pvmap.geometry.poses import Pose, rotation_of
from pvmap.geometry.trajectory import MAX_GAP_NS
from pvmap.geometry.up import Up, degrees_between
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap
from pvmap.recordings.image_messages import decode_depth, decode_frame
from pvmap.recordings.messages import decode_pose, decode_stamp
from pvmap.ros import corrections, messages, topics
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.parameters import FrameSettings
from pvmap.settings import FileSettings, RobotSettings, SensorSettings
from pvmap.slam.estimate import PoseEstimate, State
from pvmap.slam.pose_source import slam_for, track

PATH_PERIOD_S, TICKS_A_REPEAT = 1.0, 5
POSES_A_TICK = 200
FRAMES_FOR_WHEELS, NO_WHEELS = 15, "waiting for the robot's odometry"


class SlamNode(StageNode):
    def __init__(self) -> None:
        super().__init__("slam")
        robot, frames = self.declare_settings(RobotSettings), self.declare_settings(FrameSettings)
        self._map_frame, self._odom_frame = frames.map_frame, frames.odom_frame
        self._poses = slam_for(robot, self.declare_settings(SensorSettings), live=True)
        file = self.declare_settings(FileSettings)
        folder = MapFolder(Path(file.out), file.overwrite, file.resume and bool(file.out))
        if known_map := folder.database if file.localise_only else folder.resumed:
            with StoredMap(known_map) as stored:
                self._poses.remember(stored.keyframes(), stored.up().direction)
        self._previous: tuple[int, Pose] | None = None
        self._state: State | None = None
        self._fix_state = State.LOST
        self._is_apart = False  # tracked, but in a piece that has not joined the map
        self._odom = self.advertise(topics.ODOM._replace(qos=topics.HISTORY))
        self._pose, self._tracking = self.advertise(topics.POSE), self.advertise(topics.TRACKING)
        self._path = self.advertise(topics.KEYFRAME_POSES)
        self._path_thread = ThreadPoolExecutor(1)  # a long path takes several frames' time
        self._sent: tuple[Corrections, Future[None]] | None = None
        self._first_ns = self._ticks = self._frames_at_tick = self._frames_at_finish = 0
        self._optical_frame, self._early_wheels = "", deque[Odometry](maxlen=50)
        self._wheels = self.subscribe(topics.WHEEL_ODOM, self._on_wheels, optional=True)
        self._origin = self.subscribe(topics.WHEEL_ORIGIN, self._on_wheel_origin, optional=True)
        if robot.wheel_odometry:
            self.unsubscribe(self._wheels)
        self._up = self.advertise(topics.UP)
        self._sent_up: Up | None = None
        self._sensed: Vector3Stamped | None = None
        self.subscribe(topics.CAMERA_UP, self._on_sensed_up, optional=True)
        self.subscribe(topics.LABELLED_UP, self._on_found_up, optional=True)
        camera = topics.CAMERA_RGB, topics.CAMERA_DEPTH, topics.CAMERA_INFO
        self.subscribe_joined([each._replace(qos=topics.SLACK) for each in camera], self._track)
        self.every(PATH_PERIOD_S, self._tick)

    def warning(self) -> str:
        if warning := super().warning():
            return warning
        if self._is_apart:
            return "The camera is not in the map, but in a piece apart. Show it a mapped place."
        if self._state is State.LOST:
            return "Tracking is lost. Return to a place that is mapped, with some texture in view."
        return ""

    def _on_sensed_up(self, up: Vector3Stamped) -> None:
        self._sensed = up

    def _on_found_up(self, message: Vector3Stamped) -> None:
        up = messages.decode_up(message)
        # What is levelled is only our own word, or that of the SLAM before us, coming back.
        if self._previous and decode_stamp(message.header) >= self._first_ns and not up.is_levelled:
            self._poses.set_up(up)
            self._publish_up()

    def _publish_up(self) -> None:
        up, sent = self._poses.up, self._sent_up
        if not sent or up.odds != sent.odds or degrees_between(up.direction, sent.direction) > 1:
            self._sent_up = up
            self._up.publish(messages.up(messages.header(self._first_ns, self._odom_frame), up))

    def _on_wheel_origin(self, origin: PoseStamped) -> None:
        self._poses.wheels.T_map_odom = decode_pose(origin.pose)

    def _on_wheels(self, odom: Odometry) -> None:
        if not self._optical_frame:  # whose poses they are shows only once a frame has come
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
        """The map should start in the frame of the robot's odometry, if that is about to come."""
        is_first = self._previous is None and self.meter.dropped[NO_WHEELS] < FRAMES_FOR_WHEELS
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
        if self._awaits_wheels(frame.stamp_ns):
            self.meter.dropped[NO_WHEELS] += 1
            return
        fix = track(self._poses, frame, self.meter)
        self._fix_state = fix.state if fix else State.LOST
        self._publish_state()
        if fix is None:
            return
        before, self._previous = self._previous, (frame.stamp_ns, fix.T_odom_camera)
        self._first_ns = min(self._first_ns, frame.stamp_ns) if before else frame.stamp_ns
        self._publish_up()
        if fix.jumped:  # the mapper must know before a keyframe of the new place reaches it
            self._publish_path().result()
        header = messages.header(frame.stamp_ns, self._odom_frame)
        self._odom.publish(_odometry(header, self._optical_frame, fix, before))
        if self._pose.get_subscription_count():
            T_map_odom, piece = self._poses.corrections.at(frame.stamp_ns)
            header = messages.header(
                frame.stamp_ns, corrections.piece_frame(self._map_frame, int(piece))
            )
            self._pose.publish(
                PoseStamped(header=header, pose=messages.pose(T_map_odom @ fix.T_odom_camera))
            )

    def _publish_state(self) -> None:
        is_tracked = self._fix_state is not State.LOST
        self._is_apart = is_tracked and self._poses.corrections.pieces[-1] != MAIN_PIECE
        if (state := State.LOST if self._is_apart else self._fix_state) != self._state:
            self._state = state
            self._tracking.publish(String(data=state.value))

    def _tick(self) -> None:
        if self._previous and self._origin in self.inputs:  # it only serves to begin
            self.unsubscribe(self._origin)
        frames = self.meter.counts["frames"]
        paused = frames == self._frames_at_tick
        if paused and frames != self._frames_at_finish:
            self._poses.finish()
            self._publish_state()  # the piece may have joined
            self._frames_at_finish = frames
        self._frames_at_tick, self._ticks = frames, self._ticks + 1
        if self._sent and self._sent[1].done() and self._path_is_due(self._sent[0], paused):
            self._publish_path()
        self.meter.counts["unsettled"] = int(frames != self._frames_at_finish)
        self.meter.counts |= self._poses.counts

    def _path_is_due(self, sent: Corrections, paused: bool) -> bool:
        """A long path takes a while to build, so it goes out less often."""
        if not paused and self._ticks * POSES_A_TICK < len(sent.stamps_ns):
            return False
        return sent is not self._poses.corrections or (not paused and self._ticks >= TICKS_A_REPEAT)

    def _publish_path(self) -> Future[None]:
        assert self._previous
        latest, (stamp_ns, pose) = self._poses.corrections, self._previous
        # A mapper that has just started knows only the latest odometry.
        path = latest.extended_to(stamp_ns, pose) if stamp_ns > latest.stamps_ns[-1] else latest
        sending = self._path_thread.submit(
            lambda: self._path.publish(corrections.encode(path, stamp_ns, self._map_frame))
        )
        self._sent, self._ticks = (latest, sending), 0
        return sending


def _odometry(
    header: Header, child: str, fix: PoseEstimate, before: tuple[int, Pose] | None
) -> Odometry:
    odom, stamp_ns = messages.odometry(header, child, fix.T_odom_camera), decode_stamp(header)
    to_odom = np.kron(np.eye(2), fix.T_odom_camera[:3, :3])
    odom.pose.covariance = (to_odom @ fix.covariance @ to_odom.T).ravel()
    if before and not fix.jumped and (seconds := (stamp_ns - before[0]) / 1e9) > 0:
        back = np.linalg.inv(fix.T_odom_camera) @ before[1]
        linear, angular = (
            Vector3(**dict(zip("xyz", (-step / seconds).tolist(), strict=True)))
            for step in (back[:3, 3], rotation_of(back).as_rotvec())
        )
        odom.twist = TwistWithCovariance(
            twist=Twist(linear=linear, angular=angular),
            covariance=fix.step_covariance.ravel() / seconds**2,
        )
    return odom


def main() -> None:
    cv2.setNumThreads(1)  # its helpers would spin on the cores that the network needs
    run(SlamNode)
