"""How well up is found from the scene alone, and how well labels hold under a rolled camera.

    PYTHONPATH=test python benchmarks/up.py RECORDING... [--model NAME] [--labels]

Each recording needs a groundtruth.txt whose z is up. Its frames are rolled about the optical axis,
on a canvas of their own size. Up is sought in each run of 12 keyframes, with the true poses but
without knowing their z.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import print_table
from scenes import rolled

from pvmap.geometry.up import LEVELLED, Up, Z, degrees_between
from pvmap.networks.model_file import read_model
from pvmap.networks.segmenter import Segmenter
from pvmap.networks.up_finder import UpFinder
from pvmap.recordings.opening import open_recording
from pvmap.settings import SlamSettings
from pvmap.slam.keyframes import KeyframeSelector

ROLLS, RUN = (0, 20, 45, 90, 135, 180), 12


def keyframes_of(folder):
    selector = KeyframeSelector()
    frames = open_recording(folder, slam=SlamSettings(poses=str(folder / "groundtruth.txt")))
    chosen = ((selector.select(frame, frame.given_pose), frame.given_pose) for frame in frames)
    return [(keyframe, pose) for keyframe, pose in chosen if keyframe]


def errors_degrees(segmenter, keyframes, roll):
    for start in range(0, len(keyframes) - RUN + 1, RUN):
        finder = UpFinder(segmenter.judge_up)
        for keyframe in keyframes[start : start + RUN]:
            up = finder.update(*rolled(*keyframe, roll), Up(Z, 0.0))
        yield degrees_between(up.direction, Z)


def agreement(segmenter, frame, pose, roll):
    """With the labels of the part of the unrolled frame that the rolled one still shows."""

    def labelled(frame, pose):
        labels, _ = segmenter.segment(replace(frame, up=Up(pose[2, :3], LEVELLED))).label_image()
        return replace(frame, rgb=np.dstack(3 * [labels]))

    turned = rolled(frame, pose, roll)
    back, _ = rolled(labelled(*turned), pose, -roll, blend=False)
    upright = labelled(*rolled(*turned, -roll))
    return np.mean((back.colours == upright.colours)[back.depth > 0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--labels", action="store_true")
    options = parser.parse_args()
    segmenter, rows = Segmenter(read_model(options.model)), []
    for folder in options.recordings:
        keyframes = keyframes_of(folder)
        rows.append([folder.name])
        for roll in ROLLS:
            if options.labels:
                some = keyframes[:: len(keyframes) // 10]
                rows[-1].append(f"{np.mean([agreement(segmenter, *k, roll) for k in some]):.0%}")
            else:
                errors = np.array(list(errors_degrees(segmenter, keyframes, roll)))
                rows[-1].append(f"{sum(errors < 10)} of {len(errors)}; {np.median(errors):.1f}°")
    print_table(["Recording", *(f"Roll {roll}°" for roll in ROLLS)], rows)
