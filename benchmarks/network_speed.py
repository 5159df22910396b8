"""Labelling a frame

    python benchmarks/network_speed.py DATA/tum_fr1_rpy

This measures the median time from a 640x480 frame to its class probabilities, on all cores. Memory
is that of the whole process, including its libraries.

The paper's network is the recipe `paper_vgg16` in plain torch. Its head is untrained, which does
not affect the time. The last row is its backbone alone, and "Against the backbone" divides each
time by that row's.
"""

import sys
import time
from itertools import islice
from pathlib import Path
from statistics import median

from measuring import Contender, print_table

from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.architecture import BackboneSpec
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.inputs import image_input, point_input
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.recordings.opening import open_recording
from pvmap.settings import SegmenterSettings

ROUNDS, FRAMES = 5, 4
VGG16 = BackboneSpec(family="vgg16", repository="timm/vgg16.tv_in1k", taps=(2, 3, 4, 5))


def milliseconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return 1e3 * (time.perf_counter() - start)


class Shipped:
    def __init__(self, name):
        self.segmenter = Segmenter(read_model(name), SegmenterSettings(device="cpu"))

    def label(self, frame):
        self.segmenter.segment(frame)


class Paper:
    def __init__(self):
        import torch

        from pvmap.networks.pixel_voxel.backbones import Backbone
        from pvmap.networks.pixel_voxel.network import PixelVoxelNet
        from pvmap.training.recipe import read_recipe

        torch.set_grad_enabled(False)
        self.torch, self.config = torch, read_recipe("paper_vgg16").architecture
        self.backbone = Backbone(VGG16, find_backbone(VGG16).folder)
        self.head = PixelVoxelNet(self.config, (128, 256, 512, 512), 40).eval()

    def label(self, frame):
        inputs = image_input(frame, self.config.trunk), point_input(frame, self.config.point_grid)
        image, cloud = (self.torch.from_numpy(each[None]) for each in inputs)
        self.head(self.backbone(image), cloud)[-1].softmax(dim=-1)


class PlainBackbone(Paper):
    def label(self, frame):
        self.backbone.body.features(self.torch.rand(1, 3, 512, 512))


def main(recording):
    frames = list(islice(open_recording(Path(recording)), 0, 10 * FRAMES, 10))
    systems = {f"`{name}`": Contender(Shipped, name) for name in ("fast", "default", "accurate")}
    systems["The paper's, on VGG-16"] = Contender(Paper)
    systems[base := "A VGG-16 backbone at 512x512"] = Contender(PlainBackbone)
    times = {name: [] for name in systems}
    for _ in range(ROUNDS):
        for name, system in systems.items():
            turn = frames if name.startswith("`") else frames[:1]
            times[name] += [system.call("label", frame)[1] for frame in turn]
    rows = []
    for name, system in systems.items():
        ms, memory = median(times[name]), f"{system.resident_mb():.0f} MB"
        rows.append(
            (name, f"{ms:.0f} ms", f"{1e3 / ms:.1f}", f"{ms / median(times[base]):.2f}", memory)
        )
        system.close()
    print_table(("Network", "A frame", "Frames a second", "Against the backbone", "Memory"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
