"""Random rooms on another day, and other rooms that look like them."""

from dataclasses import replace

import numpy as np

from pvmap.geometry.up import Z
from pvmap.simulation import textures
from pvmap.simulation.furnisher import Furnisher
from pvmap.simulation.interior import furnish
from pvmap.simulation.lighting import Light
from pvmap.simulation.path import survey_pose
from pvmap.simulation.pieces import placed
from pvmap.simulation.plans import KINDS
from pvmap.simulation.room import Room
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.place import Place
from pvmap.slam.registration.submap import submaps

VIEWS_A_LAP = 16
TEXTURES = [textures.wood, textures.floral, textures.plaid, textures.fabric, textures.floor_boards]


def room(seed, change=None):
    """Three laps of a random room: looking at its middle, then ahead, and then back."""
    furnisher = Furnisher(np.random.default_rng(seed))
    plan = list(KINDS.values())[seed % len(KINDS)](furnisher)
    if change == "rearranged":
        plan = replace(
            plan,
            middle=placed(plan.middle, (0.3, 0.25, 0)),
            south=plan.south[1:] + plan.south[:1],
            east=plan.east[::-1],
            west=plan.west[::-1],
        )
    built = furnish(plan, furnisher)
    parts, lights, aisle = built.parts, built.lights, built.aisle
    if change == "another day":
        parts, lights = _tidied(parts, seed), [Light((1, -0.8, 1.9), (0.1,) * 3, (3, 1.9, 1), 1.2)]
    if change == "other patterns":
        parts = _redecorated(parts, seed)
    path = [survey_pose(index / (3 * VIEWS_A_LAP), aisle) for index in range(3 * VIEWS_A_LAP)]
    return Room(f"{seed} {change}", parts, lights, path)


def _tidied(parts, seed):
    """Moves two chairs by about 40 cm, and removes a third."""
    random = np.random.default_rng(seed)
    chairs = random.permutation(sorted({p.instance for p in parts if p.class_name == "chair"}))
    shifts = {chair: (*random.choice([-0.3, 0.3], 2), 0) for chair in chairs[:2]}
    kept = [part for part in parts if part.instance not in chairs[2:3]]
    return [placed([part], shifts.get(part.instance, (0, 0, 0)))[0] for part in kept]


def _redecorated(parts, seed):
    """Gives all but plain paint another texture, and all but the walls and ceiling another tint."""
    random, others = np.random.default_rng(seed), {}
    for old in dict.fromkeys(part.material for part in parts):
        choices = [each for each in TEXTURES if each is not old.texture]
        is_kept = old.texture is textures.paint or old.glows
        tint = "#" + bytes(random.integers(110, 230, 3).tolist()).hex()
        new = replace(old, texture=choices[random.integers(len(choices))], tint=tint)
        others[old] = old if is_kept else new
    return [replace(part, material=others[part.material]) for part in parts]


def posed(views, T_piece_scene=None):
    """The submaps of frames with their true poses, in a frame that has z up."""
    frames, poses = zip(*views, strict=True)
    anchors = [Anchor(Place(None, float(np.median(f.depth))), lambda f=f: f) for f in frames]
    return submaps(anchors, (np.eye(4) if T_piece_scene is None else T_piece_scene) @ poses, Z)
