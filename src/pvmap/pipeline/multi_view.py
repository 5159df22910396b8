"""Scores labels after multi-view fusion, as the paper's Table 2 does."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import transform
from pvmap.pipeline.chain import Pipeline
from pvmap.semantics.classes import UNKNOWN, ClassTable
from pvmap.training.evaluation import Evaluation


def score_through_map(
    pipeline: Pipeline,
    frames: Iterable[Frame],
    truth_of: Callable[[Frame], np.ndarray | None],
    classes: ClassTable,
) -> dict[str, Any]:
    """Scores each labelled frame alone, and by the finished map of a pipeline that has run.

    A pixel that the map does not hold keeps the single frame's label.
    """
    semantic_map, trajectories = pipeline.mapper.map, pipeline.finish()
    alone, fused = (Evaluation(semantic_map.classes, classes) for _ in range(2))
    pipeline.mapper.flush()
    if not semantic_map:
        raise InputError("The map is empty. 'pvmap map' on this recording will name the cause.")
    trajectory = trajectories[MAIN_PIECE]
    poses = dict(zip(trajectory.stamps_ns, trajectory.poses, strict=True))
    with semantic_map.stored() as stored:
        voxels, up = stored.voxels(), stored.up()
    for frame in frames:
        if (truth := truth_of(frame)) is None:
            continue
        if (pose := poses.get(frame.stamp_ns)) is not None:
            frame = replace(frame, up=up.turned(pose.T))
        labels, confidence = pipeline.segmenter.segment(frame).label_image()
        alone.add(truth, labels, confidence)
        if pose is not None:
            points = transform(pose, frame.points.reshape(-1, 3))
            found = voxels.labels_at(points, semantic_map.settings.voxel_size_m)
            images = (values.reshape(frame.depth.shape) * (frame.depth > 0) for values in found)
            mapped, posterior = (
                cv2.resize(image, truth.shape[::-1], interpolation=cv2.INTER_NEAREST)
                for image in images
            )
            is_mapped = mapped != UNKNOWN
            labels = np.where(is_mapped, mapped, labels)
            confidence = np.where(is_mapped, posterior, confidence)
        fused.add(truth, labels, confidence)
    return {"single frames": alone.report(), "through the map": fused.report()}
