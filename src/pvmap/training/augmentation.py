"""Data augmentation: other views of a labelled frame, as other cameras might have taken them."""

from dataclasses import replace

import cv2
import numpy as np
from pydantic import Field, PositiveFloat
from scipy.spatial.transform import Rotation

from pvmap.common.text_files import Strict
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.training.low_view import from_below

BORDER = 1 / 64  # of each side: NYUv2's white border is narrower than this


class Augmentation(Strict):
    """A recipe's augmentation settings. Chances are per view, and every second view is mirrored."""

    views: int = Field(6, ge=1, le=1000)  # of each frame, the first of them unchanged
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.8, 1.4)
    roll_chance: float = Field(0.3, ge=0, le=1)
    roll_deg: float = Field(30, ge=0, le=180)
    exposure: float = Field(0.25, ge=0, le=1)
    blur_chance: float = Field(0.2, ge=0, le=1)
    hole_chance: float = Field(0.5, ge=0, le=1)
    low_chance: float = Field(0, ge=0, le=1)  # of a view from near the floor, if the floor shows


def augmented(
    frame: Frame, labels: np.ndarray, how: Augmentation, mirror: bool, rng: np.random.Generator
) -> tuple[Frame, np.ndarray]:
    """Returns a frame and its labels with random zoom, roll, exposure, blur and depth holes."""
    zoom = np.exp(rng.uniform(*np.log(how.zoom)))
    frame = without_border(frame)
    if rng.random() < how.low_chance:
        low = from_below(frame, labels, rng.uniform(0.2, 0.7), rng.uniform(-5, 12))
        frame, labels = low or (frame, labels)
    roll_deg = rng.uniform(-1, 1) * how.roll_deg * (rng.random() < how.roll_chance)
    frame, labels = reframed(frame, labels, zoom, roll_deg, mirror, rng.uniform(-1, 1, 2))
    gain = np.exp(how.exposure * (rng.normal() + 0.2 * rng.normal(size=3)))
    gamma = np.exp(0.6 * how.exposure * rng.normal())
    tones = 255 * np.clip(np.linspace(0, 1, 256)[:, None] ** gamma * gain, 0, 1)
    rgb, depth = cv2.LUT(frame.rgb, tones.round().astype(np.uint8)[None]), frame.depth
    if rng.random() < how.blur_chance:
        rgb = motion_blurred(rgb, rng.uniform(0.005, 0.025), rng)
    if rng.random() < how.hole_chance:
        depth = with_holes(depth, rng.uniform(0, 0.5), rng)
    return Frame(frame.stamp_ns, rgb, depth, frame.camera), labels


def without_border(frame: Frame) -> Frame:
    """Replaces the picture's rim by a mirror image of what lies inside it.

    NYUv2's rim is white, and would become a stripe across any view that reaches past it.
    """
    rows, columns = (int(BORDER * side) + 1 for side in frame.rgb.shape[:2])
    inner = frame.rgb[rows:-rows, columns:-columns]
    rgb = cv2.copyMakeBorder(inner, rows, rows, columns, columns, cv2.BORDER_REFLECT)
    return replace(frame, rgb=rgb)


def reframed(
    frame: Frame,
    labels: np.ndarray,
    zoom: float = 1,
    roll_deg: float = 0,
    mirror: bool = False,
    shift: np.ndarray | tuple[float, float] = (0, 0),
    size: tuple[int, int] | None = None,
) -> tuple[Frame, np.ndarray]:
    """Returns a frame and its labels as another pinhole camera at the same place would see them.

    At zoom 1 the old image just fills the new `size`. `shift`, from -1 to 1, moves it across the
    difference between the two sizes.
    """
    old = frame.camera
    width, height = size or (old.width, old.height)
    scale = zoom * max(width / old.width, height / old.height)
    slack = np.abs(scale * np.array([old.width, old.height]) - (width, height)) / 2
    turn = Rotation.from_euler("z", roll_deg, degrees=True).as_matrix()
    turn = turn @ np.diag([-1 if mirror else 1, 1, 1])
    off_centre = turn[:2, :2] @ (old.cx - (old.width - 1) / 2, old.cy - (old.height - 1) / 2)
    cx, cy = np.array([width - 1, height - 1]) / 2 + scale * off_centre + slack * shift
    new = Camera(width, height, scale * old.fx, scale * old.fy, cx, cy)

    def warp(image: np.ndarray, camera: Camera, flags: int, border: int) -> np.ndarray:
        affine = (new.matrix @ turn @ np.linalg.inv(camera.matrix))[:2]
        return cv2.warpAffine(image, affine, (width, height), flags=flags, borderMode=border)

    rgb = warp(frame.rgb, old, cv2.INTER_LINEAR, cv2.BORDER_REFLECT)
    depth = warp(frame.depth, frame.depth_camera, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    labels = warp(labels, old, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    return Frame(frame.stamp_ns, rgb, depth, new), labels


def motion_blurred(rgb: np.ndarray, share_of_width: float, rng: np.random.Generator) -> np.ndarray:
    """Blurs an image along a random direction, over a share of its width."""
    reach = max(round(share_of_width * rgb.shape[1] / 2), 1)
    angle = rng.uniform(0, np.pi)
    u, v = round(reach * np.cos(angle)), round(reach * np.sin(angle))
    streak = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    cv2.line(streak, (reach - u, reach - v), (reach + u, reach + v), [1.0])
    return cv2.filter2D(rgb, -1, streak / streak.sum())


def with_holes(depth: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Removes a share of the depth as cameras do: in patches, at edges, far away and as speckle."""
    size = depth.shape[::-1]
    risk: np.ndarray = cv2.resize(rng.normal(size=(9, 12)), size, interpolation=cv2.INTER_CUBIC)
    outline = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((size[0] // 160 + 1,) * 2))
    risk += 2 * rng.random() * (outline > 0.05 * depth) + 0.4 * rng.random() * depth
    risk += rng.random() ** 3 * 2 * rng.standard_normal(depth.shape, np.float32)
    return np.where(risk > np.quantile(risk[::3, ::3], 1 - share), np.float32(0), depth)
