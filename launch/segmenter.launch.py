"""The segmenter alone, on another machine. Launch the robot with segmenter:=false."""

from pvmap.ros.launching import SEGMENTER, description


def generate_launch_description():
    return description(SEGMENTER, lambda launch: [launch.segmenter()])
