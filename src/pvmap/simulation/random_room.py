"""Seeded random rooms, as recordings."""

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import make_pose
from pvmap.simulation.furnisher import Furnisher
from pvmap.simulation.interior import furnish
from pvmap.simulation.path import survey_pose
from pvmap.simulation.plans import KINDS
from pvmap.simulation.room import Room


class RandomRoom(Room):
    """A recording of three laps through a random room, which is turned against the axes.

    The seed decides everything. Consecutive seeds go through the kinds of room in turn.
    """

    def __init__(self, seed: int, frames: int = 120) -> None:
        self.kind = list(KINDS)[seed % len(KINDS)]
        furnisher = Furnisher(np.random.default_rng(seed))
        room = furnish(KINDS[self.kind](furnisher), furnisher)
        yaw_deg = furnisher.random.uniform(0, 360)
        turn = make_pose((0, 0, 0), Rotation.from_euler("z", yaw_deg, degrees=True))
        path = [turn @ survey_pose(index / frames, room.aisle) for index in range(frames)]
        super().__init__(f"random room {seed}", *room.placed((0, 0, 0), yaw_deg), path)
