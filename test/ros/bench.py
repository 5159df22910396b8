"""One node on real DDS, with the test in the place of its neighbours."""

import time

import rclpy
from rclpy.executors import SingleThreadedExecutor
from std_srvs.srv import Trigger

from pvmap.ros import messages, topics


class Bench:
    def __init__(self, make_node, **parameters):
        rclpy.init(
            args=["--ros-args", *(w for k, v in parameters.items() for w in ("-p", f"{k}:={v}"))]
        )
        self.node, self.peer = make_node(), rclpy.create_node("peer", namespace="pvmap")
        self._publishers, self.executor = {}, SingleThreadedExecutor()
        for node in self.node, self.peer:
            self.executor.add_node(node)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.node.finish()
        self.executor.shutdown()
        self.node.destroy_node()
        self.peer.destroy_node()
        rclpy.shutdown()

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            self.executor.spin_once(timeout_sec=0.005)

    def listen(self, topic):
        heard = []
        self.peer.create_subscription(topic.type, topic.name, heard.append, topic.qos)
        self.until(lambda: self._matched(self.node.publishers, topic, "get_subscription_count"))
        return heard

    def send(self, topic, message):
        if topic.name not in self._publishers:
            self._publishers[topic.name] = self.peer.create_publisher(
                topic.type, topic.name, topic.qos
            )
            self.until(self._publishers[topic.name].get_subscription_count)
            self.until(lambda: self._matched(self.node.subscriptions, topic, "get_publisher_count"))
        self._publishers[topic.name].publish(message)

    def send_frame(self, frame):
        header = messages.header(frame.stamp_ns, "optical")
        self.send(topics.CAMERA_RGB, messages.image(header, frame.rgb))
        self.send(topics.CAMERA_DEPTH, messages.depth_image(header, frame.depth))
        self.send(topics.CAMERA_INFO, messages.camera_info(header, frame.camera))

    def call(self, service):
        client = self.peer.create_client(Trigger, service)
        self.until(client.service_is_ready)
        answer = client.call_async(Trigger.Request())
        self.until(answer.done)
        return answer.result()

    def wait_for_count(self, name, count):
        self.until(lambda: self.node.meter.counts[name] == count)

    @staticmethod
    def _matched(ends, topic, counter):
        name = f"/pvmap/{topic.name}"
        return any(end.topic_name == name and getattr(end, counter)() for end in ends)
