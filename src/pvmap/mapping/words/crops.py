"""Cuts out the square pictures, with masks, from which things are embedded."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.mapping.layers.objects.thumbnails import pixels_of, uprighting

SIDE, PATCHES = 224, 14  # what the image encoder takes
CONTEXT = 1.35  # a crop's side, in the thing's longer side
MIN_SIDE = 0.12  # of the picture's height, as a few enlarged pixels show nothing
HIDDEN_M, HIDDEN_SHARE = 0.05, 0.03  # a point so far behind the depth reading is hidden
GREY = (128, 128, 128)
TRIED_VIEWS, KEPT_VIEWS = 6, 2


class Crop(NamedTuple):
    """A picture of a thing, and how much of each patch the thing covers."""

    rgb: np.ndarray
    mask: np.ndarray
    voxels: int = 0  # that it shows

    @property
    def picture(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rgb, self.mask

    @property
    def sharpness(self) -> float:
        """How much fine detail it has, which falls with blur, distance and bad exposure."""
        detail = np.abs(cv2.Laplacian(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY), cv2.CV_32F))
        return float(np.percentile(detail, 90))  # not the mean, which the picture's border raises

    @classmethod
    def of_points(
        cls, frame: Frame, T_map_camera: Pose, points: np.ndarray, up: np.ndarray, size_m: float
    ) -> Self | None:
        """Returns an upright crop of the voxels that a keyframe shows, if it shows any."""
        pixels, depths_m = pixels_of(frame.camera, T_map_camera, points)
        u, v = (pixels * frame.depth.shape[1] / frame.camera.width).astype(int).T
        seen_m = frame.depth[v.clip(max=len(frame.depth) - 1), u]
        is_shown = (seen_m == 0) | (depths_m < seen_m * (1 + HIDDEN_SHARE) + HIDDEN_M + size_m)
        if not is_shown.any():
            return None
        turn = uprighting(frame.camera, up @ T_map_camera[:3, :3], pixels[is_shown])
        dot = frame.camera.fx * size_m / np.median(depths_m[is_shown])
        return cls._around(frame.rgb, pixels[is_shown], dot, turn)._replace(voxels=is_shown.sum())

    @classmethod
    def of_box(cls, rgb: np.ndarray, box: Sequence[int]) -> Self:
        """Returns the crop of a box, which is its left, top, right and bottom in pixels."""
        (left, top, right, bottom), (height, width) = box, rgb.shape[:2]
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            raise InputError(
                f"The box {left} {top} {right} {bottom} is not a left, top, right and bottom "
                f"within the picture's {width}x{height} pixels."
            )
        spread = np.indices((2 * PATCHES,) * 2).reshape(2, -1).T / (2 * PATCHES - 1)
        return cls._around(rgb, (left, top) + spread * (right - left, bottom - top), 1, np.eye(2))

    @classmethod
    def _around(cls, rgb: np.ndarray, pixels: np.ndarray, dot: float, turn: np.ndarray) -> Self:
        """Crops around dots of this width at these pixels, after turning the picture."""
        pixels = pixels @ turn.T
        low, high = np.percentile(pixels, [1, 99], axis=0)
        side = round(max(CONTEXT * ((high - low).max() + dot), MIN_SIDE * len(rgb)))
        corner = (low + high - side) / 2
        square = cv2.warpAffine(
            rgb, np.column_stack([turn, -corner]), (side, side), borderValue=GREY
        )
        method = cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC

        u, v = ((pixels - corner) * SIDE / side).astype(int).clip(0, SIDE - 1).T
        covered, width = np.zeros((SIDE, SIDE), np.float32), max(round(dot * SIDE / side), 8)
        covered[v, u] = 1
        grown = cv2.dilate(covered, np.ones((width, width), np.uint8))
        return cls(
            cv2.resize(square, (SIDE, SIDE), interpolation=method),
            cv2.resize(grown, (PATCHES, PATCHES), interpolation=cv2.INTER_AREA),
        )


def best_crops(
    views: Iterable[tuple[Frame, Pose]], points: np.ndarray, up: np.ndarray, size_m: float
) -> list[Crop]:
    """Returns the crops of some voxels from those views that show them most fully and sharply."""
    crops = filter(None, (Crop.of_points(*view, points, up, size_m) for view in views))
    return sorted(crops, key=lambda crop: -(crop.voxels**2) * crop.sharpness)[:KEPT_VIEWS]
