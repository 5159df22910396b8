"""Clouds in metres with z up, from the data that is at hand."""

from itertools import islice

import numpy as np

from pvmap.geometry.cloud import Cloud
from pvmap.geometry.poses import transform
from pvmap.geometry.surface import levelling_rotation, surface_normals, up_direction
from pvmap.io.clouds.files import cloud_parts
from pvmap.recordings.opening import open_recording
from pvmap.settings import SlamSettings
from pvmap.simulation.demo_room import DemoRoom
from pvmap.training.clouds.datasets import levelling_of
from pvmap.training.datasets import open_dataset


def seen(frame, pose):
    near = ((frame.depth > 0) & (frame.depth < 5))[::2, ::2]
    return Cloud(transform(pose, frame.points[::2, ::2][near]), frame.colours[::2, ::2][near])


def fused(clouds):
    """One point for each 2 cm."""
    points, colours = (np.vstack([getattr(c, a) for c in clouds]) for a in ("points", "colours"))
    cells = np.floor(points / 0.02).astype(np.int64) @ (1 << np.array([40, 20, 0]))
    kept = np.unique(cells, return_index=True)[1]
    return Cloud(points[kept], colours[kept])


def stretches(name, views):
    """The whole walk, thirds, short stretches and single views."""
    for kind, count, length in (("walk", 1, 1), ("walk", 3, 3), ("stretch", 6, 12), ("view", 6, 0)):
        for start in np.linspace(0, len(views), count, endpoint=False).astype(int):
            part = views[start : start + (len(views) // length if length else 1)]
            yield f"{name} {kind} {start}+{len(part)}", fused(part)


def recorded(folder, step):
    recording = open_recording(folder, slam=SlamSettings(poses=str(folder / "groundtruth.txt")))
    frames = list(islice(recording, 0, None, step))
    level = np.eye(4)
    if folder.name == "redkitchen":  # its poses are in the first optical frame
        normals = [
            surface_normals(f.points[::4, ::4].copy()) @ f.given_pose[:3, :3].T for f in frames
        ]
        level[:3, :3] = levelling_rotation(up_direction(np.array(normals)))
    return stretches(folder.name, [seen(frame, level @ frame.given_pose) for frame in frames])


def generated():
    room = DemoRoom(36)
    views = [seen(view.frame, view.pose) for view in map(room.view, range(len(room)))]
    yield from stretches("room", views)
    whole = fused(views)
    low = whole.points[:, 2] < 2
    yield "room without ceiling", Cloud(whole.points[low], whole.colours[low])
    for name, shifts in {
        "three storeys": [(0, 0, 3 * z) for z in range(3)],
        "building": [(6.5 * x, 6 * y, 3 * z) for x, y, z in np.ndindex(3, 2, 2)],
    }.items():
        yield f"room {name}", fused([Cloud(whole.points + s, whole.colours) for s in shifts])


def single_frames(folder):
    """Train frames that the network has not seen."""
    dataset = open_dataset(folder)
    for sample in dataset.split("train")[705::3]:
        frame = dataset.frame(sample)
        points = frame.points[frame.depth > 0] @ levelling_of(frame).T
        yield f"nyuv2 view {sample.name}", Cloud(points, frame.colours[frame.depth > 0])


def streets(folder):
    for scan in sorted(folder.glob("*/velodyne/*.bin")):
        points = next(cloud_parts(scan)).points
        yield f"street {scan.parts[-3]}", Cloud(points)
        yield f"street {scan.parts[-3]} near", Cloud(points[np.hypot(*points.T[:2]) < 15])
        yield f"street {scan.parts[-3]} ahead", Cloud(points[points[:, 0] > np.abs(points[:, 1])])


def close_ups(clouds):
    """About 2 m across, without the floor."""
    random = np.random.default_rng(1)
    for name, cloud in clouds:
        high = cloud.points[cloud.points[:, 2] > np.percentile(cloud.points[:, 2], 1) + 0.4]
        if len(high) >= 1000:
            centre = high[random.integers(len(high))]
            near = high[np.linalg.norm(high - centre, axis=1) < random.uniform(0.7, 1.3)]
            if len(near) > 2000:
                yield f"{name} close", Cloud(near)


def for_tuning(data):
    yield from generated()
    yield from (walks := [*recorded(data / "tum_fr1_rpy", 12), *recorded(data / "redkitchen", 7)])
    yield from (frames := list(single_frames(data / "nyuv2")))
    yield from streets(data / "semantickitti")
    yield from close_ups(walks + frames[::3])


def held_out(data):
    yield from recorded(data / "apartment", 2)
    yield from recorded(data / "tum_fr1_desk", 6)
