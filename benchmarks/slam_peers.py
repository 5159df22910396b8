"""Our SLAM and its peers, behind the same three methods."""

from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import open3d as o3d

from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.trajectory import Trajectory
from pvmap.io.stamped_lists import read_trajectory
from pvmap.pipeline.tracking import Tracking
from pvmap.settings import Settings


class Ours:
    def __init__(self, camera):
        self.tracking = Tracking(Settings())

    def process(self, frame):
        self.tracking.process(frame)

    def finish(self):
        return self.tracking.finish()[MAIN_PIECE]


class DenseSlam:
    def __init__(self, camera):
        o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
        self.pose, self.model = o3d.core.Tensor.eye(4, o3d.core.float64), None
        self.path = Trajectory()

    def process(self, frame):
        slam, small = o3d.t.pipelines.slam, frame.shrunk(320 * 240, 320 * 240)
        if first := self.model is None:
            cpu, matrix = o3d.core.Device("CPU:0"), o3d.core.Tensor(small.camera.matrix)
            self.model = slam.Model(0.015, 16, 20_000, self.pose, cpu)
            self.seen, self.cast = (slam.Frame(*small.depth.shape, matrix, cpu) for _ in range(2))
        self.seen.set_data_from_image("depth", o3d.t.geometry.Image(small.depth))
        self.seen.set_data_from_image("color", o3d.t.geometry.Image(small.rgb.astype("f4") / 255))
        try:
            if not first:
                step = self.model.track_frame_to_model(self.seen, self.cast, 1.0, 3.0, 0.07)
                self.pose = self.pose @ step.transformation
            self.path.append(frame.stamp_ns, np.array(self.pose.numpy()))
        except RuntimeError:  # it has lost track
            pass
        self.model.update_frame_pose(self.model.frame_id + 1, self.pose)
        self.model.integrate(self.seen, 1.0, 3.0)
        self.model.synthesize_model_frame(self.cast, 1.0, 0.1, 3.0, 8.0, False)

    def finish(self):
        return self.path


class OrbSlam:
    """With the settings that its authors give for TUM's recordings."""

    def __init__(self, camera):
        import pyorbslam3

        lens = dict(zip(("fx", "fy", "cx", "cy"), camera.pinhole.tolist(), strict=True))
        lens |= dict.fromkeys(("k1", "k2", "p1", "p2"), 0.0)
        viewer = "KeyFrameSize KeyFrameLineWidth GraphLineWidth PointSize CameraSize "
        viewer += "CameraLineWidth ViewpointX ViewpointY ViewpointZ ViewpointF"
        groups = {
            "File": {"version": '"1.0"'},
            "Camera": {"type": '"PinHole"', "width": camera.width, "height": camera.height}
            | {"fps": 30, "RGB": 1},
            "Camera1": lens,
            "Stereo": {"ThDepth": 40.0, "b": 0.07732},
            "RGBD": {"DepthMapFactor": 1.0},
            "ORBextractor": {"nFeatures": 1000, "scaleFactor": 1.2, "nLevels": 8}
            | {"iniThFAST": 20, "minThFAST": 7},
            "Viewer": dict.fromkeys(viewer.split(), 1.0),
        }
        lines = (f"{name}.{k}: {v}\n" for name, group in groups.items() for k, v in group.items())
        with TemporaryDirectory() as folder:
            (settings := Path(folder, "settings.yaml")).write_text("%YAML:1.0\n" + "".join(lines))
            self.slam = pyorbslam3.Slam(
                pyorbslam3.vocabulary_path(), settings, pyorbslam3.Sensor.RGBD
            )

    @staticmethod
    def words():
        import pyorbslam3

        with Path(pyorbslam3.vocabulary_path()).open() as nodes:
            return sum(node.split()[1] == "1" for node in nodes)  # the leaves

    def process(self, frame):
        depth = cv2.resize(frame.depth, frame.rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        self.slam.track_rgbd(frame.rgb, depth, frame.stamp_ns / 1e9)

    def finish(self):
        self.slam.shutdown()
        with TemporaryDirectory() as folder:
            self.slam.save_trajectory_tum(f"{folder}/path.txt")
            return read_trajectory(Path(folder, "path.txt"))
