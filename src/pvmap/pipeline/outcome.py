"""How a run through a recording went, in one process or through the nodes."""

from collections import Counter
from dataclasses import dataclass

from pvmap.geometry.trajectory import Trajectory


@dataclass
class Outcome:
    """The counts, trajectories and failures of one run, from which its report is written."""

    counts: Counter[str]
    dropped: Counter[str]  # by reason
    lost: float  # frames that should have been tracked, and were not
    stage_ms: dict[str, float]
    notes: list[str]
    trajectories: dict[int, Trajectory]  # by piece
    interrupted: bool = False
    failure: Exception | None = None
    device: str = ""  # where the network ran, and why
