"""Runs `pvmap live`: plays a recording through the ROS 2 nodes, and follows their progress."""

import logging
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from pvmap.cli.conclusion import conclude_mapping, conclude_tracking
from pvmap.cli.runs import salvage, viewing
from pvmap.cli.terminal import progress_bars, stderr
from pvmap.common.signals import stop_on_signals
from pvmap.errors import InputError
from pvmap.mapping.semantic_map import header_for
from pvmap.mapping.store.folder_layout import dated_folder
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.pipeline.outcome import Outcome
from pvmap.recordings.recording import Recording
from pvmap.ros.live.processes import NodeProcesses, running_nodes
from pvmap.ros.services import NO_SERVICES, has_interfaces
from pvmap.ros.supervision import map_parameters, mapping_nodes
from pvmap.settings import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replay:
    """One replay of a recording through the nodes, to build a map or to localise in one."""

    recording: Recording
    input: str
    settings: Settings
    rate: float
    hold: bool
    namespace: str

    def map(self, folder: MapFolder, view: bool) -> None:
        """Maps the recording into the folder."""
        card = read_model(self.settings.segmenter.model).card
        spec = card.architecture.trunk
        find_backbone(spec, self.settings.segmenter.trunk)  # fails early if absent
        with folder, viewing(folder, view), stop_on_signals() as stop:
            if folder.database.exists():
                with closing(MapFile(folder.database)) as file:
                    file.check_kind(header_for(card.classes, self.settings.map))
            with folder.lent():
                outcome = self._play(folder.work, stop, localise_only=False)
            if outcome.failure:
                salvage(folder)
            conclude_mapping(folder, self.input, self.settings, outcome)

    def localise(self, folder: MapFolder, view: bool) -> None:
        """Tracks the camera in the folder's map, and writes the results to a dated subfolder."""
        if not folder.database.exists():
            raise InputError("--localise-only needs a map: give its folder with --out.")
        results = folder.path / dated_folder()
        with viewing(folder, view), stop_on_signals() as stop:
            outcome = self._play(folder.path, stop, localise_only=True)
            conclude_tracking(results, self.input, self.settings, outcome)

    def _play(self, folder: Path, stop: Event, localise_only: bool) -> Outcome:
        with ExitStack() as held:
            scratch = Path(held.enter_context(TemporaryDirectory(prefix="pvmap-")))
            parameters = self._parameters(map_parameters(folder, localise_only, scratch))
            nodes = held.enter_context(running_nodes(parameters, self.namespace))
            self._follow(nodes, stop)
            interrupted = not nodes.finished and stop.is_set()
            if self.hold and nodes.finished:
                stderr.print("The recording is over and the map stays published. Ctrl-C saves it.")
                while not (stop.is_set() or nodes.failure):
                    nodes.watch()
        outcome = nodes.monitor.outcome()
        outcome.notes[:0] = self.recording.notes
        outcome.interrupted, outcome.failure = interrupted, nodes.failure or outcome.failure
        return outcome

    def _parameters(self, file: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Returns the ROS parameters of each node to start, by the node's name."""
        settings, trunk = self.settings, {"trunk": self.settings.segmenter.trunk}
        names = mapping_nodes(settings.slam.poses == "slam", file["localise_only"])
        player = {"input": self.input, "rate": self.rate, "wait_for": " ".join(names)}
        parameters = {
            "player": dict(settings.input) | dict(settings.slam) | player,
            "slam": dict(settings.slam) | dict(settings.sensor) | file,
            "keyframe_selector": dict(settings.keyframes) | dict(settings.sensor),
            "segmenter": dict(settings.segmenter),
            "mapper": dict(settings.map) | dict(settings.grid) | dict(settings.words) | file,
            "query": {"words_model": settings.words.words_model} | trunk,
        }
        parameters["segmenter"]["moving_classes"] = settings.map.moving_classes
        parameters["mapper"] |= trunk
        if has_interfaces():
            names.append("query")
        elif self.hold:
            logger.info(NO_SERVICES)
        return {name: parameters[name] for name in ("player", *names)}

    def _follow(self, nodes: NodeProcesses, stop: Event) -> None:
        """Shows progress until the replay ends, fails or is stopped."""
        board, device = nodes.monitor.board, ""
        with progress_bars() as bars:
            bar = bars.add_task("Starting", total=len(self.recording))
            while not (nodes.finished or nodes.failure or stop.is_set()):
                nodes.watch()
                if (said := board["segmenter"].values.get("about/device", device)) != device:
                    logger.info("%s", device := said)
                awaited = ", ".join(nodes.waiting_for)
                state = f"Waiting for {awaited}" if awaited else "Playing"
                bars.update(bar, description=state, completed=board["player"].count("frames"))
