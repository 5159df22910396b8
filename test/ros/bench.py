"""Nodes on real DDS, with the test in the place of their neighbours."""

import time

import rclpy
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy
from ros.driver import rclpy_message
from std_srvs.srv import Trigger

from pvmap.ros import messages, topics


class Bench:
    """Spins the nodes under test, and a peer node through which the test talks to them."""

    def __init__(self, make_node, *others, **parameters):
        rclpy.init(
            args=["--ros-args", *(w for k, v in parameters.items() for w in ("-p", f"{k}:={v}"))]
        )
        self.peer = rclpy.create_node("peer", namespace="pvmap")
        self._publishers, self.executor = {}, SingleThreadedExecutor()
        try:
            self.node, *self.others = (make() for make in (make_node, *others))
        except Exception:
            self.executor.shutdown()
            rclpy.shutdown()
            raise
        for node in self.node, *self.others, self.peer:
            self.executor.add_node(node)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.node.finish()
        self.node.close()
        self.executor.shutdown()
        for node in self.node, *self.others, self.peer:
            node.destroy_node()
        rclpy.shutdown()

    def renew(self, *nodes):
        """Stops nodes, and starts them again with their first parameters."""
        for node in nodes:
            node.finish()
            node.close()
            self.executor.remove_node(node)
            node.destroy_node()
        running = [type(n)() if n in nodes else n for n in (self.node, *self.others)]
        self.node, *self.others = running
        for node in running:
            self.executor.add_node(node)
        for name, publisher in list(self._publishers.items()):
            if publisher.qos_profile.durability != DurabilityPolicy.TRANSIENT_LOCAL:
                self.peer.destroy_publisher(self._publishers.pop(name))  # to wait for a new match

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            self.executor.spin_once(timeout_sec=0.005)

    def until_delivered(self):
        for publisher in self._publishers.values():
            self.until(lambda sender=publisher: sender.wait_for_all_acked(Duration()))

    def listen(self, topic):
        heard = []
        self.peer.create_subscription(topic.type, topic.name, heard.append, topic.qos)
        self.until(lambda: self._matched("publishers", topic, "get_subscription_count"))
        return heard

    def advertise(self, topic):
        if topic.name not in self._publishers:
            self._publishers[topic.name] = self.peer.create_publisher(
                topic.type, topic.name, topic.qos
            )
            self.until(self._publishers[topic.name].get_subscription_count)
            self.until(lambda: self._matched("subscriptions", topic, "get_publisher_count"))
        return self._publishers[topic.name]

    def send(self, topic, message):
        self.advertise(topic).publish(message)

    def send_wire(self, name, kind_and_fields, qos=topics.RELIABLE):
        message = rclpy_message(*kind_and_fields)
        qos = topics.LATCHED if name == "/tf_static" else qos
        self.send(topics.Topic(name, type(message), qos, "the test"), message)

    def send_frame(self, frame):
        header = messages.header(frame.stamp_ns, "optical")
        self.send(topics.CAMERA_RGB, messages.image(header, frame.rgb))
        self.send(topics.CAMERA_DEPTH, messages.depth_image(header, frame.depth))
        self.send(topics.CAMERA_INFO, messages.camera_info(header, frame.camera))

    def call(self, service, kind=Trigger, **fields):
        client = self.peer.create_client(kind, service)
        self.until(client.service_is_ready)
        answer = client.call_async(kind.Request(**fields))
        self.until(answer.done)
        return answer.result()

    def wait_for_count(self, name, count):
        self.until(lambda: self.node.meter.counts[name] == count)

    def wait_for_status(self, *words):
        """Returns the node's first status on /diagnostics whose message has all the words."""
        heard, name = self.listen(topics.DIAGNOSTICS), self.node.get_fully_qualified_name()

        def fitting():
            ours = (each for report in heard for each in report.status if each.name == name)
            return next((each for each in ours if all(w in each.message for w in words)), None)

        self.until(fitting)
        return fitting()

    def _matched(self, kind, topic, counter):
        name = self.peer.resolve_topic_name(topic.name)
        ends = (end for node in (self.node, *self.others) for end in getattr(node, kind))
        return any(end.topic_name == name and getattr(end, counter)() for end in ends)
