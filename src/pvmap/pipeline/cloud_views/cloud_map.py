"""Makes a map of a labelled cloud, with rendered views as its keyframes."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from pvmap.common.progress import Progress
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, transform
from pvmap.mapping.scan_views import IN_COLOUR, IN_GREY, RENDERED
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.networks.spherical.labeller import Labelling
from pvmap.pipeline import outputs
from pvmap.pipeline.cloud_views.discs import Discs
from pvmap.pipeline.cloud_views.rendering import render
from pvmap.pipeline.cloud_views.survey import Survey
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.semantics.room_kinds import ROOM_KINDS
from pvmap.settings import MapSettings

STEP = 4  # pixels along the edge of a cell of class probabilities
SECOND_NS = 1_000_000_000


def write_map(
    folder: Path,
    labelling: Labelling,
    survey: Survey,
    discs: Discs,
    report: Mapping[str, object],
    progress: Progress,
) -> int | None:
    """Writes a map's files, and returns how many objects it has, or None if it would be empty.

    The views are rendered from `discs`. A map that is already there becomes the backup.
    """
    usual, has_colour = MapSettings(), labelling.cubes.has_colour
    settings = MapSettings(
        voxel_size_m=round(survey.scale * usual.voxel_size_m, 3),
        max_range_m=survey.scale * usual.max_range_m,
        moving_classes="",
    )
    kinds = None if has_colour else np.zeros(len(ROOM_KINDS), np.float32)
    cubes, poses = KDTree(survey.discs.points), list(chain(*survey.viewpoints))
    with MapFolder(folder, overwrite=True).all_or_nothing() as held:
        with SemanticMap(labelling.classes, settings, held.database) as new:
            for index, pose in enumerate(progress(poses, "Mapping")):
                frame = render(discs, pose, survey.scale, index * SECOND_NS)
                found = _probabilities(frame, pose, labelling, cubes)
                new.fuse(LabelledFrame(frame, found, room_kinds=kinds), pose)
            if not new:
                return None
            new.file.put_metadata(RENDERED, IN_COLOUR if has_colour else IN_GREY)
            for _ in progress([new], "Finding objects"):
                new.flush(whole=True)
            outputs.export_map(held.work, new)
            count = len(new.objects.objects)
        outputs.save_report(held.work, report)
    return count


def _probabilities(frame: Frame, pose: Pose, labelling: Labelling, cubes: KDTree) -> np.ndarray:
    """Returns a grid of the class probabilities of the cubes that a view shows."""
    # Each cell takes a reading if it has any, as outlines have none.
    rows, columns = np.array(frame.depth.shape) // STEP
    cells = (
        frame.points.reshape(rows, STEP, columns, STEP, 3).swapaxes(1, 2).reshape(-1, STEP**2, 3)
    )
    off_centre = np.hypot(*np.indices((STEP, STEP)).reshape(2, -1) - (STEP - 1) / 2)
    points = cells[np.arange(len(cells)), np.argmin(off_centre + STEP * (cells[..., 2] == 0), 1)]
    found = np.full((len(points), count := len(labelling.classes)), 1 / count, np.float32)
    nearest = cubes.query(transform(pose, points[is_read := points[:, 2] > 0]))[1]
    found[is_read] = labelling.top_k.at(nearest).probabilities(labelling.classes)
    return found.reshape(rows, columns, count)
