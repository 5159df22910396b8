import numpy as np
import pytest

from pvmap.geometry.poses import transform
from pvmap.training.augmentation import reframed, with_holes

FLOOR = 2


@pytest.mark.parametrize(
    ("zoom", "roll", "mirror", "size"),
    [(1.3, 0, True, None), (0.8, 25, False, None), (1, 0, False, (320, 180))],
)
def test_labels_depth_and_calibration_move_together(room_views, zoom, roll, mirror, size):
    view = room_views[0]
    frame, labels = reframed(view.frame, view.labels, zoom, roll, mirror, (0.5, 0.7), size)
    c, s = np.cos(np.radians(roll)), np.sin(np.radians(roll))
    turn = np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]) @ np.diag([-1 if mirror else 1, 1, 1])
    floor = frame.points[(labels == FLOOR) & (frame.depth > 0)] @ turn
    assert len(floor) > 1000
    assert np.percentile(np.abs(transform(view.pose, floor)[:, 2]), 95) < 0.03


def test_holes_take_the_share_asked_for():
    depth = with_holes(np.full((240, 320), 2, np.float32), 0.3, np.random.default_rng(0))
    assert np.mean(depth == 0) == pytest.approx(0.3, abs=0.02)
