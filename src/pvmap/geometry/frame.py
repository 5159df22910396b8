"""The RGB-D frame that passes between stages, and ways to rectify and shrink it."""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import Pose
from pvmap.geometry.up import IMU_DEGREES, Up


@dataclass(frozen=True, eq=False)
class Frame:
    """A colour image and a depth image that is registered to it, but may have another size."""

    stamp_ns: int
    rgb: np.ndarray  # (height, width, 3) uint8
    depth: np.ndarray  # float32 metres along the optical axis; 0 is no reading
    camera: Camera  # of the colour image
    given_pose: Pose | None = None  # T_map_camera, where that comes with a recording
    up: Up | None = None  # in the optical frame, if a sensor or an earlier stage gives it

    def __post_init__(self) -> None:
        (height, width), (rows, columns) = self.rgb.shape[:2], self.depth.shape
        self.camera.check_size_of(self.rgb, "colour")
        if abs(columns * height - rows * width) > max(0.01 * rows * width, width + height):
            raise InputError(
                f"The depth image is {columns}x{rows}, another shape than the {width}x{height} "
                "colour image. Depth must be registered to colour."
            )

    @property
    def depth_camera(self) -> Camera:
        height, width = self.depth.shape
        return self.camera.subsampled(width, height)

    @property
    def given_up(self) -> Up | None:
        """The sensed up direction in the given poses' frame, or None without up or a pose."""
        if self.up is None or self.given_pose is None:
            return None
        return self.up.turned(self.given_pose).snapped(IMU_DEGREES)

    @property
    def fingerprint(self) -> str:
        """An id that tells frames apart even if stamps do not, as in numbered folders."""
        return f"{self.stamp_ns} {zlib.crc32(self.depth.tobytes())}"

    @cached_property
    def points(self) -> np.ndarray:
        """The organised cloud in the optical frame, at the depth image's size."""
        return self.depth_camera.back_project(self.depth)

    @cached_property
    def colours(self) -> np.ndarray:
        """The colour image at the depth image's size: one colour for each of `points`."""
        return cv2.resize(self.rgb, self.depth.shape[::-1], interpolation=cv2.INTER_NEAREST)

    @cached_property
    def grey(self) -> np.ndarray:
        """The brightness of `colours`."""
        return cv2.cvtColor(self.colours, cv2.COLOR_RGB2GRAY)

    def rectified(self) -> "Frame":
        """Returns the frame without skew or lens distortion."""
        if self.camera == self.camera.rectified:
            return self
        rgb = rectified_colours(self.rgb, self.camera)
        depth = rectified_nearest(self.depth, self.depth_camera)
        return Frame(self.stamp_ns, rgb, depth, self.camera.rectified)

    def shrunk(self, max_colour_pixels: int, max_depth_pixels: int) -> "Frame":
        """Returns the frame with each image subsampled, by a whole factor, to fit its limit."""
        width, height = thinned_size(self.rgb, max_colour_pixels)
        rgb, camera = self.rgb, self.camera
        if width < camera.width:
            # The blur stands in for averaging, which would shift colour against the picked depth.
            step = round(camera.width / width) | 1
            smooth = cv2.blur(rgb, (step, step))
            rgb = cv2.resize(smooth, (width, height), interpolation=cv2.INTER_NEAREST)
            camera = camera.subsampled(width, height)
        size = thinned_size(self.depth, max_depth_pixels)
        depth = cv2.resize(self.depth, size, interpolation=cv2.INTER_NEAREST)
        return Frame(self.stamp_ns, rgb, depth, camera)

    def thinned(self, max_pixels: int) -> "Frame":
        """Returns every nth pixel of both images. Unlike `shrunk`, it does not smooth colour."""
        size = thinned_size(self.depth, max_pixels)
        rgb, depth = (
            cv2.resize(image, size, interpolation=cv2.INTER_NEAREST)
            for image in (self.rgb, self.depth)
        )
        return Frame(self.stamp_ns, rgb, depth, self.camera.subsampled(*size))


def depth_in_metres(raw: np.ndarray, units_per_metre: float = 1.0) -> np.ndarray:
    """Converts depth to float32 metres. NaN, infinite and negative readings become 0."""
    depth = np.divide(raw, units_per_metre, dtype=np.float32)
    np.fmax(depth, 0, out=depth)  # unlike maximum, it ignores NaN
    if depth.max(initial=0) == np.inf:
        depth[depth == np.inf] = 0
    return depth


def rectified_colours(image: np.ndarray, lens: Camera, pinhole: Camera | None = None) -> np.ndarray:
    """Warps an image taken through `lens` to `pinhole`, by default `lens.rectified`."""
    if (pinhole := pinhole or lens.rectified) == lens:
        return image
    return cv2.remap(image, *_rectifying_maps(lens, pinhole), cv2.INTER_LINEAR)


def rectified_nearest(image: np.ndarray, camera: Camera) -> np.ndarray:
    """Rectifies by nearest neighbour, for depths and class ids, which must not be blended."""
    return cv2.remap(image, *_rectifying_maps(camera, camera.rectified), cv2.INTER_NEAREST)


def thinned_size(image: np.ndarray, max_pixels: int) -> tuple[int, int]:
    """Returns the (width, height) after dividing by a whole factor to fit `max_pixels`."""
    height, width = image.shape[:2]
    step = math.ceil(math.sqrt(height * width / max_pixels))
    return width // step, height // step


@lru_cache(maxsize=4)
def _rectifying_maps(lens: Camera, pinhole: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Returns the maps for `cv2.remap`: where each pixel of `pinhole` lies in `lens`."""
    rays = pinhole.back_project(np.ones((pinhole.height, pinhole.width), np.float32))
    pixels = lens.project(rays).astype(np.float32)
    return pixels[..., 0].copy(), pixels[..., 1].copy()
