"""Maps with a Kinect V2 on this machine's USB."""

from pvmap.ros.launching import MAPPING, description

CAMERA = {
    "camera": ("", "The Kinect's serial number; empty for the first"),
    "resolution": ("", "hd, qhd (the default) or sd"),
    "calibration": ("", "Folder of iai_kinect2's calibration files; empty for the factory's"),
}


def nodes(launch):
    serial = {"serial": launch.values["camera"]} if launch.values["camera"] else {}
    bridge = launch.node("kinect2", serial | launch.given("resolution", "calibration"))
    return [bridge, *launch.mapping()]


def generate_launch_description():
    return description(CAMERA | MAPPING, nodes)
