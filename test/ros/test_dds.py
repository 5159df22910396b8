import os
import subprocess
import sys

from ros.bench import Bench
from ros.workspace import CHECKOUT

from pvmap.ros import topics
from pvmap.ros.base.node import StageNode

DRIVER = """
import array, itertools, time, rclpy, rclpy.qos
from sensor_msgs.msg import Image
rclpy.init()
publisher = rclpy.create_node("driver").create_publisher(
    Image, "/pvmap/camera/rgb", rclpy.qos.qos_profile_sensor_data
)
for count in itertools.count():
    publisher.publish(Image(width=count, data=array.array("B", bytes(960 * 540 * 3))))
    time.sleep(0.03)
"""


def test_with_our_profile_a_best_effort_driver_loses_no_large_image():
    names = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
    with_profile = os.environ | dict.fromkeys(names, str(CHECKOUT / "config/dds/fastdds.xml"))
    driver, counts = subprocess.Popen([sys.executable, "-c", DRIVER], env=with_profile), set()
    try:
        with Bench(lambda: StageNode("listener")) as bench:
            topic = topics.CAMERA_RGB._replace(qos=topics.ANY_PUBLISHER)
            bench.node.subscribe(topic, lambda image: counts.add(image.width))
            bench.until(lambda: len(counts) >= 30)
    finally:
        driver.kill()
        driver.wait()
    assert counts >= set(range(max(counts) - 20, max(counts)))
