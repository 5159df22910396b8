"""Running loop closure beside tracking."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from pvmap.geometry.poses import Pose
from pvmap.slam.backend.loop_closure import LoopCloser
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.view import View

LAG_FRAMES = 5
MAX_WAITING = 20  # past this, anchors join the graph without a search for edges


class Job(NamedTuple):
    anchor: Anchor
    origin: Edge | Pose
    due_frame: int
    atlas: Future[Atlas]  # up to this anchor


class BackEnd:
    """Live, a result is taken when it is ready. Otherwise it is taken a fixed number of frames
    after its anchor, so that the same frames always give the same poses."""

    def __init__(self, closer: LoopCloser, live: bool) -> None:
        self.closer, self._live = closer, live
        self._thread = ThreadPoolExecutor(1, "loop closure")
        self._jobs: deque[Job] = deque()
        self._frame = 0

    def submit(
        self, anchor: Anchor, origin: Edge | Pose, view: View, resembling: list[int]
    ) -> None:
        def work(view: View | None) -> Atlas:
            self.closer.add(anchor, origin, view, resembling)
            return self.closer.atlas.copy()

        result = self._thread.submit(work, view if len(self._jobs) < MAX_WAITING else None)
        self._jobs.append(Job(anchor, origin, self._frame + LAG_FRAMES, result))

    def news(self) -> Atlas | None:
        """To be asked once a frame: a better atlas, with every anchor submitted so far."""
        self._frame += 1
        atlas = None
        while self._jobs and self._is_due(self._jobs[0]):
            atlas = self._jobs.popleft().atlas.result()
        for job in self._jobs if atlas else ():
            assert atlas
            atlas.add(job.anchor, job.origin)
        return atlas

    def finish(self) -> Atlas:
        while self._jobs:
            self._jobs.popleft().atlas.result()
        self.closer.optimise()
        return self.closer.atlas.copy()

    def _is_due(self, job: Job) -> bool:
        return job.atlas.done() if self._live else job.due_frame <= self._frame
