from dataclasses import replace

import cv2
import numpy as np
import pytest

from pvmap.recordings.opening import open_recording
from pvmap.sensors.registration import Registration, find_registration


@pytest.fixture(scope="module")
def frames(room_views):
    return [view.frame for view in room_views[::3]]


def test_colour_from_a_wider_lens_is_scaled_to_fit(frames):
    wider = [Registration(1 / 0.9, (0.01, 0)).applied_to(frame) for frame in frames]
    found = find_registration(wider)
    assert found.scale == pytest.approx(0.9)
    mended = found.applied_to(wider[0])
    assert (
        cv2.absdiff(mended.rgb, frames[0].rgb).mean()
        < 0.4 * cv2.absdiff(wider[0].rgb, frames[0].rgb).mean()
    )


def test_registered_lagging_or_plain_pictures_are_left_alone(frames):
    assert find_registration(frames) is None
    assert find_registration([replace(f, rgb=np.roll(f.rgb, 8, axis=1)) for f in frames]) is None
    assert find_registration([replace(f, depth=np.ones_like(f.depth)) for f in frames]) is None
    assert find_registration([replace(f, rgb=frames[0].rgb[::-1].copy()) for f in frames]) is None


def test_of_the_real_recordings_only_the_unregistered_one_is_mended(real_data):
    assert open_recording(real_data / "tum_fr1_rpy").registration is None
    assert open_recording(real_data / "redkitchen").registration.scale == pytest.approx(
        525 / 585, abs=0.02
    )
