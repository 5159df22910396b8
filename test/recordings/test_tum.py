import numpy as np
import pytest
from support import write_camera, write_recording

from pvmap.errors import InputError
from pvmap.recordings.images import write_image
from pvmap.recordings.tum import TumFolder, pair_by_time
from pvmap.settings import InputSettings

MS = 1_000_000


@pytest.fixture
def folder(room_views, tmp_path):
    return write_recording(tmp_path, room_views[:4])


def images(folder, kind):
    return sorted((folder / kind).iterdir())


def test_frames_come_back_as_they_were_written(folder, room_views):
    for frame, view in zip(TumFolder(folder), room_views[:4], strict=True):
        assert (frame.stamp_ns, frame.camera) == (view.frame.stamp_ns, view.frame.camera)
        assert np.array_equal(frame.rgb, view.frame.rgb)
        np.testing.assert_allclose(frame.depth, view.frame.depth, atol=2e-4)


def test_colour_takes_the_nearest_depth_unless_that_is_far_off():
    colour, depth = [0, 33 * MS, 300 * MS], [-20 * MS, 12 * MS, 45 * MS, 454 * MS]
    assert pair_by_time(colour, depth, 0.02) == {0: 12 * MS, 33 * MS: 45 * MS}


def test_bad_frames_are_skipped_and_counted(folder):
    cut = images(folder, "rgb")[0]
    cut.write_bytes(cut.read_bytes()[:3000])
    write_image(images(folder, "depth")[1], np.zeros((240, 320), np.uint16))
    lines = (folder / "rgb.txt").read_text().splitlines()
    (folder / "rgb.txt").write_text("\n".join([*lines, lines[3], "99 rgb/late.png"]))
    recording = TumFolder(folder)
    assert len(list(recording)) == 2
    assert recording.dropped == {
        "missing, damaged or odd-sized image": 1,
        "no valid depth": 1,
        "repeated stamp": 1,
        "no depth image close in time": 1,
    }


def test_millimetres_are_not_taken_for_tum_units(room_views, tmp_path):
    folder = write_recording(tmp_path, room_views[:2], units_per_metre=1000)
    with pytest.raises(InputError, match="--depth-scale"):
        TumFolder(folder)
    frame = next(iter(TumFolder(folder, InputSettings(depth_scale=1000))))
    np.testing.assert_allclose(frame.depth, room_views[0].frame.depth, atol=1e-3)


def test_calibration_for_another_size_is_named(folder, room):
    write_camera(folder / "camera.yaml", room.camera.resized(640, 480))
    with pytest.raises(InputError, match="320x240, but the calibration is for 640x480"):
        TumFolder(folder)


@pytest.mark.parametrize(
    ("depth", "cause"),
    [(np.ones((212, 256), np.uint16), "registered"), (np.ones((240, 320), np.uint8), "16-bit")],
)
def test_unusable_depth_is_named(folder, depth, cause):
    for path in images(folder, "depth"):
        write_image(path, depth)
    with pytest.raises(InputError, match=cause):
        TumFolder(folder)


@pytest.mark.parametrize("name", ["camera.yaml", "rgb.txt", "depth.txt"])
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(InputError, match=name):
        TumFolder(folder)
