"""What `pvmap live` and the launch files share: which nodes run, and which are started again.

`ros2 launch` may run outside our venv, so this needs only the standard library.
"""

import secrets
from collections import Counter
from pathlib import Path
from typing import Any

from pvmap.errors import Fault

RESTARTS_IN_A_REPLAY = 3  # of one node. A robot's are started again for as long as it runs.
RUN_ONCE = ("player", "simulator")  # which would start again from the beginning


def mapping_nodes(uses_slam: bool, localise_only: bool) -> list[str]:
    """Returns the names of the nodes downstream of the camera, which a player waits for."""
    labelling = [] if localise_only else ["keyframe_selector", "segmenter"]
    return [*(["slam"] if uses_slam else []), *labelling, "mapper"]


def map_parameters(folder: Path, localise_only: bool, scratch: Path) -> dict[str, Any]:
    """Returns the map's parameters, with which a restarted node goes on where it was.

    `scratch` is a folder for the mapper's notes.
    """
    file = {"out": str(folder.resolve()), "resume": True, "overwrite": False}
    state_file = scratch.resolve() / f"pvmap_{secrets.token_hex(4)}.json"
    return file | {"localise_only": localise_only, "state_file": str(state_file)}


class Supervisor:
    """The restart policy for nodes that have exited."""

    def __init__(self, is_replay: bool) -> None:
        self._is_replay, self._deaths = is_replay, Counter[str]()

    def restarts(self, node: str, status: int) -> bool:
        """Counts an exit, and returns whether to restart the node. If not, the run ends."""
        self._deaths[node] += 1
        if Fault.of_status(status) in (Fault.INPUT, Fault.DISK):  # it would end the same way
            return False
        if node in RUN_ONCE:
            return False
        return not self._is_replay or self._deaths[node] <= RESTARTS_IN_A_REPLAY
