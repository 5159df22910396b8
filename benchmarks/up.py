"""How well up is found from the scene alone, and how well labels hold under a rolled camera.

    PYTHONPATH=test python benchmarks/up.py RECORDING... [--model NAME] [--labels]

Each recording needs a groundtruth.txt whose z is up. Its frames are rolled about the optical axis,
on a canvas of their own size. Up is sought in each run of 12 keyframes, with the true poses but
without knowing their z. With --labels, the first 36 are mapped.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import print_table
from scenes import rolled

from pvmap.geometry.up import LEVELLED, Up, Z, degrees_between
from pvmap.keyframes.selector import KeyframeSelector
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.recordings.opening import open_recording
from pvmap.settings import MapSettings, SlamSettings

ROLLS, RUN = (0, 20, 45, 90, 135, 180), 12


def keyframes_of(folder):
    selector = KeyframeSelector()
    frames = open_recording(folder, slam=SlamSettings(poses=str(folder / "groundtruth.txt")))
    chosen = ((selector.select(frame, frame.given_pose), frame.given_pose) for frame in frames)
    return [(keyframe, pose) for keyframe, pose in chosen if keyframe]


def errors_degrees(segmenter, keyframes, roll):
    for start in range(0, len(keyframes) - RUN + 1, RUN):
        finder = segmenter.up_finder()
        for keyframe in keyframes[start : start + RUN]:
            up = finder.update(*rolled(*keyframe, roll), Up(Z, 0.0))
        yield degrees_between(up.direction, Z)


def voxels_of(segmenter, keyframes, roll):
    with SemanticMap(segmenter.classes) as fused:
        for frame, pose in (rolled(*keyframe, roll) for keyframe in keyframes[: 3 * RUN]):
            fused.fuse(segmenter.segment(replace(frame, up=Up(pose[2, :3], LEVELLED))), pose)
        with fused.stored() as stored:
            return stored.voxels()


def agreement(ours, upright):
    """Among the voxels that both maps have."""
    labels, _ = upright.labels_at(ours.centres, MapSettings().voxel_size_m)
    return np.mean(labels[labels > 0] == ours.labels[labels > 0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--labels", action="store_true")
    options = parser.parse_args()
    segmenter, rows = Segmenter(read_model(options.model)), []
    for folder in options.recordings:
        keyframes = keyframes_of(folder)
        if options.labels:
            maps = [voxels_of(segmenter, keyframes, roll) for roll in ROLLS]
            cells = [f"{100 * agreement(each, maps[0]):.0f} %" for each in maps]
            cut = [rolled(*rolled(*keyframe, 45), -45) for keyframe in keyframes]
            cells.append(f"{100 * agreement(voxels_of(segmenter, cut, 0), maps[0]):.0f} %")
        else:
            errors = [np.array([*errors_degrees(segmenter, keyframes, roll)]) for roll in ROLLS]
            cells = [f"{sum(e < 10)} of {len(e)}; {np.median(e):.1f}°" for e in errors]
        rows.append([f"`{folder.name}`", *cells])
    control = ["Upright, cut as at 45°"] * options.labels
    print_table(["Recording", *(f"Roll {roll}°" for roll in ROLLS), *control], rows)
