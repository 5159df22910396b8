import numpy as np
import pytest

from pvmap.export.preview import PANEL_WIDTH, draw_preview
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.semantics.classes import nyu40


def red_wall(count):
    centres = np.mgrid[0:40, 0:40, 50:51].reshape(3, -1).T[:count] * 0.05
    each = np.ones(count, np.uint8)
    colours = each[:, None] * np.array([200, 10, 30], np.uint8)
    return Voxels(centres, colours, 5 * each, 0.75 * each, each.astype(np.float32), each)


@pytest.mark.parametrize("count", [1, 2, 1600])
def test_the_preview_shows_colour_on_the_left_and_labels_on_the_right(count):
    picture = np.array(
        draw_preview(red_wall(count), nyu40(), [np.eye(4)], 0.05, np.array([0, -1, 0]))
    ).astype(int)
    red, green, blue = np.moveaxis(picture, -1, 0)
    reddish, yellowish = red > 2 * green, (green > 2 * blue) & (red > green)
    assert reddish[:, :PANEL_WIDTH].any()
    assert np.array_equal(reddish[:, :PANEL_WIDTH], yellowish[:, PANEL_WIDTH : 2 * PANEL_WIDTH])
    assert yellowish[:, 2 * PANEL_WIDTH :].any()  # the legend's chair
