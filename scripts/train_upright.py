"""Trains the network that finds a cloud's up and unit.

    python scripts/train_upright.py NYUV2 models/upright.npz

It needs no labels: each scene is upright and in metres, and is also shown turned and scaled. The
scenes are made of NYUv2's train frames, less the last 95, of the demo room, and of boxes and balls.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import open3d as o3d
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from pvmap.geometry.poses import transform
from pvmap.networks.cloud_up.network import UprightNet
from pvmap.networks.cloud_up.search import axes_of
from pvmap.networks.cloud_up.spin_images import Region
from pvmap.networks.spherical.windows import turn_about_z
from pvmap.simulation.demo_room import DemoRoom
from pvmap.training.clouds.datasets import levelling_of
from pvmap.training.datasets import open_dataset

FRAMES, SCENES, IMAGES, EPOCHS, BATCH = 700, 3000, 24, 24, 16
random = np.random.default_rng(0)


def chance(share):
    return random.random() < share


def real_views(folder):
    """Returns levelled, organised clouds, each with a mask of the points away from depth edges."""
    dataset, views = open_dataset(folder), []
    for frame in map(dataset.frame, dataset.split("train")[:FRAMES]):
        jumps = cv2.morphologyEx(frame.depth, cv2.MORPH_GRADIENT, np.ones((3, 3)))
        points = (frame.points @ levelling_of(frame).T).astype(np.float32)
        views.append((points[::2, ::2].copy(), (jumps < 0.05 * frame.depth)[::2, ::2].copy()))
    return views


def one_view(views, narrow=0.0):
    """Returns the points of a random view, cropped with the chance `narrow`."""
    points, sharp = views[random.integers(len(views))]
    kept = (sharp | chance(0.25)) & (np.linalg.norm(points, axis=2) > 0)
    if chance(narrow):
        top, left = random.integers(50), random.integers(60)
        points, kept = points[top:, left : left + 100], kept[top:, left : left + 100]
    return points[kept] if kept.sum() > 1000 else one_view(views, narrow)


def joined_views(views):
    """Returns two to four views on one floor, each looking in another direction."""
    parts = []
    for side in random.permutation(4)[: random.integers(2, 5)]:
        x, y, z = (points := one_view(views)).T
        patches = Region.around(points, points[0]).patches
        corner = (np.percentile(x, 2) - random.uniform(-0.5, 1), y.mean(), np.percentile(z, 1))
        turn = turn_about_z(side * np.pi / 2) @ patches.aligning_rotation()
        parts.append((points - corner) @ turn.T)
    return np.vstack(parts)


def close_up(points):
    """Crops the points to those around a desk, a counter or another raised, level surface."""
    points = points[random.permutation(len(points))]
    patches = Region.around(points, points[0]).patches
    places = patches.points + points[0]
    raised = places[:, 2] > np.percentile(points[:, 2], 1) + 0.4
    tops = places[raised & (np.abs(patches.normals[:, 2]) > 0.95)]
    centre = random.choice(tops) if len(tops) > 20 else points[0]
    near = np.linalg.norm((points - centre)[:, :2], axis=1) < random.uniform(0.6, 1.6)
    near &= points[:, 2] < centre[2] + random.uniform(0.3, 1.2)
    near &= points[:, 2] > centre[2] - random.uniform(0.1, 1.5)
    return points[near] if near.sum() > 700 else points


def building(rooms):
    """Returns a grid of rooms, side by side and on several storeys."""
    storey_m, parts = random.uniform(2.7, 3.6), []
    for x, y, z in np.ndindex(*random.integers(1, [3, 3, 4])):
        points = rooms()
        points = points - np.percentile(points, 1, axis=0)
        points = points[(points < (6, 5.5, storey_m - 0.2)).all(axis=1)]
        parts.append(points + np.array([6 * x, 5.5 * y, storey_m * z]))
    return np.vstack(parts)


def open_scene():
    """Returns a simulated LiDAR scan of a street or a hall, or of land from the air."""
    kind = random.choice(["street", "hall", "air"], p=[0.5, 0.2, 0.3])
    half_m = random.uniform(*{"street": (15, 60), "hall": (6, 25), "air": (20, 150)}[kind])
    scene, Mesh = o3d.t.geometry.RaycastingScene(), o3d.geometry.TriangleMesh

    def add(mesh, place):
        return scene.add_triangles(o3d.t.geometry.TriangleMesh.from_legacy(mesh.translate(place)))

    def box(low, high, count, z=0.0):
        for _ in range(random.integers(count)):
            add(Mesh.create_box(*random.uniform(low, high)), (*somewhere(), z))

    def somewhere():
        return random.uniform(-1, 1, 2) * (half_m, half_m if kind == "air" else half_m / 2)

    top_m, crowns = random.uniform(3.5, 12) if kind == "hall" else -1, []
    add(Mesh.create_box(2 * half_m, 2 * half_m, abs(top_m)), (-half_m, -half_m, min(top_m, 0)))
    box((0.1, 0.1, 2), (0.4, 0.4, 7), 20)
    box((0.4, 0.4, 0.4), (1.5, 1.5, 1.8), 30)
    if kind == "hall":
        box((2, 0.6, 1.8), (10, 1.5, top_m - 1), 12)
    else:
        box((3.8, 1.6, 1.0), (4.8, 1.9, 1.6), 25, z=0.2)
        box((6, 6, 3), (25, 14, 18), 10)
        box((4, 0.2, 0.8), (20, 1, 2.2), 10)
        for radius in random.uniform(0.6, 5, random.integers(60)):
            place, height = somewhere(), radius * random.uniform(0.5, 2.2)
            crowns.append(add(Mesh.create_sphere(radius, 5), (*place, height)))
            add(Mesh.create_box(0.3, 0.3, height), (*place, 0))
    if kind == "air":
        origins = np.c_[random.uniform(-half_m, half_m, (80_000, 2)), np.full(80_000, 40)]
        rays = np.c_[random.normal(0, 0.15, (80_000, 2)), -np.ones(80_000)]
    else:
        low, high, rings = random.uniform(-30, -15), random.choice([2, 15, 45]), 64
        pitch = np.radians(np.linspace(low, high, rings))[random.integers(rings, size=80_000)]
        yaw = random.uniform(0, random.choice([1.6, 6.3, 6.3]), 80_000)
        rays = np.c_[np.cos(yaw), np.sin(yaw), np.tan(pitch)]
        path = random.uniform(-half_m, half_m, 80_000) * chance(0.4) / 2
        origins = np.c_[path, 0 * path, np.full(80_000, random.uniform(0.5, 2.2))]
    hits = scene.cast_rays(np.c_[origins, rays].astype("f4"), nthreads=1)
    points = origins + rays * np.nan_to_num(hits["t_hit"].numpy(), posinf=0)[:, None]
    leafy = np.isin(hits["geometry_ids"].numpy(), crowns)
    points[leafy] += random.normal(0, 0.3, (leafy.sum(), 3))
    points = points[np.isfinite(hits["t_hit"].numpy())]
    if len(points) < 5000 or np.ptp(points[:, :2], axis=0).min() < 8:  # from inside a box
        return open_scene()
    if kind != "hall":
        hills = np.sin(points[:, :2] / random.uniform(8, 30, 2)).sum(axis=1)
        points[:, 2] += random.uniform(0, 2 if kind == "air" else 0.4) * hills
    return points


def scenes(folder):
    """Yields upright scenes in metres, with random crops, noise, holes and downsampling."""
    views, room = real_views(folder), DemoRoom(24)
    walk = [
        transform(view.pose, view.frame.points[::2, ::2][view.frame.depth[::2, ::2] > 0])
        for view in map(room.view, range(len(room)))
    ]

    def demo():
        return np.vstack([walk[i] for i in random.permutation(24)[: random.integers(1, 12)]])

    generators = {
        lambda: one_view(views, narrow=0.35): 0.38,
        lambda: close_up(one_view(views)): 0.25,
        lambda: joined_views(views): 0.16,
        demo: 0.04,
        lambda: building(demo if chance(0.4) else lambda: joined_views(views)): 0.04,
        open_scene: 0.13,
    }
    for generator in random.choice(list(generators), SCENES, p=list(generators.values())):
        points = generator()
        if generator is not open_scene:
            heights = points[:, 2] - np.percentile(points[:, 2], 1)
            kept = (heights < random.uniform(1.4, 2.3)) | chance(0.8)
            kept &= (heights > random.uniform(0.1, 0.7)) | chance(0.8)
            points = points[kept] if kept.sum() > 1000 else points
        points = points[random.permutation(len(points))[:100_000]] * random.uniform(0.88, 1.12)
        points += random.normal(0, random.uniform(0, 0.015), points.shape)
        if chance(0.3):  # views that were fused with poor poses
            points += random.normal(0, 0.02, (3, 3))[random.integers(3, size=len(points))]
        if chance(0.3):  # where the sensor had no reading
            waves = np.sin(points @ random.normal(0, 3, (3, 6)) + random.uniform(0, 6.3, 6))
            points = points[waves.sum(axis=1) < np.percentile(waves.sum(axis=1), 75)]
        if chance(0.5):
            cells = np.floor(points / random.uniform(0.02, 0.11)).astype(np.int64)
            points = points[np.sort(np.unique(cells @ [1 << 40, 1 << 20, 1], True)[1])]
        yield points.astype(np.float32)


def example(points):
    """Returns spin images by scale and axis. The first of each is the true one."""
    axes = axes_of(points)
    if np.abs(axes[:, 2]).max() < 0.99:
        axes = np.eye(3)
    axes = axes[np.argsort(-np.abs(axes[:, 2]))]
    axes[0] *= np.sign(axes[0, 2])
    pivot = turn_about_z(random.uniform(0, 6.3))[0]
    tilted = Rotation.from_rotvec(pivot * random.uniform(15, 60), degrees=True).apply(axes[0])
    wrong = [random.choice([0.3048, 0.394]), random.choice([2.54, 3.28, 3.28])]
    wrong += [random.choice([0.025, 0.083, 0.1, 10, 12, 39])]
    centre, images = points[0], []
    for scale in (1, *wrong):
        region = Region.around(points * scale, centre * scale)
        images.append([region.spin_images(up, IMAGES) for up in (*axes, tilted)])
    return np.rint(np.array(images) * 24).astype(np.uint8)


def trained(examples):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    net, steps = UprightNet(), EPOCHS * (len(examples) // BATCH)
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.004, total_steps=steps)
    for step in range(steps):
        batch = examples[random.integers(len(examples), size=BATCH)]
        images = torch.from_numpy(batch[:, :, :, random.permutation(IMAGES)[:12]]) / 24
        scores = net(images).flatten(1)
        # The first term ranks the readings; the others make a score mean the same in every scene.
        loss = -scores.log_softmax(dim=1)[:, 0].mean() + 0.3 * (
            functional.softplus(-scores[:, 0]).mean()
            + functional.softplus(scores[:, 1:]).sum(dim=1).mean()
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 250 == 0:
            print(f"Step {step} of {steps}: loss {loss.item():.2f}", flush=True)
    return net


if __name__ == "__main__":
    dataset, weights = map(Path, sys.argv[1:])
    np.savez(weights, **trained(np.array(list(map(example, scenes(dataset))))).state_dict())
