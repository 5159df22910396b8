"""The bridge's node, with libfreenect2 itself but without a camera."""

import numpy as np
import pytest
from rclpy.time import Time
from ros.bench import Bench
from ros.edge import needs
from sensors.camera_streams import recorded_kinect

from pvmap.geometry.poses import mounted
from pvmap.recordings.messages import decode_camera, decode_pose
from pvmap.ros import topics

needs("tf2_ros")
from tf2_ros import Buffer, TransformListener  # noqa: E402

from pvmap.ros.nodes import kinect2  # noqa: E402


def test_without_a_display_an_absent_camera_is_named_and_tried_again(monkeypatch):
    pytest.importorskip("freenect2", reason="needs libfreenect2 and its binding")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "LIBFREENECT2_PIPELINE"):
        monkeypatch.delenv(name, raising=False)
    with Bench(kinect2.KinectNode, serial="'000000000000'") as bench:
        bench.wait_for_status("No Kinect V2 with serial 000000000000", "udev", "Trying again")
        bench.wait_for_count("reopenings", 1)
        assert bench.node.meter.about["pipeline"] in ("cuda", "cl", "cpu")


def test_recorded_captures_are_published_with_a_cloud_and_static_frames(real_data, monkeypatch):
    monkeypatch.setenv("PVMAP_DATA", str(real_data))
    monkeypatch.setattr(kinect2, "device_frames", recorded_kinect)
    monkeypatch.setattr(kinect2, "choose_pipeline", lambda: "cpu")
    with Bench(kinect2.KinectNode, calibration=real_data / "kinect2/captures") as bench:
        listener = TransformListener(Buffer(), bench.peer)
        clouds, infos = bench.listen(topics.CAMERA_POINTS), bench.listen(topics.CAMERA_INFO)
        ends = "camera_link", "camera_ir_optical_frame", Time()
        bench.until(lambda: clouds and infos and listener.buffer.can_transform(*ends))
        T_link_infrared = decode_pose(listener.buffer.lookup_transform(*ends).transform)
    assert (clouds[0].width, clouds[0].height) == (960, 540)
    assert clouds[0].header.frame_id == "camera_color_optical_frame"
    assert decode_camera(infos[0]).fx == pytest.approx(1067.46 / 2, abs=0.01)
    np.testing.assert_allclose(T_link_infrared, mounted([0, 0.05, 0, 0, 0, 0]), atol=0.06)
    assert T_link_infrared[1, 3] == pytest.approx(0.0526, abs=1e-3)
