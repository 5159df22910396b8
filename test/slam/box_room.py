"""An analytic scene: the inside of a box with z up, and perhaps a board that stands in it."""

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import make_pose

CAMERA = Camera(320, 240, 260, 260, 159.5, 119.5)
ROOM_CORNERS_M = np.array([[-2.0, -2.0, -1.2], [2.0, 2.0, 1.4]])
BOARD_X_M = 1.0
BOARD_WIDTH_M = 0.4
LOOKING_ALONG_X = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
TILE_GREYS = np.random.default_rng(0).uniform(20, 110, (64, 64, 64))


def camera_pose(x=0.0, y=0.0, z=0.0, left=0.0, down=0.0, roll=0.0):
    """T_room_camera from metres and degrees."""
    turn = Rotation.from_euler("ZYX", [left, down, roll], degrees=True)
    return make_pose([x, y, z], turn * LOOKING_ALONG_X)


def render(pose, index=0, camera=CAMERA, textured=True, board_y_m=None):
    """Frame `index` of a 10 Hz recording, with sensor noise."""
    origin = pose[:3, 3]
    rays = camera.back_project(np.ones((camera.height, camera.width))) @ pose[:3, :3].T + 1e-12
    depth = ((np.where(rays > 0, *ROOM_CORNERS_M[::-1]) - origin) / rays).min(axis=-1)
    points = origin + rays * depth[..., None]
    if board_y_m is not None:
        board_depth = (BOARD_X_M - origin[0]) / rays[..., 0]
        on_board = origin + rays * board_depth[..., None] - (0, board_y_m, 0)
        hit = np.abs(on_board[..., 1]) < BOARD_WIDTH_M / 2
        depth[hit], points[hit] = board_depth[hit], 2 * on_board[hit]

    random = np.random.default_rng(index)
    grey = _tiles(points, 0.11) + _tiles(points, 0.37) if textured else np.full(depth.shape, 128)
    grey = (grey + random.normal(0, 2, depth.shape)).astype(np.uint8)
    depth += random.normal(0, 0.0015, depth.shape) * depth**2
    return Frame(index * 10**8, np.dstack([grey] * 3), depth.astype(np.float32), camera)


def _tiles(points, size_m):
    cells = np.floor(points / size_m).astype(int) % len(TILE_GREYS)
    return TILE_GREYS[cells[..., 0], cells[..., 1], cells[..., 2]]
