"""Time per keyframe of each model, against a plain torch VGG-16 trunk at 512x512 in the same run.

    python benchmarks/network_speed.py RECORDING [MODEL ...]

A model's time runs from the frame to its class probabilities, with all pre- and post-processing.
"""

import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median

import torch

from pvmap.networks.architecture import TrunkSpec
from pvmap.networks.model_file import read_model
from pvmap.networks.segmenter import Segmenter
from pvmap.networks.trunk_weights import find_trunk
from pvmap.networks.trunks import Trunk
from pvmap.recordings.opening import open_recording

ROUNDS, FRAMES = 5, 8
VGG16 = TrunkSpec(family="vgg16", repository="timm/vgg16.tv_in1k", taps=(2, 3, 4, 5))


def milliseconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return 1e3 * (time.perf_counter() - start)


def label(segmenter, frame):
    return segmenter.segment(replace(frame))  # a copy, as a frame caches its points


@torch.inference_mode()
def main(recording, *models):
    frames = list(islice(open_recording(Path(recording)), 0, 10 * FRAMES, 10))
    vgg = Trunk(VGG16, find_trunk(VGG16).folder).body.features
    segmenters = {name: Segmenter(read_model(name)) for name in models or ["default"]}
    times = {name: [] for name in ["VGG-16", *segmenters]}
    for _ in range(ROUNDS):  # in turns, so that a slow spell of the machine hits all alike
        times["VGG-16"].append(milliseconds(vgg, torch.rand(1, 3, 512, 512)))
        for name, segmenter in segmenters.items():
            times[name] += [milliseconds(label, segmenter, frame) for frame in frames]
    for name, values in times.items():
        print(
            f"{name:10} {median(values):7.1f} ms  1/{median(times['VGG-16']) / median(values):.1f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
