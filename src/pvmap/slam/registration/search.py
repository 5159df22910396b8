"""Proposes poses of one submap in another, by correlating their voxel grids at a few headings."""

from collections.abc import Iterator

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import Pose, make_pose, transform
from pvmap.slam.registration.cloud import Cloud
from pvmap.slam.registration.prior import Prior
from pvmap.slam.registration.submap import COARSE_M, Submap

HEADINGS, PEAKS = 6, 3  # the second for each heading
# Against the contrast. With more weight on shape, bare walls would fit best the wrong way round.
NORMAL_WEIGHTS, HUE_WEIGHT, CLASS_WEIGHT, FREE_WEIGHT = (0.23, 0.23, 0.1), 0.23, 0.4, 0.13
USUAL_CONTRAST, USUAL_HUE = 0.08, 0.2
FREE, SURFACE = 0, 1  # the first two grids


def proposals(source: Submap, target: Submap, prior: Prior | None) -> Iterator[tuple[float, Pose]]:
    """Yields scores, and rough poses of the source's frame in the target's.

    Surfaces score where they face and look alike, and lose where the other saw empty space.
    """
    T_target_level = target.T_level_piece.T
    turns = _turns(source, target)
    turns = [turn for turn in turns if not prior or prior.allows_turn(T_target_level @ turn)]
    if not (turned := [(turn, *_grids(source, turn)) for turn in turns[:HEADINGS]]):
        return
    their_corner, theirs = _grids(target, target.T_level_piece)
    theirs[[FREE, SURFACE]] = -FREE_WEIGHT * theirs[[SURFACE, FREE]]
    sizes = np.max([grids.shape[1:] for *_, grids in turned], axis=0) + theirs.shape[1:]
    shape = [fft.next_fast_len(int(size), real=True) for size in sizes]
    their_spectra = _spectra(theirs, shape)
    for turn, corner, ours in turned:
        # Only the first grids are in both, if one side has no labels.
        pairs = zip(their_spectra, _spectra(ours, shape), strict=False)
        scores = fft.irfftn(sum(their * our.conj() for their, our in pairs), shape)
        x, y, z = (
            offset + COARSE_M * np.r_[:size, size - padded : 0]
            for offset, size, padded in zip(
                their_corner - corner, theirs.shape[1:], shape, strict=True
            )
        )
        poses = np.tile(turn, (len(x), len(y), 1, 1))
        poses[..., 0, 3], poses[..., 1, 3] = x[:, None], y
        if prior:
            scores[~prior.allows(T_target_level @ poses)] = 0
        for _ in range(PEAKS):
            i, j, k = peak = np.unravel_index(scores.argmax(), shape)
            if scores[peak] > 0:
                poses[i, j, 2, 3] = z[k]
                yield float(scores[peak]), T_target_level @ poses[i, j]
            scores[np.ix_(*(np.c_[list(peak)] + np.arange(-2, 3)) % np.c_[shape])] = 0


def _spectra(grids: np.ndarray, shape: list[int]) -> np.ndarray:
    # One axis at a time, so that the padding of the others is not transformed.
    return fft.fft(fft.fft(fft.rfft(grids, shape[2], axis=3), shape[1], axis=2), shape[0], axis=1)


def _turns(source: Submap, target: Submap) -> list[Pose]:
    """Returns the level rotations of the source at which upright surfaces face the same ways."""
    spectra = []
    for submap in source, target:
        x, y, z = submap.T_level_piece[:3, :3] @ submap.coarse.normals.T
        counts = np.bincount(np.degrees(np.arctan2(y, x)).astype(int) % 360, np.abs(z) < 0.6, 360)
        spectra.append(fft.rfft(np.sqrt(gaussian_filter1d(counts, 3, mode="wrap"))))
    scores = fft.irfft(spectra[0].conj() * spectra[1])
    peaks = np.flatnonzero(scores == maximum_filter1d(scores, 21, mode="wrap"))
    best_first = peaks[np.argsort(-scores[peaks], kind="stable")]
    turns = (Rotation.from_euler("z", yaw, degrees=True) for yaw in best_first)
    return [make_pose((0, 0, 0), turn) @ source.T_level_piece for turn in turns]


def _grids(submap: Submap, T_grid_piece: Pose) -> tuple[np.ndarray, np.ndarray]:
    """Returns the lowest corner, and grids of free space, surface, and the surface's traits."""
    cloud, free = submap.coarse.moved(T_grid_piece), transform(T_grid_piece, submap.free)
    both = np.vstack([cloud.points, free])
    corner, shape = both.min(axis=0), (np.ptp(both, axis=0) / COARSE_M).astype(int) + 2
    # Each point is spread over the eight cells around it, so the grid's offset does not matter.
    places = (cloud.points - corner) / COARSE_M
    around = places.astype(int) + np.array(list(np.ndindex(2, 2, 2)))[:, None]
    shares = np.prod(1 - np.abs(around - places), axis=2)
    cells, columns = np.ravel_multi_index(around.reshape(-1, 3).T, shape), _traits(cloud).T
    grids = np.zeros((1 + len(columns), *shape), np.float32)
    for grid, column in zip(grids[SURFACE:], columns, strict=True):
        grid.flat = np.bincount(cells, (shares * column).ravel(), grid.size)
    grids[FREE][tuple(np.rint((free - corner) / COARSE_M).astype(int).T)] = 1
    grids[FREE] *= grids[SURFACE] < 0.02
    return corner, grids


def _traits(cloud: Cloud) -> np.ndarray:
    """Returns a row for each point: a one, and then a vector that is like those of like points."""
    contrasts = np.tanh(cloud.contrasts / USUAL_CONTRAST)
    hues = HUE_WEIGHT * np.tanh((cloud.hues - np.median(cloud.hues, axis=0)) / USUAL_HUE)
    columns = [np.ones(len(cloud)), cloud.normals * NORMAL_WEIGHTS, contrasts, hues]
    return np.column_stack([*columns, CLASS_WEIGHT * cloud.codes] if cloud.codes.any() else columns)
