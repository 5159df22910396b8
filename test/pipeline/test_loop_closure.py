"""A loop that SLAM closes reaches the map, through the real pipeline."""

import numpy as np
from mapping.maps import CLASSES, mapped, voxels_of
from pipeline.walks import TrueLabels
from scenes import Sensor, flat, round_the_flat

from pvmap.geometry.poses import transform
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.pipeline.chain import Pipeline
from pvmap.pipeline.mapper import Mapper
from pvmap.settings import Settings

SCENE, PATH = flat(), round_the_flat(step_m=0.15, step_degrees=9)
MISCALIBRATED = Sensor(noise=0.003, focal_error=0.015, tilt=0.005)  # so that odometry drifts
SETTINGS = Settings(map={"voxel_size_m": 0.05, "max_range_m": 3}, keyframes={"min_new_view": 0.4})
TOLERANCE_M = 1.5 * SETTINGS.map.voxel_size_m


def distances_to_surfaces_m(points):
    nearest_m = np.full(len(points), np.inf)
    for box in np.array(SCENE):
        beyond = np.maximum(box[:3] - points, points - box[3:6])
        signed_m = np.linalg.norm(beyond.clip(min=0), axis=1) + beyond.max(axis=1).clip(max=0)
        nearest_m = np.minimum(nearest_m, signed_m)
    return np.abs(nearest_m)


def test_a_closed_loop_moves_the_map_onto_the_true_surfaces(tmp_path):
    shots = [MISCALIBRATED.shoot(SCENE, pose, index) for index, pose in enumerate(PATH)]
    segmenter = TrueLabels(shots, PATH)
    with (
        Mapper(MapFolder(tmp_path), CLASSES, SETTINGS.map) as mapper,
        Pipeline(SETTINGS, segmenter, mapper) as pipeline,
    ):
        for frame, _ in shots:
            pipeline.process(frame)
        (trajectory,) = pipeline.finish().values()
        mapper.flush()
        corrected, keyframes = voxels_of(mapper.map), mapper.map.log.keyframes.values()
    assert pipeline.meter.counts["loops"] > 0

    # SLAM's frames are arbitrary, so both maps are aligned with the scene at the first pose.
    odometry = pipeline.tracking.odometry
    T_map_odom = trajectory.poses[0] @ np.linalg.inv(odometry.poses[0])
    T_scene_map = PATH[0] @ np.linalg.inv(trajectory.poses[0])
    drifted = dict(zip(odometry.stamps_ns, T_map_odom @ odometry.poses, strict=True))
    moves_m = [np.linalg.norm((k.T_map_camera - drifted[k.stamp_ns])[:3, 3]) for k in keyframes]
    assert max(moves_m) > 0.08

    views = [(view, drifted[view.frame.stamp_ns]) for view in segmenter.keyframes]
    with mapped(views, **dict(SETTINGS.map)) as without_corrections:
        uncorrected = voxels_of(without_corrections)
    ours, theirs = (
        np.mean(distances_to_surfaces_m(transform(T_scene_map, voxels.centres)) > TOLERANCE_M)
        for voxels in (corrected, uncorrected)
    )
    assert ours < min(0.05, theirs / 3)  # the shares of the voxels that lie off the surfaces
    assert len(corrected) > 0.7 * len(uncorrected)  # and not because parts are missing
