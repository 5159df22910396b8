"""Fuses labelled keyframes into a map on disk, follows corrections, and publishes it."""

import os
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from geometry_msgs.msg import PoseStamped
from std_msgs.msg import String

from pvmap.common.text_files import validated
from pvmap.errors import InputError
from pvmap.mapping.semantic_map import load_kernels
from pvmap.mapping.store.folder_layout import dated_folder
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.recordings.messages import decode_pose
from pvmap.ros import topics
from pvmap.ros.base.declaring import on_change
from pvmap.ros.base.gate import Gate
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.map_state import MapState
from pvmap.ros.mapper import loading
from pvmap.ros.mapper.intake import Intake
from pvmap.ros.mapper.keeper import MapKeeper
from pvmap.ros.parameters import ADJUSTABLE, FrameSettings, RestartSettings
from pvmap.ros.services import has_interfaces
from pvmap.settings import FileSettings, GridSettings, MapSettings, RobotSettings

TICK_S, SETTLED_TICK_S = 0.05, 0.15


class MapperNode(StageNode):
    """Runs the mapping stage, and offers the services that control it."""

    def __init__(self) -> None:
        super().__init__("mapper")
        self._settings = self.declare_settings(MapSettings)
        file = self.declare_settings(FileSettings)
        self._frames = self.declare_settings(FrameSettings)
        self._state_file = self.declare_settings(RestartSettings).state_file
        recalled = MapState.recalled(self._state_file)
        adjusted = recalled.grid.model_dump(include=ADJUSTABLE) if recalled else {}
        grid = self.declare_settings(GridSettings, ADJUSTABLE, **adjusted)
        self._state = state = recalled or MapState()
        self._states = self.advertise(topics.MAP_STATE)
        self._keeper = MapKeeper(self, grid, self._frames.map_frame)
        self._intake = None if file.localise_only else Intake(self, self._keeper)
        if self._intake:
            load_kernels()
        if state.load_id:
            self._open_loaded(
                Path(state.database).parent, file.localise_only or state.localise_only
            )
        else:
            out = Path(file.out or dated_folder()).resolve()
            folder = MapFolder(out, file.overwrite, file.resume)
            self._keeper.open(folder, self._settings, file.localise_only)
        self._announce()
        if not self._state.localise_only:
            self.get_logger().info(f"The map is kept in {self._keeper.folder.work}.")
        if not self._intake:  # no segmenter need be running
            classes = String(data=self._keeper.map.classes.model_dump_json())
            self.advertise(topics.CLASSES).publish(classes)
        while_idle = Gate(lambda: bool(self._state.idleness))
        self.subscribe(topics.POSE, self._on_pose, optional=True, gate=while_idle)
        self._ticked_s = 0.0
        self.every(TICK_S, self._tick, Gate(self._tick_is_wanted))
        self._offer_services()

    def problem(self) -> str:
        if self._intake is None or self._state.localise_only:
            return ""
        self._intake.excuse_camera()
        return super().problem() or self._intake.class_problem()

    def warning(self) -> str:
        of_inputs = self._intake and (self._intake.request.problem or self._intake.placer.problem)
        return of_inputs or super().warning() or self._keeper.problem

    def activity(self) -> str:
        return self._state.idleness or super().activity()

    def finish(self) -> None:
        """Completes and commits the map, since being stopped is a mapper's normal end."""
        if self._intake:
            self._intake.odometry.drain()
            self._intake.placer.release(at_most=0)
            self._intake.placer.correct()
        if self.meter.counts["voxels"] and not self._state.localise_only:
            self.get_logger().info("Saving the map.")
        self.get_logger().info(self._keeper.finish())

    def close(self) -> None:
        self._keeper.close()

    def load(self, name: str, resume: bool = False, initial_pose: Sequence[float] = ()) -> str:
        """Saves the present map and goes on in another, or refuses that with the cause."""
        folder, keeper, before = loading.folder_named(name), self._keeper, self._state
        place = validated(RobotSettings, {"initial_pose": list(initial_pose)}, source="load_map")
        if resume and self._intake is None:
            raise InputError("A mapper that was started with localise_only adds to no map.")
        if resume and self._frames.map_frame == self._frames.odom_frame:
            raise InputError("Odometry starts anew with each run, so it is no stored map's frame.")
        if place.initial_pose and not self.count_publishers(topics.CORRECTIONS.name):
            raise InputError("initial_pose is for SLAM. Given poses must be in the map's frame.")
        loading.check_map(folder, keeper.map.classes if keeper.mapper else None)
        written = None if before.localise_only else keeper.folder
        loading.check_nothing_is_lost(folder, resume, written)
        present = keeper.map if written and keeper.mapper else None
        try:
            self._open_loaded(folder, read_only=not resume)
        except Exception:
            self._announce()  # the present map may have been saved into its place
            raise
        load_id, paused = 1 + secrets.randbelow(2**32 - 1), before.paused and resume
        self._announce(load_id=load_id, paused=paused, initial_pose=place.initial_pose)
        saved = f"The earlier map is saved in {written.path}. " if written and present else ""
        words = f"{saved}Loaded {folder}: {self._state.idleness or 'adding to it'}."
        self.get_logger().info(words)
        return words

    def _offer_services(self) -> None:
        on_change(self, GridSettings, self._on_adjust)
        self.serve(topics.RESEND, self._keeper.resend)
        self.serve("save_map", self._on_save)
        self.serve("reset_map", self._on_reset)
        self.serve("pause", lambda: self._set_paused(True))
        self.serve("resume", lambda: self._set_paused(False))
        if has_interfaces():
            from pvmap_interfaces.srv import LoadMap

            self.serve_typed(
                LoadMap, "load_map", lambda ask, _: self.load(ask.map, ask.resume, ask.initial_pose)
            )

    def _open_loaded(self, folder: Path, read_only: bool) -> None:
        settings = loading.fitted(self._settings, folder)
        self._keeper.open(MapFolder(folder, resume=True), settings, read_only)

    def _announce(self, **changes: Any) -> None:
        """Tells the intake, the other nodes and this node's successor what has changed."""
        keeper = self._keeper
        changes |= {"grid": keeper.grid, "frame": self._frames.map_frame, "database": ""}
        if keeper.mapper:
            changes["database"] = str(keeper.folder.database)
            changes["identity"] = keeper.map.file.identity
            changes["localise_only"] = keeper.map.read_only
        self._state = self._state.model_copy(update=changes)
        if self._intake:
            self._intake.follow(self._state)
        self._states.publish(self._state.message())
        if self._state_file:
            self._state.note(self._state_file)

    def _tick_is_wanted(self) -> bool:
        is_settled = self._keeper.mapper and not self.meter.counts["unsettled"]
        return not is_settled or time.monotonic() > self._ticked_s + SETTLED_TICK_S

    def _tick(self) -> None:
        self._ticked_s = time.monotonic()
        if self._intake:
            self._intake.odometry.drain()
            if self._keeper.mapper is None and self._intake.classes:
                self._keeper.create(self._intake.classes)
                self._announce()
            self._intake.placer.correct()
        if self._keeper.mapper:
            self._keeper.work()

    def _on_pose(self, pose: PoseStamped) -> None:
        """Keeps the robot on the grid while no keyframe tells where it is."""
        if self._keeper.mapper and pose.header.frame_id == self._frames.map_frame:
            self._keeper.map.check_reach(T_map_camera := decode_pose(pose.pose))
            self._keeper.topics.grids.locate(T_map_camera[:3, 3])

    def _on_adjust(self, grid: GridSettings) -> None:
        self._keeper.adjust(grid)
        self._announce()

    def _on_save(self) -> str:
        words = self._keeper.save()
        self._announce()
        return words

    def _on_reset(self) -> str:
        try:
            return f"Started a new map. The old one is now {self._keeper.reset()}."
        finally:
            self._announce()

    def _set_paused(self, paused: bool) -> str:
        if self._state.localise_only:
            raise InputError(
                "The mapper only localises, so there is no mapping to pause or resume."
            )
        self._announce(paused=paused)
        return "Paused. Nothing is added to the map." if paused else "Mapping goes on."


def main() -> None:
    os.nice(2)  # tracking must keep up with the camera, while the map can wait
    run(MapperNode)
