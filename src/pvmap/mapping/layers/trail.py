"""The cells that the robot has covered, which are free though its camera may not have seen them."""

import cv2
import numpy as np

from pvmap.mapping.layers.window import Window, cells_in

WIDTH_M, MAX_STEP_M = 0.4, 0.6


class Trail:
    """The steps between the camera's positions."""

    def __init__(self, resolution_m: float) -> None:
        self._resolution_m = resolution_m
        self._ends, self._heights_m = np.empty((0, 2, 2), np.int32), np.empty(0)
        self._steps: set[bytes] = set()

    def follow(self, path: np.ndarray) -> np.ndarray:
        """Takes the whole path anew, and returns the end cells of the steps that came or went."""
        following = np.vstack([path[1:], path[-1:]])
        is_jump = np.linalg.norm(following - path, axis=1) > MAX_STEP_M
        following[is_jump] = path[is_jump]
        cells = np.floor(np.hstack([path, following]) / self._resolution_m).astype(np.int32)
        self._ends, self._heights_m = cells.reshape(-1, 2, 3)[..., :2], path[:, 2]
        old, self._steps = self._steps, set(cells.view("V24").ravel().tolist())
        return np.frombuffer(b"".join(old ^ self._steps), np.int32).reshape(-1, 3)[:, :2]

    def within(self, window: Window, heights_m: tuple[float, float]) -> np.ndarray:
        """Returns a mask of the cells that the camera has passed over between two heights."""
        width = cells_in(WIDTH_M, self._resolution_m)
        around = window.grown(width + cells_in(MAX_STEP_M, self._resolution_m))
        is_near = ((self._ends[:, 0] >= around[:2]) & (self._ends[:, 0] < around[2:])).all(axis=1)
        is_near &= (self._heights_m > heights_m[0]) & (self._heights_m <= heights_m[1])
        image = np.zeros(around.shape, np.uint8)
        lines = (self._ends[is_near] - around[:2]).astype(np.int32, order="C")
        cv2.polylines(image, list(lines), False, 1, width)
        return image[window.slices_in(around)] > 0
