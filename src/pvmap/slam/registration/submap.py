"""Submaps: anchors that look at one place of about a room's size, and what they show together."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import cv2
import numpy as np

from pvmap.geometry.poses import Pose, transform
from pvmap.geometry.surface import levelling_pose, up_direction
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.registration.cloud import Cloud
from pvmap.slam.registration.scan import MAX_RANGE_M, scan_of

Labels = Callable[[int], np.ndarray | None]

COARSE_M, FINE_M = 0.2, 0.06
MAX_EXTENT_M, MARGIN_M = 7.0, 0.7  # of the places that a submap's anchors look at
MAX_VIEWS = 40
SAME_VIEW_M = 0.25
RAY_STRIDE = 3
CODES = np.random.default_rng(0).choice([-0.5, 0.5], (256, 4))


class Submap:
    """Some anchors of a piece. All of it is in the piece's frame."""

    def __init__(
        self,
        ids: Sequence[int],
        anchors: Sequence[Anchor],
        poses: np.ndarray,
        up: np.ndarray,
        labels: Labels,
    ) -> None:
        self.ids, self.anchors, self.poses = ids, anchors, poses
        self._rough_up, self._labels = up, labels
        self.foci = foci(anchors, poses)

    @cached_property
    def coarse(self) -> Cloud:
        return self.pixels(2).averaged(COARSE_M, min_points=2)

    @property
    def fine(self) -> Cloud:
        return _fine(self)

    @cached_property
    def T_level_piece(self) -> Pose:
        """The rotation that puts z up, by the surfaces."""
        return levelling_pose(up_direction(self.coarse.normals, self._rough_up))

    @cached_property
    def free(self) -> np.ndarray:
        """Points (n, 3) that fill the space which was seen to be empty."""
        points = []
        for anchor, pose in zip(self.anchors, self.poses, strict=True):
            scan, some = scan_of(anchor), np.s_[::RAY_STRIDE, ::RAY_STRIDE]
            rays = scan.camera.back_project(np.ones_like(scan.depth))[some].reshape(-1, 3)
            depths_m = np.arange(2 * COARSE_M, float(scan.free_m.max()), COARSE_M)
            steps, along = np.nonzero(depths_m[:, None] < scan.free_m[some].ravel())
            points.append(transform(pose, rays[along] * depths_m[steps, None]))
        cells = np.rint(np.concatenate(points) / (0.75 * COARSE_M)).astype(np.int64)
        _, firsts = np.unique(cells @ (1 << 40, 1 << 20, 1), return_index=True)
        return cells[firsts] * 0.75 * COARSE_M

    def saw_through(self, points: np.ndarray) -> np.ndarray:
        """Returns a mask of the points that lie in space which any anchor saw empty."""
        views = zip(self.anchors, np.linalg.inv(self.poses), strict=True)
        return np.any([scan_of(a).saw_through(transform(T, points)) for a, T in views], axis=0)

    def view(self, index: int, stride: int = 1) -> Cloud:
        """Returns the pixels of one of the anchors."""
        scan = scan_of(self.anchors[index])
        codes = np.zeros((len(scan.pixels), CODES.shape[1]))
        if (labels := self._labels(self.ids[index])) is not None:
            size = scan.depth.shape[::-1]
            labels = cv2.resize(labels.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST)
            codes = CODES[labels.ravel()[scan.pixels]]
        cloud = Cloud(scan.points, scan.normals.astype("f4"), scan.hues, scan.contrasts, codes)
        return cloud[np.arange(0, len(cloud), stride)].moved(self.poses[index])

    def pixels(self, stride: int) -> Cloud:
        views = [self.view(index, stride) for index in range(len(self.ids))]
        columns = ((v.points, v.normals, v.hues, v.contrasts, v.codes) for v in views)
        points, normals, hues, contrasts, codes = map(np.concatenate, zip(*columns, strict=True))
        return Cloud(points, normals, hues, contrasts, codes)


@lru_cache(maxsize=8)  # each takes some megabytes, too much to keep for a whole building
def _fine(submap: Submap) -> Cloud:
    return submap.pixels(1).averaged(FINE_M)


def submaps(
    anchors: Sequence[Anchor],
    poses: np.ndarray,
    up: np.ndarray,
    among: np.ndarray | None = None,
    labels: Labels = lambda _: None,
) -> list[Submap]:
    """Divides anchors (by default all) that share a frame into submaps, which overlap a little."""
    views, found = view_vectors(anchors, poses), []
    groups = [np.arange(len(anchors)) if among is None else among]
    for ids in groups:
        offsets = views[ids, :3] - views[ids, :3].mean(axis=0)
        along = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
        if np.ptp(along) > MAX_EXTENT_M:
            along -= (along.min() + along.max()) / 2
            groups += [ids[along < MARGIN_M], ids[along > -MARGIN_M]]
        else:
            ids = ids[diverse(views[ids], MAX_VIEWS)]
            found.append(Submap(ids.tolist(), [anchors[i] for i in ids], poses[ids], up, labels))
    return found


def foci(anchors: Sequence[Anchor], poses: np.ndarray) -> np.ndarray:
    """Returns the point that each anchor looks at."""
    ranges_m = np.minimum([each.range_m for each in anchors], MAX_RANGE_M)
    return poses[:, :3, 3] + poses[:, :3, 2] * ranges_m[:, None]


def view_vectors(anchors: Sequence[Anchor], poses: np.ndarray) -> np.ndarray:
    """Returns vectors that are near for like views: the focus, and then the camera's place."""
    return np.hstack([foci(anchors, poses), poses[:, :3, 3] / 2])


def diverse(views: np.ndarray, limit: int) -> list[int]:
    """Returns the indices of views that differ, by farthest-point sampling from the newest."""
    chosen, gaps_m = list[int](), np.full(len(views), np.inf)
    while len(chosen) < limit and gaps_m.max() > SAME_VIEW_M:
        chosen.append(len(views) - 1 - int(gaps_m[::-1].argmax()))
        gaps_m = np.minimum(gaps_m, np.linalg.norm(views - views[chosen[-1]], axis=1))
    return sorted(chosen)
