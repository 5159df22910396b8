"""Trains the probe that tells which way is up, for the backbone of a shipped model.

    python scripts/train_up_probe.py NYUV2 default

NYUV2 needs a levelling.txt, with the 3x3 matrix that makes y vertical for each frame.
The train frames are seen through cameras at any roll, zoomed in, and square on to a surface. Views
of the generated room add cameras that look straight up and down. The last tenth is held out.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.numpy import save_file
from scipy.spatial.transform import Rotation

from pvmap.geometry.axes import dominant_axes
from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import make_pose
from pvmap.geometry.surface import (
    USUAL_UP,
    coarse_normals,
    flat_normals,
    levelling_rotation,
    up_direction,
)
from pvmap.networks.image_up import probe
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.cpu_runtime import CpuBackbone
from pvmap.simulation.demo_room import DemoRoom
from pvmap.training.datasets import open_dataset

ROOM_VIEWS, WIDTH, EPOCHS, BATCH = 400, 64, 25, 32
random = np.random.default_rng(0)


def virtual_camera(frame, normals, up, kind):
    """Returns a random camera, its rotation in the frame's axes, and the homography of its rays."""
    roll, zoom = random.uniform(0, 360), random.uniform(1.7, 2.6)
    pan, size = Rotation.from_rotvec([*random.uniform(-0.2, 0.2, 2), 0]), (224, 168)
    if kind == "whole":
        roll, zoom, pan = 90 * random.integers(4), 1.04, Rotation.identity()
        size = size[::-1] if roll % 180 else size
    elif kind == "rolled":  # its corners reach past the photograph
        zoom, pan = random.uniform(1, 1.4), Rotation.identity()
    focal = zoom * frame.camera.fx * 224 / frame.camera.width
    turn = (pan * Rotation.from_euler("z", roll, degrees=True)).as_matrix()
    homography = turn
    if kind == "square on":
        smooth = cv2.blur(normals, (11, 11))[12:-12, 16:-16].reshape(-1, 3)
        odds = (np.sum(smooth**2, axis=1) ** 4 + 1e-9) * (1 + 40 * (smooth @ up) ** 4)
        chosen = random.choice(len(odds), p=odds / odds.sum())
        normal = smooth[chosen] / np.linalg.norm(smooth[chosen]) + random.normal(0, 0.1, 3)
        normal /= np.linalg.norm(normal)
        rays = frame.camera.resized(*normals.shape[1::-1]).back_project(np.ones(normals.shape[:2]))
        turn = levelling_rotation(-normal).T @ Rotation.from_euler("z", roll, True).as_matrix()
        homography = np.column_stack([turn[:, :2], rays[12:-12, 16:-16].reshape(-1, 3)[chosen]])
        focal *= 0.8
    return Camera(*size, focal, focal, size[0] / 2 - 0.5, size[1] / 2 - 0.5), turn, homography


def example(backbone, frame, up, kind):
    """Returns one view's features, and the cues of six candidates, of which the first is up."""
    normals = coarse_normals(frame)
    camera, turn, homography = virtual_camera(frame, normals, up, kind)

    def warped(image, border):
        source = frame.camera.resized(*image.shape[1::-1]).matrix
        matrix = source @ homography @ np.linalg.inv(camera.matrix)
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        return cv2.warpPerspective(
            image, matrix, (camera.width, camera.height), None, flags, border
        )

    border = (
        cv2.BORDER_CONSTANT if kind == "rolled" and random.random() < 0.5 else cv2.BORDER_REFLECT
    )
    rgb = cv2.resize(frame.rgb, (320, 240), interpolation=cv2.INTER_AREA)
    rgb = cv2.blur(warped(rgb, border), random.choice([1, 1, 1, 2, 4], 2).tolist())
    axes = dominant_axes(flat_normals(normals))
    side = np.cross(up, axes[np.abs(axes @ up).argmin()])
    axes = np.array([up, side := side / np.linalg.norm(side), np.cross(up, side)])
    features = backbone(rgb)[-1][0]
    cues = probe.cues_of(
        warped(normals, cv2.BORDER_CONSTANT) @ turn.astype("f4"),
        camera,
        features.shape[:2],
        np.vstack([axes, -axes]) @ turn,
    )
    return features.reshape(-1, features.shape[-1]).astype("f2"), cues


def photographs(folder):
    """Yields (frame, up, kind of view) three times for each of NYUv2's training frames."""
    dataset = open_dataset(folder)
    levelling = np.loadtxt(folder / "levelling.txt").reshape(-1, 3, 3)
    number_of = {sample.name: index for index, sample in enumerate(dataset.split("all"))}
    for sample in dataset.split("train"):
        frame, vertical = dataset.frame(sample), levelling[number_of[sample.name], 1]
        up = up_direction(coarse_normals(frame), vertical * np.sign(vertical @ USUAL_UP))
        for kind in ("whole", random.choice(["rolled", "zoomed"]), "square on"):
            yield frame, up, kind


def renderings():
    """Yields (frame, up, kind of view) for random poses in the demo room."""
    room = DemoRoom(ROOM_VIEWS)
    for index in range(ROOM_VIEWS):
        pose = make_pose(
            random.uniform((-1.5, -1.3, 1), (1.8, 1.3, 2)), Rotation.random(rng=random)
        )
        room.trajectory.poses[index] = pose
        yield room.view(index).frame, pose[2, :3], "whole"


def fitted(features, cues, held_out):
    """Trains the probe and returns its two weight matrices, each with its bias as the last row."""
    torch.manual_seed(0)
    layers = torch.nn.Linear(features.shape[-1], WIDTH), torch.nn.Linear(WIDTH, cues.shape[-1])
    net = torch.nn.Sequential(torch.nn.Dropout(0.1), layers[0], torch.nn.ReLU(), layers[1])
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.1)
    steps = EPOCHS * -(-(len(features) - held_out) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.003, total_steps=steps)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(features) - held_out).split(BATCH):
            # Each patch also has a loss of its own, or the probe would memorise the scenes.
            patches = torch.randperm(features.shape[1])[:48]
            votes = (
                cues[rows][:, :, patches] * net(features[rows][:, patches].float())[:, None]
            ).sum(-1)
            loss = -votes.mean(-1).log_softmax(1)[:, 0].mean() - votes.log_softmax(1)[:, 0].mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    with torch.no_grad():
        scores = (
            (cues[-held_out:] * net.eval()(features[-held_out:].float())[:, None]).sum(-1).mean(-1)
        )
        print(f"Held out: {(scores.argmax(1) == 0).float().mean():.1%} right of {held_out}")
        return [torch.vstack([layer.weight.T, layer.bias]).numpy() for layer in layers]


if __name__ == "__main__":
    weights = find_backbone(read_model(sys.argv[2]).card.architecture.trunk)
    backbone = CpuBackbone(weights, torch.get_num_threads())
    views = [
        example(backbone, *view)
        for source in (renderings(), photographs(Path(sys.argv[1])))
        for view in source
    ]
    columns = (torch.from_numpy(np.array(column)) for column in zip(*views, strict=True))
    hidden, output = fitted(*columns, held_out=(len(views) - ROOM_VIEWS) // 10)
    probe.FOLDER.mkdir(exist_ok=True)
    save_file({"hidden": hidden, "output": output}, probe.FOLDER / probe.file_name(weights))
