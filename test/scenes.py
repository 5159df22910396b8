"""Analytic scenes made of boxes, with z up and the floor at zero, and a camera with flaws."""

from dataclasses import dataclass, replace

import cv2
import numba
import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import interpolate, make_pose, motion_between

CAMERA = Camera(320, 240, 260, 260, 159.5, 119.5)
LOOKING_ALONG_X = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
WALL, FLOOR, CABINET, CHAIR, TABLE, CEILING, BOX, PERSON = 1, 2, 3, 5, 7, 22, 29, 31
HEIGHT_M, REACH_M = 2.6, 7.0


def camera_pose(x=0.0, y=0.0, z=1.2, left=0.0, down=0.0, roll=0.0):
    """T_scene_camera from metres and degrees."""
    turn = Rotation.from_euler("ZYX", [left, down, roll], degrees=True)
    return make_pose([x, y, z], turn * LOOKING_ALONG_X)


def box(x, y, z, label=BOX, pattern=1):
    """From three ranges. Boxes with one pattern look alike; pattern 0 is plain."""
    return [x[0], y[0], z[0], x[1], y[1], z[1], label, pattern]


def room(x=(-2, 2), y=(-2, 2), textured=True, pattern=1):
    z, sides = (0, HEIGHT_M), [(-0.1, 0), (0, 0.1)]
    boxes = [
        box(x, y, (-0.1, 0), FLOOR),
        box(x, y, (HEIGHT_M, HEIGHT_M + 0.1), CEILING),
        *(box(np.add(side, end), y, z, WALL) for side, end in zip(sides, x, strict=True)),
        *(box(x, np.add(side, end), z, WALL) for side, end in zip(sides, y, strict=True)),
    ]
    return [[*each[:7], textured * (10 * pattern + i)] for i, each in enumerate(boxes)]


def flat(rooms_long=2, rooms_wide=2):
    """Furnished rooms of 4 x 4 m, with a door in the middle of each inner wall."""
    boxes, random = room((0, 4 * rooms_long), (0, 4 * rooms_wide)), np.random.default_rng(0)
    for x, y in 4 * np.array(list(np.ndindex(rooms_long, rooms_wide))):
        for part in ((0, 1.4), (2.6, 4)):
            boxes.append(box((x - 0.05, x + 0.05), y + np.array(part), (0, HEIGHT_M), WALL))
            boxes.append(box(x + np.array(part), (y - 0.05, y + 0.05), (0, HEIGHT_M), WALL))
        for corner in np.ndindex(2, 2):
            low = (x, y) + 2.7 * np.array(corner) + random.uniform(0.1, 0.5, 2)
            high, height = low + random.uniform(0.4, 0.8, 2), random.uniform(0.4, 1.6)
            label = random.choice([CABINET, TABLE, CHAIR, BOX])
            boxes.append(box(*zip(low, high, strict=True), (0, height), label))
    return [[*each[:7], 100 + i] for i, each in enumerate(boxes)]


def walk(waypoints, step_m=0.08, step_degrees=5):
    path = [waypoints[0]]
    for start, end in zip(waypoints, waypoints[1:]):  # noqa: B905, RUF007
        distance_m, turn_degrees = motion_between(start, end)
        steps = max(round(max(distance_m / step_m, turn_degrees / step_degrees)), 1)
        path += [interpolate(start, end, (i + 1) / steps) for i in range(steps)]
    return path


def round_the_flat(z=1.2, down=15, **steps):
    """Through the four rooms of `flat()`, and on past the start."""
    corners = [(2, 2), (6, 2), (6, 6), (2, 6), (2, 2)]
    stops = [(*at, 90 * (i + turned - 1)) for i, at in enumerate(corners) for turned in (0, 1)]
    stops = [*stops[1:], (3.5, 2, 0)]
    return walk([camera_pose(x, y, z, left, down) for x, y, left in stops], **steps)


@dataclass(frozen=True)
class Sensor:
    camera: Camera = CAMERA
    noise: float = 0.0015  # of the depth, in metres at one metre
    focal_error: float = 0.0  # of the calibration, which makes odometry drift
    tilt: float = 0.0  # the depth's relative error at the right border, likewise

    def shoot(self, boxes, pose, index=0):
        """Frame `index` of a 10 Hz recording, and its true labels."""
        camera, random = self.camera, np.random.default_rng(index)
        lens = replace(
            camera, fx=camera.fx * (1 + self.focal_error), fy=camera.fy * (1 + self.focal_error)
        )
        rays = lens.back_project(np.ones((camera.height, camera.width), np.float32))
        boxes, at = np.array(boxes, float), pose[:3, 3]
        near = np.abs(at - np.clip(at, boxes[:, :3], boxes[:, 3:6])).max(axis=1) < REACH_M
        depth, grey, labels = _cast(boxes[near], at.copy(), cv2.transform(rays, pose[:3, :3]))
        grey = cv2.GaussianBlur(grey, (3, 3), 0.6) + 2 * random.standard_normal(grey.shape, "f4")
        depth *= 1 + self.tilt * np.linspace(-1, 1, camera.width, dtype="f4")
        depth += self.noise * random.standard_normal(depth.shape, "f4") * depth**2
        rgb = cv2.cvtColor(grey.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)
        return Frame(10**9 + index * 10**8, rgb, depth * (depth < REACH_M), camera), labels

    def film(self, boxes, path, first=0):
        return [self.shoot(boxes, pose, index)[0] for index, pose in enumerate(path, first)]


film = Sensor().film


def stereo_like(depth, index=0):
    """Adds noise that is even in disparity, 2.5 cm at 2 m, and alike in nearby pixels."""
    random, (height, width) = np.random.default_rng(index), depth.shape
    disparity = 1 / depth.clip(0.1)
    for across, spread in ((106, 0.003), (32, 0.005), (8, 0.003)):
        coarse = random.standard_normal((across * height // width + 1, across + 1), "f4")
        disparity += spread * cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return (depth > 0) / disparity.clip(0.05)


def ramp(x, y, z, label=FLOOR, rise_m=0.01):
    """Thin steps that climb along x, from the first of each range to the second."""
    count = round((z[1] - z[0]) / rise_m)
    starts, tops = np.linspace(*x, count + 1)[:-1], np.linspace(*z, count + 1)[1:]
    return [box((at, x[1]), y, (z[0], top), label) for at, top in zip(starts, tops, strict=True)]


def lidar_pose(x=0.0, left=0.0, roll=0.0):
    return make_pose([x, 0, 1.2], Rotation.from_euler("ZYX", [left, 0, roll], degrees=True))


def scan(boxes, pose):
    """The points of a LiDAR with 128 rings over 90 degrees, in its own frame."""
    up, around = np.meshgrid(np.linspace(-0.78, 0.78, 128), np.linspace(0, 2 * np.pi, 720))
    rays = np.dstack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    in_scene = (rays @ pose[:3, :3].T).astype(np.float32)
    ranges, _, _ = _cast(np.array(boxes, float), pose[:3, 3].copy(), in_scene)
    return (rays * ranges[..., None]).reshape(-1, 3).astype(np.float32)


def rolled(frame, pose, degrees):
    """The view and its pose after a turn about the optical axis. Only quarter turns show it all."""
    turn, camera = (
        make_pose((0, 0, 0), Rotation.from_euler("z", degrees, degrees=True)),
        frame.camera,
    )
    if degrees % 180 == 90:
        camera = replace(
            camera, width=camera.height, height=camera.width, fx=camera.fy, fy=camera.fx
        )
    middle = np.array([frame.camera.width, frame.camera.height]) / 2 - 0.5
    offset = turn[:2, :2].T @ ((frame.camera.cx, frame.camera.cy) - middle)
    cx, cy = (offset + np.array([camera.width, camera.height]) / 2 - 0.5).tolist()
    camera, step = replace(camera, cx=cx, cy=cy), frame.camera.width // frame.depth.shape[1]

    def warped(image, old, new, flags):
        affine = new.matrix @ turn[:3, :3].T @ np.linalg.inv(old.matrix)
        return cv2.warpAffine(image, affine[:2], (new.width, new.height), flags=flags)

    rgb = warped(frame.rgb, frame.camera, camera, cv2.INTER_LINEAR)
    coarse = camera.subsampled(camera.width // step, camera.height // step)
    depth = warped(frame.depth, frame.depth_camera, coarse, cv2.INTER_NEAREST)
    return Frame(frame.stamp_ns, rgb, depth, camera), pose @ turn


def covered(frame):
    return replace(frame, rgb=np.zeros_like(frame.rgb), depth=np.zeros_like(frame.depth))


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _cast(boxes, origin, rays):
    rows, columns, _ = rays.shape
    depth, grey = np.zeros((rows, columns), np.float32), np.zeros((rows, columns), np.float32)
    labels = np.zeros((rows, columns), np.uint8)
    lows, highs = (
        (boxes[:, :3] - origin).astype(np.float32),
        (boxes[:, 3:6] - origin).astype(np.float32),
    )
    nearest, hit = np.empty(columns, np.float32), np.empty(columns, np.int32)
    for v in range(rows):
        slowness = np.ascontiguousarray((1 / (rays[v] + np.float32(1e-9))).T)
        nearest[:], hit[:] = 1e6, -1
        for b in range(len(boxes)):
            for u in range(columns):
                enter, leave = np.float32(0), np.float32(1e6)
                for axis in range(3):
                    one, other = (
                        lows[b, axis] * slowness[axis, u],
                        highs[b, axis] * slowness[axis, u],
                    )
                    enter, leave = max(enter, min(one, other)), min(leave, max(one, other))
                if 0 < enter < min(leave, nearest[u]):
                    nearest[u], hit[u] = enter, b
        for u in np.flatnonzero(hit >= 0):
            b, t = hit[u], nearest[u]
            depth[v, u], labels[v, u], grey[v, u] = t, boxes[b, 6], 40 if boxes[b, 7] else 128
            for tile_m in (0.11, 0.37) if boxes[b, 7] else (0.0, 0.0):
                mixed = int(boxes[b, 7])
                for axis in range(3):  # the pattern moves with its box
                    cell = (rays[v, u, axis] * t - lows[b, axis] + 0.013) / max(tile_m, 0.1)
                    mixed = (mixed * 31 + int(cell) + 7) * 2654435761 % 4294967291
                grey[v, u] += (mixed * (mixed >> 9) >> 7) % 90 if tile_m else 0
    return depth, grey, labels
