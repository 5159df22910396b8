"""Simulates a wheeled robot with an RGB-D camera, in a generated flat."""

import math
import time

from geometry_msgs.msg import PoseStamped, TwistStamped
from tf2_ros import StaticTransformBroadcaster, TransformBroadcaster

from pvmap.errors import InputError
from pvmap.ros import messages, topics
from pvmap.ros.base.diagnostics import StatusBoard
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.parameters import SimulatorSettings
from pvmap.ros.publishers.camera_topics import CameraTopics
from pvmap.simulation.robot import T_BASE_CAMERA, planar_pose
from pvmap.simulation.world import STEP_NS, World

FLAT, ODOM, BASE, OPTICAL = "flat", "odom", "base_link", "camera_optical_frame"


class SimulatorNode(StageNode):
    """Publishes what a robot's base and camera would. Its clock slows down on a busy machine."""

    def __init__(self) -> None:
        super().__init__("simulator")
        settings = self.declare_settings(SimulatorSettings)
        self._world = World(settings.flat, settings.start_in, settings.tour, time.time_ns())
        self._awaited, self._board = settings.wait_for.split(), StatusBoard(self)
        self._camera, self._sim_time = CameraTopics(self), self.advertise(topics.CLOCK)
        self._truth = self.advertise(topics.TRUE_POSE)
        self._wheels, self._tf = self.advertise(topics.BASE_ODOM), TransformBroadcaster(self)
        self._static = StaticTransformBroadcaster(self)
        mount = messages.transform(messages.header(0, BASE), OPTICAL, T_BASE_CAMERA)
        self._static.sendTransform(mount)
        commands = topics.VELOCITY_COMMAND
        commands = commands._replace(name=self.robot_topic(commands.name))
        self.subscribe(commands, self._on_command, optional=True)
        self.every(STEP_NS / 1e9 / settings.rate, self._step)

    def warning(self) -> str:
        absent = [name for name in self._awaited if not self._board[name].ready]
        return f"Waiting for {', '.join(absent)}." if absent else super().warning()

    def _on_command(self, command: TwistStamped) -> None:
        velocity = command.twist.linear.x, command.twist.angular.z
        if not all(map(math.isfinite, velocity)):
            raise InputError("A velocity command is not a number.")
        self._world.command(*velocity)

    def _step(self) -> None:
        world, counts = self._world, self.meter.counts
        has_frame = world.step(is_held=bool(self.warning()))
        self._publish_base()
        if has_frame:
            self._camera.publish(world.frame(), OPTICAL)
        if not (world.drives_itself or counts["finished"]):
            counts["finished"] = 1
            self.get_logger().info("The robot has looked around, and now follows cmd_vel.")
        if world.robot.bumps > counts["bumps"]:
            self.get_logger().warning("The robot has run into something.")
        counts["bumps"] = world.robot.bumps

    def _publish_base(self) -> None:
        robot, stamp_ns = self._world.robot, self._world.stamp_ns
        self._sim_time.publish(topics.CLOCK.type(clock=messages.time(stamp_ns)))
        header, T_odom_base = messages.header(stamp_ns, ODOM), planar_pose(robot.odometry)
        self._tf.sendTransform(messages.transform(header, BASE, T_odom_base))
        wheels = messages.odometry(header, BASE, T_odom_base)
        twist = wheels.twist.twist
        twist.linear.x, twist.angular.z = robot.measured_velocity.tolist()
        self._wheels.publish(wheels)
        truth = messages.pose(planar_pose(robot.pose))
        self._truth.publish(PoseStamped(header=messages.header(stamp_ns, FLAT), pose=truth))


def main() -> None:
    run(SimulatorNode)
