"""Mapping walks through analytic scenes with the real pipeline, and true labels for the network."""

from types import SimpleNamespace

from mapping.maps import ANSWERS, CLASSES

from pvmap.geometry.up import LEVELLED, Up
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.networks.devices import Device
from pvmap.pipeline import outputs
from pvmap.pipeline.chain import Pipeline
from pvmap.pipeline.mapper import Mapper
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import Settings

COARSE = Settings(map={"voxel_size_m": 0.1, "max_range_m": 3}, keyframes={"min_new_view": 0.3})


class TrueLabels:
    """Stands in for the networks: it knows each frame's labels, and which way is up."""

    concurrency, device = 1, Device("cpu", "")

    def __init__(self, shots, path):
        self._labels = {frame.stamp_ns: labels[::4, ::4] for frame, labels in shots}
        self._ups = {f.stamp_ns: pose[2, :3] for (f, _), pose in zip(shots, path, strict=True)}
        self.keyframes = []

    def up_finder(self):
        return SimpleNamespace(
            update=lambda frame, pose, _: Up(self._ups[frame.stamp_ns], LEVELLED).turned(pose)
        )

    def segment(self, frame):
        self.keyframes.append(LabelledFrame(frame, ANSWERS[self._labels[frame.stamp_ns]]))
        return self.keyframes[-1]


def map_walk(folder, sensor, scene, path, first=0, settings=COARSE):
    """Adds a session to the folder's map, with its trajectory. Frames are numbered from `first`."""
    shots = [sensor.shoot(scene, pose, index) for index, pose in enumerate(path, first)]
    folder.mkdir(exist_ok=True)
    with (
        Mapper(MapFolder(folder), CLASSES, settings.map) as mapper,
        Pipeline(settings, TrueLabels(shots, path), mapper, f"from {first}") as pipeline,
    ):
        for frame, _ in shots:
            pipeline.process(frame)
        trajectories = pipeline.finish()
        mapper.finish()
    outputs.add_trajectories(folder, trajectories, merge=False)
    return pipeline
