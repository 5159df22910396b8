"""Runs loop closure on a thread beside tracking."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from pvmap.geometry.poses import Pose
from pvmap.slam.backend.loop_closure import LoopCloser
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.initial_pose import InitialPose
from pvmap.slam.frontend.view import View

LAG_FRAMES = 5
MAX_WAITING = 20  # past this, anchors join the graph without a search for edges


class Job(NamedTuple):
    """An anchor that has been handed to loop closure, and the result to come."""

    anchor: Anchor
    origin: Edge | Pose
    due_frame: int
    atlas: Future[Atlas]  # optimised up to this anchor


class BackEnd:
    """Hands anchors to the loop closer's thread, and collects the optimised atlases.

    Live, a result is taken when it is ready. Otherwise it is taken a fixed number of frames after
    its anchor, so that the same frames always give the same poses.
    """

    def __init__(self, live: bool) -> None:
        self.closer, self._live = LoopCloser(), live
        self._thread = ThreadPoolExecutor(1, "loop closure")
        self._jobs: deque[Job] = deque()
        self._frame = 0

    def submit(
        self,
        anchor: Anchor,
        origin: Edge | Pose,
        view: View,
        similar: list[int],
        initial: InitialPose | None,
    ) -> None:
        """Queues an anchor. `LoopCloser.add` describes the arguments."""
        to_search = view if len(self._jobs) < MAX_WAITING else None
        result = self._thread.submit(self.closer.add, anchor, origin, to_search, similar, initial)
        self._jobs.append(Job(anchor, origin, self._frame + LAG_FRAMES, result))

    def poll(self) -> Atlas | None:
        """Returns a newly optimised atlas with all anchors so far, if any. Call it once a frame."""
        self._frame += 1
        atlas = None
        while self._jobs and self._is_due(self._jobs[0]):
            atlas = self._jobs.popleft().atlas.result()
        if atlas:
            for job in self._jobs:
                atlas.add(job.anchor, job.origin)
        return atlas

    def settle(self) -> None:
        """Waits, unless live, until the thread reads no anchor, so that they may be changed."""
        if self._jobs and not self._live:
            self._jobs[-1].atlas.result()

    def finish(self) -> Atlas:
        """Waits for all queued anchors, optimises once more, and returns the atlas."""
        while self._jobs:
            self._jobs.popleft().atlas.result()
        self.closer.finish()
        return self.closer.atlas.copy()

    def _is_due(self, job: Job) -> bool:
        return job.atlas.done() if self._live else job.due_frame <= self._frame
