"""What `pvmap live` and the launch files share: which nodes run, and which are started again.

`ros2 launch` may run outside our venv, so this needs only the standard library.
"""

from collections import Counter
from pathlib import Path
from typing import Any

from pvmap.errors import Fault

RESTARTS_IN_A_REPLAY = 3  # of one node. A robot's are started again for as long as it runs.


def mapping_nodes(uses_slam: bool, localise_only: bool) -> list[str]:
    """Returns the names of the nodes downstream of the camera, which a player waits for."""
    labelling = [] if localise_only else ["keyframe_selector", "segmenter"]
    return [*(["slam"] if uses_slam else []), *labelling, "mapper"]


def map_parameters(folder: Path, localise_only: bool) -> dict[str, Any]:
    """Returns the map's parameters. They always resume, so a restarted node keeps the map."""
    out = str(folder.resolve())
    return {"out": out, "resume": True, "overwrite": False, "localise_only": localise_only}


class Supervisor:
    """The restart policy for nodes that have exited."""

    def __init__(self, is_replay: bool) -> None:
        self._is_replay, self._deaths = is_replay, Counter[str]()

    def restarts(self, node: str, status: int) -> bool:
        """Counts an exit, and returns whether to restart the node. If not, the run ends."""
        self._deaths[node] += 1
        if Fault.of_status(status) in (Fault.INPUT, Fault.DISK):  # it would end the same way
            return False
        if node == "player":  # it would play the recording once more
            return False
        return not self._is_replay or self._deaths[node] <= RESTARTS_IN_A_REPLAY
