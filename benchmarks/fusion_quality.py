"""The calibrated and the plain update, side by side.

    python benchmarks/fusion_quality.py [RECORDING ...]

In the generated room, maps are scored against the true labels of every fourth frame. On a
recording, every fourth keyframe is left out, and its labels stand in for the truth.
"""

import sys
from dataclasses import replace
from pathlib import Path

from pvmap.geometry.poses import transform
from pvmap.keyframes.selector import KeyframeSelector
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.pipeline.tracking import Tracking
from pvmap.recordings.opening import open_recording
from pvmap.settings import MapSettings, Settings
from pvmap.simulation.demo_room import DemoRoom
from pvmap.training.metrics import ConfusionMatrix

STARE_EVERY, STARE_VIEWS = 8, 20


def keyframes_of(posed_frames, segmenter):
    selector = KeyframeSelector()
    chosen = ((selector.select(frame, pose), pose) for frame, pose in posed_frames)
    return [(segmenter.segment(keyframe), pose) for keyframe, pose in chosen if keyframe]


def compare(title, keyframes, truths):
    classes, cells = keyframes[0][0].classes, []
    for fusion in ("calibrated", "plain"):
        with SemanticMap(classes, MapSettings(fusion=fusion)) as semantic_map:
            for keyframe in keyframes:
                semantic_map.fuse(*keyframe)
            with semantic_map.stored() as stored:
                voxels, confusion = stored.voxels(), ConfusionMatrix(classes)
        for frame, pose, truth in truths:
            points = transform(pose, frame.points[frame.depth > 0])
            labels, confidence = voxels.labels_at(points, stored.voxel_size_m)
            confusion.add(
                truth[frame.depth > 0][labels > 0], labels[labels > 0], confidence[labels > 0]
            )
        scores = confusion.scores_by_class_set()["40"]
        cells.append(
            f"{scores.pixel_accuracy:.1f} / {scores.mean_iou:.1f} / "
            f"{confusion.calibration_error:.3f}"
        )
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def generated_room(segmenters):
    room = DemoRoom()
    views = [room.view(index) for index in range(len(room))]
    truths = [(view.frame, view.pose, view.labels) for view in views[::4]]
    for name, segmenter in segmenters.items():
        walk = keyframes_of(((view.frame, view.pose) for view in views), segmenter)
        compare(f"Room, {name}", walk, truths)
        stares = (STARE_VIEWS if index % STARE_EVERY == 0 else 1 for index in range(len(walk)))
        compare(
            f"Room, {name}, with stops",
            [k for k, n in zip(walk, stares, strict=True) for _ in range(n)],
            truths,
        )


def recording(folder, segmenter):
    tracking, frames = Tracking(Settings()), list(open_recording(folder))
    for frame in frames:
        tracking.process(frame)
    path = tracking.finish()[0]
    poses = dict(zip(path.stamps_ns, path.poses, strict=True))
    keyframes = keyframes_of(
        ((f, poses[f.stamp_ns]) for f in frames if f.stamp_ns in poses), segmenter
    )
    truths = []
    for labelled, pose in keyframes[2::4]:
        small = labelled.frame.shrunk(labelled.frame.depth.size, labelled.frame.depth.size)
        truths.append((small, pose, replace(labelled, frame=small).label_image()[0]))
    del keyframes[2::4]
    compare(folder.name, keyframes, truths)


if __name__ == "__main__":
    models = {name: Segmenter(read_model(name)) for name in ("default", "fast")}
    print("| Accuracy / mIoU / calibration error | calibrated | plain |")
    generated_room(models)
    for argument in sys.argv[1:]:
        recording(Path(argument), models["default"])
