"""The labels' way back to SLAM."""

from types import SimpleNamespace

import numpy as np
import pytest
from pipeline.walks import COARSE, map_walk
from scenes import PERSON, Sensor, box, camera_pose, room
from slam.runs import assert_follows, errors

from pvmap.pipeline.mover_labels import MoverLabels
from pvmap.semantics.labelled_frame import LabelledFrame

PATH = [camera_pose(y=-0.005 * i, left=20, down=10) for i in range(12)]


class SensorWithPerson(Sensor):
    def shoot(self, boxes, pose, index=0):
        across = np.add((-0.08, 0.48), 0.01 * index)
        return super().shoot([*boxes, box((0.6, 0.8), across, (0, 1.8), PERSON)], pose, index)


def test_tracking_ignores_the_moving_classes_from_the_first_frame_on(tmp_path):
    def poses(moving_classes):
        map = COARSE.map.model_copy(update={"moving_classes": moving_classes})
        settings, folder = COARSE.model_copy(update={"map": map}), tmp_path / moving_classes
        run = map_walk(folder, SensorWithPerson(), room(), PATH, settings=settings)
        return run.tracking.odometry.poses

    assert_follows(poses("person"), PATH)
    assert errors(poses("sofa"), PATH)[:, 0].max() > 0.05


@pytest.mark.parametrize("sign", ["share", "is_puzzled"])
def test_labels_are_waited_for_only_at_the_start_and_while_something_may_move(sign):
    heard, alerted, labelled = {}, [], LabelledFrame(None, np.ones((1, 1, 1)))
    movers = SimpleNamespace(label=lambda stamp_ns, _: heard.update({stamp_ns // 10**8: index}))
    labels = MoverLabels(movers, [0], backlog=3)
    for index in range(70):  # at 10 Hz, with a keyframe every half second
        vars(movers).update({"share": 0, "is_puzzled": False, sign: 28 <= index < 35})
        alerted.append(labels.is_alerted(index * 10**8))
        labels.pass_on()
        if index % 5 == 0:
            labels.expect(index * 10**8, lambda: labelled)
    assert np.flatnonzero(alerted).tolist() == [28]
    assert list(heard) == list(range(0, 55, 5))
    assert list(heard.values()) == [1, 21, 26, 28, 28, 28, 31, 36, 41, 61, 66]
