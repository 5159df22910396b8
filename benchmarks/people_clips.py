"""People cut from NYUv2's pictures, with their depth, and drawn into clips of real recordings."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from pvmap.io.stamped_lists import read_trajectory
from pvmap.recordings.opening import open_recording
from pvmap.settings import InputSettings

PERSON, MIN_PIXELS, MAX_RELIEF_M = 31, 12_000, 0.15
CLIP_S, NEAREST_M = 4.0, 0.5
SHARE = 0.5  # of the view, at the most
# Clips' starts, in seconds. The method was designed on `train`, and is scored on `test`.
STARTS_S = {
    "train": {"tum_fr1_rpy": (1, 13), "tum_fr1_desk": (1, 11), "redkitchen": (1, 17)},
    "test": {"tum_fr1_rpy": (7, 19), "tum_fr1_desk": (6, 16), "redkitchen": (9, 25)},
}


class Motion(NamedTuple):
    """A person's way through a clip, as evenly spaced waypoints."""

    across: tuple[float, ...]  # from the middle of the view, in widths of the view
    away: tuple[float, ...]  # as a share of the scene's median depth
    fixed_at: float | None = None  # the part of the clip whose view is meant; None for each frame's


MOTIONS = {
    "crosses slowly": Motion((-0.9, 0.9), (0.6,)),
    "hurries to and fro": Motion((1, -1, 1), (0.5,)),
    "crosses the room": Motion((0.9, -0.9), (0.7,), fixed_at=0.5),
    "comes near": Motion((0.7, 0.1, 0, -0.8), (1.0, 0.6, 0.5, 0.5)),
    "creeps off from the first frame": Motion((0, 0.5), (0.6,)),
    "walks ahead from the first frame": Motion((0, -0.15, 0.15, -0.15, 0), (0.6, 0.7, 0.6)),
    "stands, then leaves": Motion((0, 0, 0, -0.5, -1), (0.6,), fixed_at=0.25),
}


@dataclass(frozen=True)
class Cutout:
    """A person's picture, and how far each pixel lies behind their middle. It is NaN off them."""

    rgb: np.ndarray
    relief_m: np.ndarray

    def drawn_into(self, frame, T_camera_person, height_m):
        """Returns the frame with the person in it, and the mask of them in its depth image."""
        rows, columns = self.relief_m.shape
        size = height_m / rows
        centred = [[size, 0, -size * columns / 2], [0, size, -size * rows / 3], [0, 0, 1]]
        to_camera = T_camera_person[:3, [0, 1, 3]] @ centred
        v, u = np.indices((rows, columns))
        depth = np.float32(to_camera[2, 0] * u + to_camera[2, 1] * v + to_camera[2, 2])

        def warped(image, camera, flags):
            homography, size = camera.matrix @ to_camera, (camera.width, camera.height)
            return cv2.warpPerspective(image, homography, size, flags=flags)

        depth = warped(depth + self.relief_m, frame.depth_camera, cv2.INTER_NEAREST)
        depth += 0.0015 * depth**2 * np.random.default_rng(frame.stamp_ns).normal(size=depth.shape)
        mask = (depth > 0.2) & ((depth < frame.depth) | (frame.depth == 0))
        shown = cv2.resize(np.uint8(mask), frame.rgb.shape[1::-1])[..., None]
        rgb = np.where(shown, warped(self.rgb, frame.camera, cv2.INTER_LINEAR), frame.rgb)
        return replace(frame, rgb=rgb, depth=np.where(mask, depth, frame.depth)), mask


def cutouts(nyu, split):
    """Yields the largest person of each picture of a split, if they are large and upright."""
    for number in map(int, (nyu / f"{split}.txt").read_text().split()):
        people = np.uint8(cv2.imread(str(nyu / f"labels/{number:04}.png"), 0) == PERSON)
        if people.sum() < MIN_PIXELS:
            continue
        _, parts, stats, _ = cv2.connectedComponentsWithStats(people)
        left, top, width, height, pixels = stats[largest := 1 + stats[1:, 4].argmax()]
        if pixels >= MIN_PIXELS and height > width:
            box = np.s_[top : top + height, left : left + width]
            depth = cv2.imread(str(nyu / f"depth/{number:04}.png"), cv2.IMREAD_UNCHANGED)
            depth = cv2.resize(np.float32(depth / 1000), people.shape[::-1])[box]
            mask = parts[box] == largest
            relief = (depth - np.median(depth[mask])).clip(-MAX_RELIEF_M, MAX_RELIEF_M)
            rgb = cv2.imread(str(nyu / f"rgb/{number:04}.jpg"))[box][..., ::-1].copy()
            yield Cutout(rgb, np.where(mask, relief, np.float32("nan")))


def clips(data, split):
    """Yields each clip's name, frames and reference poses."""
    for name, starts_s in STARTS_S[split].items():
        reference = read_trajectory(data / name / "groundtruth.txt")
        for start_s in starts_s:
            span = InputSettings(start_s=start_s, end_s=start_s + CLIP_S)
            frames = list(open_recording(data / name, span))
            yield f"`{name}` at {start_s} s", frames, [reference.at(f.stamp_ns) for f in frames]


def with_person(frames, poses, person, motion):
    """Returns each frame with the person in it, and its mask. They are sized to fill `SHARE`."""
    scene_m = np.median([np.median(frame.depth[frame.depth > 0]) for frame in frames])
    width = frames[0].camera.width / frames[0].camera.fx
    times = np.linspace(0, 1, len(frames))
    across, away = (np.interp(times, np.linspace(0, 1, len(way)), way) for way in motion[:2])
    away_m = np.maximum(away * scene_m, NEAREST_M)
    places = np.tile(np.eye(4), (len(frames), 1, 1))
    places[:, 0, 3], places[:, 2, 3] = across * width * away_m, away_m
    if motion.fixed_at is not None:
        places = np.linalg.inv(poses) @ poses[int(motion.fixed_at * len(poses))] @ places

    def drawn(height_m, step=1):
        pairs = zip(frames[::step], places[::step], strict=True)
        return [person.drawn_into(frame, place, height_m) for frame, place in pairs]

    low_m, high_m = 0.3, 4.0
    for _ in range(6):
        height_m = (low_m + high_m) / 2
        fits = max(mask.mean() for _, mask in drawn(height_m, len(frames) // 12)) < SHARE
        low_m, high_m = (height_m, high_m) if fits else (low_m, height_m)
    return drawn(low_m)
