"""Publishes the camera's smooth pose for each frame, and the corrections that loops bring."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from geometry_msgs.msg import Twist, TwistWithCovariance, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import Pose, rotation_of
from pvmap.mapping.stored_map import StoredMap
from pvmap.recordings.messages import decode_depth, decode_frame, decode_pose, decode_stamp
from pvmap.ros import keyframe_poses, messages, topics
from pvmap.ros.node import StageNode, run
from pvmap.settings import FileSettings, SensorSettings, SlamSettings
from pvmap.slam.fix import Fix, State
from pvmap.slam.pose_source import pose_source, track

PATH_PERIOD_S, TICKS_A_REPEAT = 1.0, 5
POSES_A_TICK = 200
UNKNOWN_VELOCITY = 1e3 * np.eye(6).ravel()  # zeros would tell a filter that we stand still


class SlamNode(StageNode):
    def __init__(self) -> None:
        super().__init__("slam")
        settings = self.declare_settings(SlamSettings)
        self._poses = pose_source(settings, self.declare_settings(SensorSettings), live=True)
        if (file := self.declare_settings(FileSettings)).goes_on:
            with StoredMap(file.out) as stored:
                self._poses.remember(stored.keyframes())
        self._previous: tuple[int, Pose] | None = None
        self._state: State | None = None
        self._odom = self.advertise(topics.ODOM._replace(qos=topics.HISTORY))
        self._tracking = self.advertise(topics.TRACKING)
        self.subscribe_joined(
            (topics.CAMERA_RGB, topics.CAMERA_DEPTH, topics.CAMERA_INFO), self._track
        )
        if self._poses.wheels and not settings.wheel_odometry:
            self.subscribe(topics.WHEEL_ODOM, self._on_wheels, optional=True)
        if settings.poses == "slam":  # otherwise the topic is left to the poses' own source
            self._path = self.advertise(topics.KEYFRAME_POSES)
            self._path_thread = ThreadPoolExecutor(1)  # a long path takes several frames' time
            self._sent: tuple[Corrections, Future[None]] | None = None
            self._ticks = self._frames_at_tick = self._frames_at_finish = 0
            self.create_timer(PATH_PERIOD_S, self._tick)

    def warning(self) -> str:
        return "tracking is lost" if self._state is State.LOST else ""

    def _on_wheels(self, odom: Odometry) -> None:
        assert self._poses.wheels
        self._poses.wheels.add(decode_stamp(odom.header), decode_pose(odom.pose.pose))

    def _track(self, rgb: Image, depth: Image, info: CameraInfo) -> None:
        frame = decode_frame(rgb, decode_depth(depth), info)
        fix = track(self._poses, frame, self.meter)
        if (state := fix.state if fix else State.LOST) != self._state:
            self._state = state
            self._tracking.publish(String(data=state.value))
        if fix is None:
            return
        before, self._previous = self._previous, (frame.stamp_ns, fix.T_odom_camera)
        if fix.jumped:  # the mapper must know before a keyframe of the new place reaches it
            self._publish_path().result()
        self._odom.publish(_odometry(frame.stamp_ns, rgb.header.frame_id, fix, before))

    def _tick(self) -> None:
        frames = self.meter.counts["frames"]
        paused = frames == self._frames_at_tick
        if paused and frames != self._frames_at_finish:
            self._poses.finish()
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
        corrections, (stamp_ns, pose) = self._poses.corrections, self._previous
        # A mapper that has just started knows only the latest odometry.
        path = (
            corrections.extended_to(stamp_ns, pose)
            if stamp_ns > corrections.stamps_ns[-1]
            else corrections
        )
        sending = self._path_thread.submit(
            lambda: self._path.publish(keyframe_poses.encode(path, stamp_ns))
        )
        self._sent, self._ticks = (corrections, sending), 0
        return sending


def _odometry(stamp_ns: int, child: str, fix: Fix, before: tuple[int, Pose] | None) -> Odometry:
    odom = Odometry(header=messages.header(stamp_ns, topics.ODOM_FRAME), child_frame_id=child)
    to_odom = np.kron(np.eye(2), fix.T_odom_camera[:3, :3])
    odom.pose.pose = messages.pose(fix.T_odom_camera)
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
    else:
        odom.twist.covariance = UNKNOWN_VELOCITY
    return odom


def main() -> None:
    run(SlamNode)
