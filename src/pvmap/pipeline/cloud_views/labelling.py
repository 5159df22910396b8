"""Improves a cloud's labels with the Pixel-Voxel network, which looks at rendered views of it."""

from dataclasses import replace

import numpy as np

from pvmap.common.compiling import jit
from pvmap.common.progress import Progress
from pvmap.geometry.poses import Pose
from pvmap.mapping.voxels import bayes
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.networks.spherical.labeller import Labelling
from pvmap.pipeline.cloud_views.discs import Discs
from pvmap.pipeline.cloud_views.panoramas import view_quality
from pvmap.pipeline.cloud_views.rendering import CAMERA, RANGE_M, at_pixels, in_view, render
from pvmap.pipeline.cloud_views.survey import Survey
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.semantics.top_k import TopK

VISIBLE_M = 0.07  # between a cube and the depth at its pixel
EDGE_PIXELS = 40  # nearer to a picture's edge, things are cut off
USUAL_CONFIDENCE, USUAL_FILL = 0.6, 0.8  # of a view that has the weight 1
# The spherical network's weight, and what each unit of the views' weight adds to it.
PRIOR_WEIGHT, PRIOR_SHARE = 0.2, 0.4
SHARPENING = 0.5  # the two networks are partly independent, so their mean is too unsure
BATCH = 100_000


def with_views(
    labelling: Labelling, survey: Survey, fine: Discs, segmenter: Segmenter, progress: Progress
) -> Labelling:
    """Gives each cube the weighted geometric mean of both networks' probabilities.

    The views are rendered from the `fine` discs. A cube that none shows keeps its probabilities.
    """
    classes, count = labelling.classes, len(labelling.cubes)
    costs, weights = np.zeros((count, len(classes)), np.uint16), np.zeros(count, np.float32)
    for pose in progress(survey.viewpoints.photographs, "Looking at views"):
        labelled = segmenter.segment(render(fine, pose, survey.scale))
        _average(costs, weights, *_evidence(labelled, pose, survey))
    top_k, shown = TopK(*map(np.copy, labelling.top_k)), np.flatnonzero(weights)
    for rows in np.array_split(shown, len(shown) // BATCH + 1):
        prior = bayes.view_costs(top_k.at(rows).probabilities(classes))
        of_views = weights[rows]
        _average(costs, weights, rows, prior, PRIOR_WEIGHT + PRIOR_SHARE * of_views)
        power = 1 + SHARPENING * of_views / weights[rows]
        top_k.put(rows, TopK.of(bayes.posterior(power[:, None] * costs[rows]), classes))
    return replace(labelling, top_k=top_k)


def _evidence(
    labelled: LabelledFrame, pose: Pose, survey: Survey
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the rows of the cubes that a view shows, their class costs, and their weights."""
    depth, scale = labelled.frame.depth, survey.scale
    rows, points, pixels = in_view(survey.discs, pose, scale * RANGE_M)
    margins = np.minimum(pixels + 0.5, (CAMERA.width, CAMERA.height) - pixels).min(axis=1)
    shown = (margins > 0) & (np.abs(points[:, 2] - at_pixels(depth, pixels)) < scale * VISIBLE_M)
    rows, points, margins = rows[shown], points[shown], margins[shown]
    seen, distances_m = at_pixels(labelled.probabilities, pixels[shown]), np.hypot.reduce(points, 1)
    cosines = np.sum(survey.discs.normals[rows] @ pose[:3, :3] * points, axis=1) / distances_m
    weights = view_quality(cosines, distances_m / scale) * np.minimum(margins / EDGE_PIXELS, 1)
    # A view with holes, or one that puzzles the network, often shows what was never scanned.
    confidence = seen.max(axis=1).sum() / max(len(seen), 1)
    weights *= (confidence / USUAL_CONFIDENCE) ** 4 * (np.mean(depth > 0) / USUAL_FILL) ** 2
    return rows, bayes.view_costs(seen), weights.astype(np.float32)


@jit(fastmath=True, error_model="numpy")
def _average(
    costs: np.ndarray, weights: np.ndarray, rows: np.ndarray, seen: np.ndarray, added: np.ndarray
) -> None:
    """Takes more class costs into the weighted means of some rows."""
    for index, row in enumerate(rows):
        if added[index] > 0:
            weights[row] += added[index]
            share = added[index] / weights[row]
            bayes.update(costs, row, seen, index, 1 - share, share)
