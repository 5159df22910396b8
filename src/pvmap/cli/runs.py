"""The steps shared by the commands that read a recording."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from threading import Event

from pvmap.cli.conclusion import conclude_mapping
from pvmap.cli.terminal import progress, stderr
from pvmap.common.meter import NO_POSE
from pvmap.common.signals import stop_on_signals
from pvmap.common.threads import read_ahead
from pvmap.export.viewer import Viewer
from pvmap.geometry.frame import Frame
from pvmap.mapping import semantic_map
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.pipeline.chain import Pipeline
from pvmap.pipeline.mapper import Mapper
from pvmap.pipeline.outcome import Outcome
from pvmap.pipeline.tracking import Tracking
from pvmap.recordings.recording import Recording
from pvmap.settings import Settings
from pvmap.slam import system


def map_recording(
    recording: Recording,
    name: str,
    settings: Settings,
    out: Path,
    overwrite: bool,
    resume: bool = False,
    view: bool = False,
) -> None:
    """Maps a recording in this process, and writes all results to `out`."""
    model = read_model(settings.segmenter.model)
    folder = folder_for(recording, name, out, overwrite, resume)
    with stderr.status("Loading the network; the first start downloads and compiles it"):
        compiling = partial(_load_kernels, settings)
        segmenter = Segmenter(model, settings.segmenter, concurrent=True, meanwhile=compiling)
    with (
        folder,
        viewing(folder, view),
        Mapper(folder, segmenter.classes, settings.map, grid=settings.grid) as mapper,
    ):
        mapper.map.log.session.recording = Path(name).resolve().name
        with stderr.status("Loading the tracker; the first start compiles it"):
            pipeline = Pipeline(settings, segmenter, mapper, recording.fingerprint)
        with stop_on_signals() as stop:
            conclude_mapping(folder, name, settings, _map(recording, pipeline, stop))


def _load_kernels(settings: Settings) -> None:
    if settings.slam.poses == "slam":
        system.load_kernels()
    semantic_map.load_kernels()


def folder_for(
    recording: Recording, name: str, out: Path, overwrite: bool, resume: bool
) -> MapFolder:
    """Returns the run's folder, checked but untouched, so that a refused start changes nothing."""
    folder = MapFolder(out, overwrite, resume, (recording.fingerprint, str(Path(name).resolve())))
    folder.check()
    return folder


def _map(recording: Recording, pipeline: Pipeline, stop: Event) -> Outcome:
    mapper, interrupted, failure = pipeline.mapper, False, None
    try:
        with mapper, pipeline:
            interrupted = play(recording, pipeline.process, stop, "Mapping")
            with stderr.status("Saving the map"):
                pipeline.finish()
                mapper.finish()
    except Exception as error:
        failure = error
        salvage(mapper.folder)
    outcome = outcome_of(recording, pipeline.tracking, interrupted, failure)
    outcome.device = str(pipeline.segmenter.device)
    return outcome


def salvage(folder: MapFolder) -> None:
    """Finishes the map as it was last saved, if that is still possible after a failure."""
    with suppress(Exception), Mapper.of_stored(folder) as mapper:
        mapper.finish()


def viewing(folder: MapFolder, wanted: bool) -> AbstractContextManager[None]:
    """Returns a context that shows the growing map in Rerun, or does nothing if not wanted."""
    return Viewer().following(lambda: folder.database) if wanted else nullcontext()


def play(recording: Recording, process: Callable[[Frame], object], stop: Event, title: str) -> bool:
    """Processes every frame, and returns True if the run was stopped before the end."""
    for frame in progress(read_ahead(recording), title, len(recording)):
        process(frame)
        if stop.is_set():
            return True
    return False


def outcome_of(
    recording: Recording, tracking: Tracking, interrupted: bool, failure: Exception | None
) -> Outcome:
    """Collects the counts, drops and trajectories of a run in this process."""
    meter, trajectories = tracking.meter, tracking.trajectories()
    return Outcome(
        counts=meter.counts,
        dropped=recording.dropped + meter.dropped,
        lost=recording.lost + meter.dropped[NO_POSE],
        stage_ms=meter.stage_ms,
        notes=recording.notes,
        trajectories=trajectories,
        interrupted=interrupted,
        failure=failure,
    )
