import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import make_pose
from pvmap.settings import KeyframeSettings
from pvmap.slam.keyframes import KeyframeSelector

FRAME = Frame(0, np.zeros((3, 4, 3), np.uint8), np.ones((3, 4), "f4"), Camera(4, 3, 4, 4, 2, 1))


def selected(steps):
    selector = KeyframeSelector(KeyframeSettings(min_distance_m=0.1, min_turn_deg=10))
    poses = (make_pose((x, 0, 0), Rotation.from_euler("z", yaw, degrees=True)) for x, yaw in steps)
    return [index for index, pose in enumerate(poses) if selector.select(FRAME, pose)]


def test_a_still_camera_gives_one_keyframe():
    assert selected([(0, 0)] * 20) == [0]


def test_small_steps_add_up_from_the_last_keyframe():
    assert selected((0.03 * step, 0) for step in range(10)) == [0, 4, 8]


def test_turning_on_the_spot_gives_keyframes():
    assert selected((0, 4 * step) for step in range(8)) == [0, 3, 6]
