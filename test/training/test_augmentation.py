from dataclasses import replace

import numpy as np
import pytest

from pvmap.geometry.poses import transform
from pvmap.training.augmentation import reframed, with_holes, without_border
from pvmap.training.low_view import from_below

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


def test_the_low_view_sees_the_floor_and_its_colours_from_the_height_asked_for(room_views):
    view = room_views[0]
    painted = replace(view.frame, rgb=np.dstack(3 * [view.labels * np.uint8(5)]))
    frame, labels = from_below(painted, view.labels, height_m=0.3)
    below_m = frame.points[(labels == FLOOR) & (frame.depth > 0), 1]
    assert len(below_m) > 1000
    assert np.percentile(np.abs(below_m - 0.3), 90) < 0.04
    assert np.mean((frame.rgb[..., 0] == 5 * labels)[labels > 0]) > 0.9


@pytest.mark.parametrize("depth_m", [0, 2])
def test_a_frame_without_a_floor_has_no_low_view(room_views, depth_m):
    view = room_views[0]
    wall = replace(view.frame, depth=np.full_like(view.frame.depth, depth_m))
    assert from_below(wall, view.labels, height_m=0.3) is None


def test_a_wide_view_shows_no_white_border(room_views):
    view = room_views[0]
    rgb = np.full_like(view.frame.rgb, 255)
    rgb[4:-4, 4:-4] = 90
    wide, _ = reframed(without_border(replace(view.frame, rgb=rgb)), view.labels, zoom=0.8)
    assert (wide.rgb == 90).all()


def test_holes_take_the_share_asked_for():
    depth = with_holes(np.full((240, 320), 2, np.float32), 0.3, np.random.default_rng(0))
    assert np.mean(depth == 0) == pytest.approx(0.3, abs=0.02)
