"""Answers questions about the mapper's map, and teaches and edits it, from the map's file."""

import os
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import rclpy.task
from pvmap_interfaces.srv import EditMap, FindObjects, GetRooms, Teach, WhatIsAt
from rclpy.callback_groups import ReentrantCallbackGroup
from std_msgs.msg import Header, String
from visualization_msgs.msg import Marker, MarkerArray

from pvmap.errors import Fault, InputError, diagnose
from pvmap.pipeline.answering import NeedsNetworkError, Worker
from pvmap.ros import topics
from pvmap.ros.base import diagnostics
from pvmap.ros.base.node import StageNode, in_parameters, run
from pvmap.ros.map_state import MapState
from pvmap.ros.parameters import QuerySettings, TrunkSettings
from pvmap.ros.services import jobs
from pvmap.ros.services.robot_position import RobotPosition

Job = Callable[..., str]  # one of `services/jobs.py`, which lacks only the arguments that all have


class QueryNode(StageNode):
    """Offers the services. Their work is done on other threads, so this one is always free."""

    def __init__(self) -> None:
        super().__init__("query")
        model = self.declare_settings(QuerySettings).words_model
        networks = model, self.declare_settings(TrunkSettings).trunk
        # An edit waits for the mapper, and a network can take minutes. Neither holds up the rest.
        self._quick, self._editing, self._slow = Worker(), Worker(), Worker(networks)
        self._state: MapState | None = None
        self._mapper = self.subscribe(topics.MAP_STATE, self._on_state, optional=True)
        self._robot = RobotPosition(self)
        self._shown = self.advertise(topics.ANSWER)
        self._serve(FindObjects, "find_objects", self._quick, self._finding)
        self._serve(WhatIsAt, "what_is_at", self._quick, lambda _: jobs.what_is_at)
        self._serve(GetRooms, "get_rooms", self._quick, lambda _: jobs.get_rooms)
        self._serve(Teach, "teach", self._editing, lambda _: jobs.teach)
        self._serve(EditMap, "edit_map", self._editing, self._edit)
        self.every(diagnostics.PERIOD_S, self._report_activity)

    def warning(self) -> str:
        if not self._mapper.received:
            return "waiting for the mapper, whose map this node answers about"
        return super().warning()

    def close(self) -> None:
        for worker in self._quick, self._editing, self._slow:
            worker.close()

    def _on_state(self, message: String) -> None:
        before, self._state = self._state, MapState.of(message)
        if before and not self._is_current(before):
            self._robot.by_frame.clear()
            self._shown.publish(MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))

    def _is_current(self, state: MapState) -> bool:
        """Whether the mapper still has the map that it had in this state."""
        now = self._state or state
        return (now.identity, now.load_id) == (state.identity, state.load_id)

    def _finding(self, state: MapState) -> Job:
        def show(markers: MarkerArray) -> None:
            if self._is_current(state):
                self._shown.publish(markers)

        return partial(jobs.find_objects, robot=self._robot.by_frame.get(state.frame), show=show)

    def _edit(self, state: MapState) -> Job:
        has_mapper = self._mapper.has_publisher and not state.localise_only
        return partial(jobs.edit_map, frame=state.frame, has_mapper=has_mapper)

    def _serve(
        self, kind: Any, name: str, worker: Worker, job_for: Callable[[MapState], Job]
    ) -> None:
        async def answer(request: Any, response: Any) -> Any:
            self.meter.counts["requests"] += 1
            try:
                try:
                    await self._carry_out(worker, job_for, request, response)
                except NeedsNetworkError:
                    await self._carry_out(self._slow, job_for, request, response)
            except Exception as error:  # no request may end the node, not even by a bug
                fault, words = diagnose(error)
                if fault is Fault.BUG:
                    self.get_logger().error(traceback.format_exc())
                self.meter.dropped["request refused"] += 1
                return kind.Response(success=False, message=in_parameters(words))
            return response

        self.create_service(kind, name, answer, callback_group=ReentrantCallbackGroup())

    async def _carry_out(
        self, worker: Worker, job_for: Callable[[MapState], Job], request: Any, response: Any
    ) -> None:
        if not (state := self._state) or not state.database:
            why = "The mapper has no map yet." if state else "No mapper has started yet."
            raise InputError(why)
        if hasattr(response, "header"):
            response.header = Header(stamp=self.get_clock().now().to_msg(), frame_id=state.frame)
        job = partial(job_for(state), request=request, response=response)
        work = worker.submit(job, Path(state.database), state.grid)
        await self._awaitable(work)
        if not self._is_current(state):  # a goal in the former map could be anywhere in this one
            raise InputError("Meanwhile the mapper has changed to another map. Ask again.")
        response.message, response.success = work.result(), True

    def _awaitable(self, work: Future[str]) -> rclpy.task.Future:
        """Returns a future of rclpy's that ends with another thread's work."""
        executor = self.executor
        assert executor
        done: rclpy.task.Future = rclpy.task.Future(executor=executor)
        work.add_done_callback(lambda _: done.set_result(None))
        work.add_done_callback(lambda _: executor.wake())
        return done

    def _report_activity(self) -> None:
        self.meter.about["networks"] = self._slow.activity or "idle"


def main() -> None:
    os.nice(5)  # embedding objects takes all cores, and tracking must keep up with the camera
    run(QueryNode)
