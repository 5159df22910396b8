"""Checks every CUDA path against float32 on the CPU, and times it.

    PYTHONPATH=src python benchmarks/cuda_paths.py [RECORDING]

It needs only the networks' libraries. Without a recording, it makes views of a plain room. The exit
status is 1 if a path fails or disagrees. With --device cpu, it checks the CPU's own paths instead.
"""

import argparse
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
import torch
from accelerate.state import AcceleratorState
from measuring import print_table
from safetensors.numpy import save_file

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.cloud import Cloud, as_records
from pvmap.geometry.frame import Frame
from pvmap.geometry.surface import USUAL_UP, levelling_rotation
from pvmap.geometry.up import SURE, Up
from pvmap.networks.devices import first_line, resolve_device, usable_cores
from pvmap.networks.image_up import probe
from pvmap.networks.model_file import read_cloud_model, read_model
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.inputs import image_input, point_input
from pvmap.networks.pixel_voxel.network import PixelVoxelNet
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.networks.pixel_voxel.torch_runtime import TorchBackbone, WholeNetwork
from pvmap.networks.spherical.blocks import block_of
from pvmap.networks.spherical.cubes import Cubes
from pvmap.networks.spherical.labeller import CloudLabeller
from pvmap.networks.spherical.sampling import farthest_points
from pvmap.networks.spherical.unet import network_for
from pvmap.networks.spherical.windows import Patches
from pvmap.settings import SegmenterSettings
from pvmap.training.clouds.loss import CloudLoss
from pvmap.training.examples import Example
from pvmap.training.hardware import accelerator_for
from pvmap.training.recipe import Recipe, Stage
from pvmap.training.trainer import Trainer

MODELS = ("fast", "default", "accurate")
AIM = "The aim for default on a GPU is 200."
LEAST_AGREEMENT = {"cuda": 0.97, "cpu": 0.85}  # on the CPU, the backbone has only 8 bits
MOST_STEPS = 5  # of training, and other slow calls
ROLLED_UP = Up(np.array([0.5, -(0.75**0.5), 0]), SURE)


class Result(NamedTuple):
    agreement: float  # 1 if the device and the reference give the same
    seconds: list[float]  # of each call on the device, once it is warm


class FloatNetwork:
    """The Pixel-Voxel network in plain float32 on the CPU."""

    def __init__(self, model, weights):
        self._network = WholeNetwork(model, weights)

    def __call__(self, image, cloud):
        outputs = self._network(torch.tensor(image[None]), torch.tensor(cloud[None]))
        return tuple(output[0].numpy() for output in outputs)

    def features(self, image):
        return self._network.backbone(torch.tensor(image[None]))[-1][0].numpy()


class FloatSegmenter(Segmenter):
    def _load(self, _=None):
        return FloatNetwork(self._model, self._backbone)


class Checks:
    """Each check runs a path on the device and as the reference, on the same frames."""

    def __init__(self, frames, device, calls):
        self._frames, self._device, self._calls = frames, device, calls
        self._steps, self._segmenters = min(calls, MOST_STEPS), {}

    def labels(self, model):
        return self._compared(model, self._frames, _probabilities, overlap)

    def labels_while_rolling(self, model):
        """The image changes its shape at every call, and a CUDA graph is for one shape."""
        frames = [self._frames[0], replace(self._frames[0], up=ROLLED_UP)]
        return self._compared(model, frames, _probabilities, overlap)

    def rooms(self, model):
        return self._compared(model, self._frames, Segmenter.room_kinds, overlap)

    def up_features(self, model):
        """Compares what the probe reads, since its choice is a toss-up in a plain room."""
        trunk = read_model(model).card.architecture.trunk

        def features(segmenter, frame):
            return segmenter._network.features(image_input(frame, trunk, probe.IMAGE_PIXELS))

        return self._compared(model, self._frames, features, cosine)

    def rate(self, model):
        """Returns the frames labelled in a second, on as many threads as `pvmap map` would use."""
        settings = SegmenterSettings(device=self._device)
        segmenter = Segmenter(read_model(model), settings, concurrent=True)
        frames = list(islice(cycle(self._frames), self._calls))
        segmenter.segment(frames[0])
        with ThreadPoolExecutor(segmenter.concurrency) as threads:
            start = time.perf_counter()
            count = sum(1 for _ in threads.map(segmenter.segment, frames))
            return count / (time.perf_counter() - start)

    def input_seconds(self, model):
        """Returns the CPU's share of labelling a frame, which no GPU shortens."""
        config = read_model(model).card.architecture

        def prepare(frame):
            return image_input(frame, config.trunk), point_input(frame, config.point_grid)

        return median(_seconds(prepare, self._frames, self._calls))

    def training(self, model):
        """Takes steps in the recipes' usual precision, which is bfloat16 on a GPU that has it."""
        model, seconds = read_model(model), []
        ours = self._training_losses(model, self._device, seconds)
        return Result(closeness(ours, self._training_losses(model, "cpu", [])), seconds[1:])

    def cloud_labels(self):
        model, cloud = read_cloud_model("sphere"), _cloud_of(self._frames[0])

        def label(labeller):
            return labeller.label([cloud]).at(cloud.points).probabilities(model.card.classes)

        ours, reference = CloudLabeller(model, self._device), CloudLabeller(model, "cpu")
        agreement = overlap(label(ours), label(reference))
        return Result(agreement, _seconds(label, [ours], self._steps))

    def cloud_gradient(self):
        model = read_cloud_model("sphere")
        config = model.card.architecture.model_copy(update={"dropout": 0.0})
        classes, cubes = model.card.classes, Cubes([_cloud_of(self._frames[0])], config.cube_m)
        points = cubes.points(np.arange(len(cubes)))
        picks, spacings_m = farthest_points(points, config.spacing_m)
        block = block_of(Patches.of(points, cubes.appearance, picks), spacings_m, config, np.eye(3))
        labels = classes.ids[(block.points[:, 2] > np.median(block.points[:, 2])).astype(int)]
        truth = as_records({"label": labels, "count": cubes.counts[picks]})

        def step_on(device):
            net = network_for(config, len(classes))
            net.load_state_dict({name: torch.tensor(w) for name, w in model.weights.items()})
            loss = CloudLoss(classes, np.bincount(labels, minlength=256), 0.3, device)
            return net.to(device), loss

        def gradient(step):
            net, loss = step
            parts = torch.autograd.grad(loss(net([block]), [truth]), list(net.parameters()))
            return torch.cat([part.flatten() for part in parts]).cpu().numpy()

        agreement = closeness(gradient(ours := step_on(self._device)), gradient(step_on("cpu")))
        return Result(agreement, _seconds(gradient, [ours], self._steps))

    def _compared(self, name, frames, job, agreement):
        if name not in self._segmenters:
            model = read_model(name)
            self._segmenters[name] = (
                Segmenter(model, SegmenterSettings(device=self._device)),
                FloatSegmenter(model, SegmenterSettings(device="cpu")),
            )
        ours, reference = (partial(job, each) for each in self._segmenters[name])
        least = np.min([agreement(ours(frame), reference(frame)) for frame in frames])
        return Result(least, _seconds(ours, frames, self._calls))

    def _training_losses(self, model, device, seconds):
        """Trains on the frames as one batch. Returns each step's loss, and notes its time."""

        def timed(batches, _):
            for batch in batches:
                start = time.perf_counter()
                yield batch
                seconds.append(time.perf_counter() - start)

        stage = Stage(epochs=self._steps + 1, learning_rate=1e-4)
        recipe = Recipe(stages=(stage,), batch_size=len(self._frames), feature_dropout=0)
        AcceleratorState._reset_state(True)  # a process otherwise keeps its first device
        accelerator = accelerator_for(recipe, SegmenterSettings(device=device))
        with TemporaryDirectory() as folder:
            examples = _examples(model, self._frames, device, Path(folder))
            net, views = PixelVoxelNet.trained(model), [[example] for example in examples]
            trainer = Trainer(net, recipe, model.card.classes, views, [], accelerator)
            *_, history = trainer.epochs(Path(folder, "state.pt"), timed)
        return np.array([epoch["loss"] for epoch in history])


def overlap(ours, reference):
    """Returns the mean share of probability that two sets of distributions have in common."""
    return np.minimum(ours, reference).sum(axis=-1).mean()


def cosine(ours, reference):
    """Returns the mean cosine between the features of two maps."""
    return torch.cosine_similarity(torch.tensor(ours), torch.tensor(reference), -1).mean().item()


def closeness(ours, reference):
    """Returns one less the relative error of a vector."""
    return 1 - np.linalg.norm(ours - reference) / np.linalg.norm(reference)


def plain_room(count):
    """Yields 640x480 views of a box in a room, from a camera that moves sideways."""
    camera, random = Camera(640, 480, 525, 525, 319.5, 239.5), np.random.default_rng(0)
    rays = camera.back_project(np.ones((camera.height, camera.width), np.float32))
    room, box = np.array([[(-2, -1.3, -1), (2, 1.2, 4)], [(-0.5, 0.5, 2.5), (0.7, 1.2, 3.2)]])
    tints = np.array([(205, 200, 185), (150, 110, 70), (220, 215, 200), (90, 60, 40)])
    for index in range(count):
        eye = np.array([index / count - 0.5, 0, 0])
        to_room, to_box = ((corners - eye)[:, None, None] / rays for corners in (room, box))
        walls, entry = to_room.max(axis=0), to_box.min(axis=0).max(axis=-1)
        on_box = (entry > 0) & (entry < to_box.max(axis=0).min(axis=-1))
        depth = np.where(on_box, entry, walls.min(axis=-1)).astype(np.float32)
        grain = cv2.resize(random.uniform(0.9, 1.1, (60, 80)), (camera.width, camera.height))
        rgb = tints[np.where(on_box, 3, walls.argmin(axis=-1))] * grain[..., None]
        depth[random.random(depth.shape) < 0.02] = 0
        yield Frame(index, rgb.astype(np.uint8), depth, camera)


def _probabilities(segmenter, frame):
    return segmenter.segment(frame).probabilities


def _seconds(function, arguments, calls):
    """Times calls that take the arguments in turn. Each returns arrays, so the GPU has finished."""
    seconds = []
    for argument in islice(cycle(arguments), calls):
        start = time.perf_counter()
        function(argument)
        seconds.append(time.perf_counter() - start)
    return seconds


def _cloud_of(frame):
    """Returns a frame's nearer points, with z up if the camera is upright."""
    near = (frame.depth > 0) & (frame.depth <= np.percentile(frame.depth[frame.depth > 0], 30))
    return Cloud(frame.points[near] @ levelling_rotation(USUAL_UP).T, frame.colours[near])


def _examples(model, frames, device, folder):
    """Caches the frames as training does, with one class for each half of the image."""
    config, examples = model.card.architecture, []
    backbone = TorchBackbone(find_backbone(config.trunk).tuned_for(model), device)
    side = config.point_grid
    labels = np.repeat(model.card.classes.ids[:2], side * side // 2).reshape(side, side)
    for index, frame in enumerate(frames):
        example = Example(folder / f"points{index}", folder / f"features{index}")
        maps = enumerate(backbone(image_input(frame, config.trunk)))
        save_file(
            {str(tap): each[0].astype(np.float16) for tap, each in maps}, example.features_file
        )
        save_file({"cloud": point_input(frame, side), "labels": labels}, example.points_file)
        examples.append(example)
    return examples


def _frames(recording, count):
    if not recording:
        return list(plain_room(count))
    from pvmap.recordings.opening import open_recording  # this needs the libraries for bags

    return list(islice(open_recording(recording), count))


def _row(check, least_agreement):
    """Returns a check's agreement, time and verdict. A fault in one does not stop the others."""
    try:
        agreement, seconds = check()
    except Exception as error:
        traceback.print_exc()
        return "", "", f"failed: {first_line(error)}"
    verdict = "agrees" if agreement >= least_agreement else "disagrees"
    return f"{agreement:.4f}", f"{1e3 * median(seconds):.2f}", verdict


def _positive(text):
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return number


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recording", nargs="?", type=Path)
    parser.add_argument("--device", choices=LEAST_AGREEMENT, default="cuda")
    parser.add_argument("--models", nargs="+", default=MODELS, help="names or files")
    parser.add_argument("--frames", type=_positive, default=4, help="to compare and to train on")
    parser.add_argument("--calls", type=_positive, default=100, help="to time")
    options = parser.parse_args(arguments)
    try:
        device = resolve_device(options.device).name
        checks = Checks(_frames(options.recording, options.frames), device, options.calls)
    except InputError as error:
        parser.error(str(error))

    # One model stands for all in the other checks.
    one = "default" if "default" in options.models else options.models[0]
    named = {f"Labels, {model}": partial(checks.labels, model) for model in options.models} | {
        f"Labels while the camera rolls, {one}": partial(checks.labels_while_rolling, one),
        f"Kinds of room, {one}": partial(checks.rooms, one),
        f"Features for up, {one}": partial(checks.up_features, one),
        f"A step of training, {one}": partial(checks.training, one),
        "Labels of a cloud": checks.cloud_labels,
        "Gradient of the spherical network": checks.cloud_gradient,
    }
    hardware = torch.cuda.get_device_name() if device == "cuda" else "No GPU"
    print(f"{hardware}, {usable_cores()} CPU cores, torch {torch.__version__}\n", flush=True)
    rows = {name: _row(check, LEAST_AGREEMENT[device]) for name, check in named.items()}
    print_table(("Path", "Agreement", "ms", "Verdict"), [(name, *r) for name, r in rows.items()])
    if rows[f"Labels, {one}"][-1] == "agrees":
        print(f"{one} labels {checks.rate(one):.1f} frames a second. {AIM}")
        print(f"Making its inputs takes the CPU {1e3 * checks.input_seconds(one):.1f} ms a frame.")
    return int(any(verdict != "agrees" for *_, verdict in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
