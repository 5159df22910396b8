"""Drawing augmented training blocks from cached tiles."""

from dataclasses import asdict, replace

import numpy as np

from pvmap.networks.spherical.blocks import ENDS_PERCENT, Block, block_of
from pvmap.networks.spherical.sampling import farthest_points
from pvmap.networks.spherical.windows import Patches, turn_about_z, window_around
from pvmap.training.clouds.tiles import Tile
from pvmap.training.recipe import CloudRecipe

CUBES_A_POINT = 6  # on a surface, about this many cubes give one sampled point
KEPT = (0.5, 0.9)  # the range of the share of cubes that sampling chooses from
YAW_NOISE, STRETCH_NOISE = 0.05, 0.05
EXPOSURE_NOISE, TINT_NOISE, SATURATION_NOISE, GRAIN_NOISE = 0.15, 0.04, 0.2, 0.2
GRAINLESS = 0.1  # the share of blocks that look like a sparse cloud, with one point in a cube


def draw_block(
    tile: Tile, other: Tile, recipe: CloudRecipe, random: np.random.Generator
) -> tuple[Block, np.ndarray]:
    """Returns a random, augmented block of a tile, and the ground truth of its points.

    With the chance `recipe.joined`, the tile is first joined to `other`.
    """
    (patches, truth), config = tile.load(), recipe.architecture
    if random.random() < recipe.joined:
        patches, truth = _back_to_back((patches, truth), other.load())
    scales = 1 + recipe.scaling * random.uniform(-1, 1) + STRETCH_NOISE * random.normal(size=3)
    patches = replace(patches, points=patches.points * scales.astype(np.float32))
    centre = random.choice(points := patches.points)
    rows, _ = window_around(points, centre, 2 * CUBES_A_POINT * config.block_points)
    rows = random.permutation(rows)[: 1 + int(random.uniform(*KEPT) * len(rows))]
    picks, spacings_m = farthest_points(points[rows], config.spacing_m)
    window, _ = window_around(points[rows[picks]], centre, config.block_points)
    rows, mirror = rows[picks[window]], (random.choice([-1, 1]), 1, 1)
    turn = turn_about_z(random.integers(4) * np.pi / 2 + YAW_NOISE * random.normal()) * mirror
    sample = _recoloured(patches[rows], recipe.colourless, random)
    return block_of(sample, spacings_m[window], config, turn), truth[rows]


def _recoloured(sample: Patches, colourless: float, random: np.random.Generator) -> Patches:
    """Jitters colour and texture, and removes the colour with the chance `colourless`."""
    grey = sample.colours.mean(axis=1, keepdims=True)
    colours = grey + (sample.colours - grey) * np.exp(SATURATION_NOISE * random.normal())
    colours *= np.exp(EXPOSURE_NOISE * random.normal() + TINT_NOISE * random.normal(size=3))
    colours *= np.nan if random.random() < colourless else 1
    grain = np.exp(GRAIN_NOISE * random.normal()) * (random.random() > GRAINLESS)
    return replace(sample, colours=colours.clip(0, 255), texture=sample.texture * (grain, grain, 1))


def _back_to_back(*views: tuple[Patches, np.ndarray]) -> tuple[Patches, np.ndarray]:
    """Joins two views back to back on one floor, so that walls surround them as in a whole room."""
    halves = []
    for side, (view, _) in enumerate(views):
        x, y, z = (view := view.turned(view.aligning_rotation())).points.T
        corner = np.array([x.min(), y.mean(), np.percentile(z, ENDS_PERCENT[0])], np.float32)
        half = replace(view, points=view.points - corner).turned(turn_about_z(side * np.pi))
        halves.append(asdict(half))
    both = {name: np.concatenate([half[name] for half in halves]) for name in halves[0]}
    return Patches(**both), np.concatenate([truth for _, truth in views])
