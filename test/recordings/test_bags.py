"""Containers, encodings and topics: each form of a bag gives the frames that went into it."""

import json
import shutil
import sqlite3
from contextlib import closing, nullcontext
from dataclasses import replace

import cv2
import numpy as np
import pytest
import wire
from recordings.bag_writer import COLOUR, CONTAINERS, DEPTH, INFO, camera_messages, write_bag
from scenes import CAMERA, CHAIR, Sensor, box, camera_pose, room
from support import in_process, read_vertices

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import R_BODY_OPTICAL
from pvmap.recordings.bags.cameras import choose_camera
from pvmap.recordings.bags.storage import Bag
from pvmap.recordings.bags.streams import find_streams
from pvmap.recordings.image_messages import decode_colour, decode_depth
from pvmap.recordings.opening import open_recording
from pvmap.settings import InputSettings

SCENE = [*room(), box((1.0, 1.3), (-0.2, 0.2), (0, 1.4), CHAIR)]


@pytest.fixture(scope="module")
def frames(room_views):
    """With depth in whole millimetres, which every lossless form can hold."""
    return [
        replace(f, depth=np.rint(f.depth * 1000) / np.float32(1000))
        for f in (view.frame for view in room_views[:8])
    ]


def opened(path, **settings):
    return open_recording(path, InputSettings(mend_registration=False, **settings))


def assert_same(found, frames):
    for ours, theirs in zip(found, frames, strict=True):
        assert (ours.stamp_ns, ours.camera) == (theirs.stamp_ns, theirs.camera)
        assert np.array_equal(ours.rgb, theirs.rgb)
        assert np.array_equal(ours.depth, theirs.depth)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_container_reads_as_a_folder_without_metadata_and_as_a_bare_file(
    frames, tmp_path, container
):
    path = write_bag(
        tmp_path / "a #1?" if "bag" in container else tmp_path / "a",
        camera_messages(frames[:2]),
        container,
    )
    assert_same(opened(path), frames[:2])
    if path.is_dir():
        (path / "metadata.yaml").unlink()
        assert_same(opened(path), frames[:2])
        assert_same(opened(*path.iterdir()), frames[:2])


def test_an_old_bag_without_definitions_is_read(frames, tmp_path):
    (file,) = write_bag(tmp_path / "a", camera_messages(frames[:2]), "sqlite3").glob("*.db3")
    with closing(sqlite3.connect(file)) as db:
        db.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert_same(opened(file), frames[:2])


def test_split_files_are_read_in_counting_order_but_other_bags_are_not_mixed_in(frames, tmp_path):
    (folder := tmp_path / "split").mkdir()
    messages = list(camera_messages(frames[:4]))
    for number, part in (9, messages[:4]), (10, messages[4:]):  # a pair lies across the two
        next(write_bag(tmp_path / f"{number}", part).glob("*.mcap")).rename(
            folder / f"a_{number}.mcap"
        )
    assert_same(opened(folder), frames[:4])
    shutil.copy(folder / "a_9.mcap", folder / "other_0.mcap")
    with pytest.raises(InputError, match="several bags"):
        opened(folder)


@pytest.mark.parametrize("layout", [{}, {"padding": 7, "big_endian": True}])
@pytest.mark.parametrize(
    "forms",
    [{"colour": form} for form in wire.LOSSLESS_COLOUR]
    + [{"depth": form} for form in wire.LOSSLESS_DEPTH],
    ids=str,
)
def test_lossless_encodings_give_the_very_frames(frames, tmp_path, forms, layout):
    path = write_bag(tmp_path / "a", camera_messages(frames[:1], **forms, **layout))
    assert_same(opened(path), frames[:1])


@pytest.mark.parametrize("form", [*wire.LOSSY_COLOUR, "mono8"])
def test_lossy_colour_keeps_red_and_blue_apart(frames, tmp_path, form):
    painted = replace(frames[0], rgb=np.full_like(frames[0].rgb, (200, 90, 30)))
    (found,) = opened(write_bag(tmp_path / "a", camera_messages([painted], colour=form)))
    assert np.abs(found.rgb - np.array(116 if form == "mono8" else (200, 90, 30))).max() <= 2


@pytest.mark.parametrize("form", wire.LOSSY_DEPTH)
def test_quantised_float_depth_is_within_three_millimetres(frames, tmp_path, form):
    (found,) = opened(write_bag(tmp_path / "a", camera_messages(frames[:1], depth=form)))
    np.testing.assert_allclose(found.depth, frames[0].depth, atol=0.003)


@pytest.mark.parametrize("axes", [np.eye(3), R_BODY_OPTICAL.as_matrix()], ids=["optical", "body"])
def test_a_cloud_alone_gives_colour_depth_and_calibration(frames, tmp_path, axes):
    frame = frames[0]
    cloud = wire.cloud(wire.header(frame.stamp_ns), frame.points @ axes.T.round(), frame.colours)
    assert_same(opened(write_bag(tmp_path / "a", [("/points", 1, cloud)])), [frame])


def test_a_cloud_from_a_distorting_lens_is_rectified(tmp_path):
    lens = replace(CAMERA, distortion=(0.1, -0.05, 0, 0, 0))
    seen, straight = (Sensor(c, noise=0).film(SCENE, [camera_pose()])[0] for c in (lens, CAMERA))
    cloud = wire.cloud(wire.header(1), seen.points, seen.colours)
    (found,) = opened(write_bag(tmp_path / "a", [("/points", 1, cloud)]))
    assert found.camera.fx == pytest.approx(CAMERA.fx, abs=0.1)
    assert np.mean(np.abs(found.depth - straight.depth)[20:-20, 20:-20] < 0.02) > 0.98


def pictures(frames, colour=COLOUR, depth=DEPTH, frame_id=wire.OPTICAL):
    for frame in frames:
        header = wire.header(frame.stamp_ns, frame_id)
        yield colour, frame.stamp_ns, wire.colour(header, frame.rgb)
        yield depth, frame.stamp_ns, wire.depth(header, frame)


def test_camera_info_counts_when_it_comes_once_late_binned_and_cropped(frames, tmp_path):
    camera, last_ns = frames[0].camera, frames[2].stamp_ns
    sensor = Camera(800, 600, 2 * camera.fx, 2 * camera.fy, 2 * camera.cx + 60, 2 * camera.cy + 40)
    info = wire.info(wire.header(0), sensor, binning=2, roi=(60, 40, 640, 480))
    path = write_bag(tmp_path / "a", [*pictures(frames[:3]), (INFO, last_ns, info)])
    assert_same(opened(path), frames[:3])


@pytest.mark.parametrize("name", ["image_raw", "image_rect_color"])
def test_distortion_is_undone_unless_the_topic_says_that_it_has_been(frames, tmp_path, name):
    bent = replace(frames[0], camera=replace(frames[0].camera, distortion=(0.2, 0, 0, 0, 0)))
    messages = [
        *pictures([bent], f"/cam/color/{name}", f"/cam/depth/{name}"),
        (INFO, 1, wire.info(wire.header(0), bent.camera)),
    ]
    expected = bent.rectified() if name == "image_raw" else frames[0]
    assert_same(opened(write_bag(tmp_path / "a", messages)), [expected])


@pytest.mark.parametrize("form", ["16UC1", "cloud"])
@pytest.mark.parametrize("given_by", ["/tf_static", "/tf", "extrinsic", "nothing"])
def test_unregistered_depth_is_registered_or_refused(tmp_path, given_by, form):
    lens, T_colour_depth = Camera(256, 212, 180, 180, 130, 104, 0, (0.05, 0, 0, 0, 0)), np.eye(4)
    T_colour_depth[0, 3] = 0.06
    (truth,) = Sensor(noise=0).film(SCENE, [camera_pose()])
    (beside,) = Sensor(lens, noise=0).film(SCENE, [camera_pose() @ T_colour_depth])
    ours, theirs = wire.header(5), wire.header(5, "/depth_optical")
    messages = [
        (COLOUR, 5, wire.colour(ours, truth.rgb)),
        (INFO, 5, wire.info(ours, CAMERA)),
        (DEPTH, 5, wire.depth(theirs, beside, form)),
        ("/cam/depth/camera_info", 5, wire.info(theirs, lens)),
    ]
    if "tf" in given_by:
        links = (
            ("link", wire.OPTICAL, camera_pose()),
            ("link", "depth_optical", camera_pose() @ T_colour_depth),
        )
        messages.append((given_by, 9, wire.tf(9, *links)))
    path = write_bag(tmp_path / "a", messages)
    if given_by == "nothing":
        with pytest.raises(InputError, match=r"not registered.*--extrinsic"):
            opened(path)
        return
    (found,) = opened(path, extrinsic="0.06 0 0 0 0 0" if given_by == "extrinsic" else "")
    assert np.mean(found.depth > 0) > 0.97
    assert np.mean(np.abs(found.depth - truth.depth)[found.depth > 0] < 0.02) > 0.99


def test_a_drivers_many_topics_are_one_camera(frames, tmp_path):
    frame, header, other = frames[0], wire.header(frames[0].stamp_ns), wire.header(1, "infra")
    noise = replace(frame, depth=frame.depth[::-1])
    ring = np.random.default_rng(0).normal(size=(16, 64, 3))
    messages = {
        "/camera/color/image_raw": wire.colour(header, frame.rgb),
        "/camera/color/image_raw/compressed": wire.colour(header, frame.rgb, "jpeg"),
        "/camera/color/camera_info": wire.info(header, frame.camera),
        "/camera/aligned_depth_to_color/image_raw": wire.depth(header, frame),
        "/camera/depth/image_rect_raw": wire.depth(other, noise),
        "/camera/depth/color/points": wire.depth(header, noise, "cloud"),
        "/camera/infra1/image_rect_raw": wire.colour(other, frame.rgb, "mono8"),
        "/camera/ir/image_raw": wire.depth(header, noise, "mono16"),
        "/webcam/image_raw": wire.colour(other, frame.rgb[::-1]),
        "/ouster/points": wire.cloud(other, ring),
    }
    assert_same(
        opened(write_bag(tmp_path / "a", ((t, 1, m) for t, m in messages.items()))), [frame]
    )


def test_two_cameras_are_listed_with_the_flags_that_choose(frames, tmp_path):
    messages = []
    for side, frame in zip(("front", "rear"), frames, strict=False):
        messages += pictures([frame], f"/{side}/rgb/image", f"/{side}/depth/image", side)
        messages.append(
            (f"/{side}/rgb/camera_info", 1, wire.info(wire.header(1, side), frame.camera))
        )
    path = write_bag(tmp_path / "a", messages)
    choice = "--colour-topic /rear/rgb/image --depth-topic /rear/depth/image"
    with pytest.raises(InputError, match=f"(?s)2 cameras.*/front/.*{choice}"):
        opened(path)
    assert choice in in_process("info", path).stdout
    assert_same(opened(path, colour_topic="/rear/rgb/image"), frames[1:2])
    assert_same(opened(path, depth_topic="front/depth/image"), frames[:1])
    summary = json.loads(in_process("info", path, *choice.split(), "--json").stdout)
    assert (summary["depth"], summary["calibration"]) == (
        "/rear/depth/image",
        "/rear/rgb/camera_info",
    )


def test_bad_frames_and_stamps_are_skipped_and_counted(frames, tmp_path):
    a, b, c, d, e, f, *_ = frames
    played = [
        a, a, b, replace(a, stamp_ns=b.stamp_ns - 10**7), replace(c, depth=c.depth * np.nan),
        replace(d, stamp_ns=d.stamp_ns + 10**12), e, f,
    ]  # fmt: skip
    messages = [(t, at, m) for at, (t, _, m) in enumerate(camera_messages(played, "png", "32FC1"))]
    messages[-3][2][1]["data"] = messages[-3][2][1]["data"][:500]
    recording = opened(write_bag(tmp_path / "a", messages))
    assert_same(recording, [a, b, e])
    assert recording.dropped == {
        "repeated stamp": 1,
        "backward stamp": 1,
        "stray stamp": 1,
        "no valid depth": 1,
        "missing, damaged or odd-sized image": 1,
    }


@pytest.mark.parametrize("container", [c for c in CONTAINERS if "message" not in c])
def test_a_bag_cut_short_is_read_up_to_the_cut(frames, tmp_path, container):
    path = write_bag(tmp_path / "a", camera_messages(frames), container)
    if path.is_dir():
        (path / "metadata.yaml").unlink()
        (path,) = path.iterdir()
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    found = list(recording := opened(path))
    assert 5 <= len(found) < 8
    assert_same(found, frames[: len(found)])
    assert "cut short" in recording.notes[0]


def test_messages_that_are_still_in_sqlites_log_are_read(frames, tmp_path):
    (file,) = write_bag(tmp_path / "a", camera_messages(frames[:2]), "sqlite3").glob("*.db3")
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        rows = db.execute("DELETE FROM messages RETURNING *").fetchall()
        db.execute("PRAGMA journal_mode = WAL")
        db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    assert_same(opened(crashed), frames[:2])


@pytest.mark.parametrize("container", ["mcap storage", "bag bz2"])
def test_a_damaged_chunk_costs_only_its_own_frames(frames, tmp_path, container):
    path = write_bag(tmp_path / "a", camera_messages(frames), container)
    data = bytearray((file := next(path.glob("*.mcap")) if path.is_dir() else path).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 20_000] = bytes(20_000)
    file.write_bytes(data)
    recording = opened(path)
    stamps = [frame.stamp_ns for frame in recording]
    assert 4 <= len(stamps) < 8
    assert stamps[-1] == frames[-1].stamp_ns
    assert recording.dropped["damaged stretch of the bag"] == 1


@pytest.mark.parametrize(
    ("topic", "change", "cause"),
    [
        (DEPTH, lambda m: m.update(data=(m["data"].view("f4") * 1000).view("u1")), "--depth-scale"),
        (DEPTH, lambda m: m.update(data=(m["data"].view("f4") / 1000).view("u1")), "--depth-scale"),
        (DEPTH, lambda m: m.update(data=(m["data"].view("f4") * 5).view("u1")), "--depth-scale"),
        (DEPTH, lambda m: m.update(data=m["data"] * 0), "No frame has valid depth"),
        (DEPTH, lambda m: m.update(header=wire.header(5)), "No depth image is within"),
        (DEPTH, lambda m: m.update(width=60_000, height=60_000), "50,000,000 pixels"),
        (COLOUR, lambda m: m.update(encoding="8SC3"), "8SC3"),
        (INFO, lambda m: m.update(width=640, height=480), "another image size"),
        (INFO, lambda m: m.update(width=336, height=252), "calibration is for 336x252"),
        (INFO, lambda m: m.update(k=np.zeros(9)), "CameraInfo on /cam/color/camera_info"),
        (INFO, lambda m: m.update(distortion_model="equidistant"), "equidistant"),
    ],
)
def test_a_bag_that_would_give_a_wrong_map_is_refused(frames, tmp_path, topic, change, cause):
    messages = list(camera_messages(frames[:1], depth="32FC1"))
    change(next(fields for name, _, (_, fields) in messages if name == topic))
    with pytest.raises(InputError, match=cause):
        opened(write_bag(tmp_path / "a", messages))


def test_start_end_and_stride_count_from_the_first_frame(frames, tmp_path):
    path = write_bag(tmp_path / "a", camera_messages(frames))
    assert_same(opened(path, start_s=0.3, end_s=1.2, stride=2), frames[2:7:2])
    with pytest.raises(InputError, match=r"lasts 1\.4 s"):
        list(opened(path, start_s=9))


def test_what_real_tools_compressed_decodes_to_the_raw_bags_pixels(real_data):
    def decoded(name):
        bag = Bag([real_data / "bags" / f"spot_{name}.bag"])
        return {
            topic.split("/")[2] + topic.split("/")[3]: (
                decode_depth if "/depth/" in topic else decode_colour
            )(message)
            for topic, _, message in bag.messages(bag.topics)
        }

    raw = decoded("raw")
    assert raw["depthfrontleft"].any()
    compressed = [*decoded("compressed").items(), *decoded("compressed_depth").items()]
    assert {"depth" in name for name, _ in compressed} == {True, False}
    for name, pixels in compressed:
        assert cv2.absdiff(pixels, raw[name]).mean() <= (0 if "depth" in name else 6)


def test_a_real_cloud_alone_gives_a_labelled_map(real_data, tmp_path):
    in_process("map", real_data / "bags/organised_cloud.bag", "--out", tmp_path)
    assert len(set(read_vertices(tmp_path / "map.ply")["label"])) > 1


@pytest.mark.parametrize(
    ("name", "lack"),
    [
        ("spot_raw.bag", "no valid CameraInfo"),
        ("spot_compressed.bag", "no valid CameraInfo"),
        ("spot_compressed_depth.bag", "no colour images"),
        ("tf_only.mcap", "no colour and no depth images"),
    ],
)
def test_real_bags_that_lack_something_are_refused_with_it(real_data, name, lack):
    with pytest.raises(InputError, match=lack):
        opened(real_data / "bags" / name)


@pytest.mark.parametrize(
    ("topics", "expected"),
    [
        ("/rgb/image_raw:c /depth/image_raw:d /ir/image_raw:d /rgb_to_depth/image_raw:c", (0, 1)),
        ("/oak/nn/passthrough/image_raw:c /oak/rgb/image_raw:c /oak/stereo/image_raw:d", (1, 2)),
        (
            "/spot/camera/hand_color/image:c /spot/depth/back/image:d /spot/depth/hand/image:d",
            (0, 2),
        ),
        ("/robot/depth_camera/image_raw:c /robot/depth_camera/depth/image_raw:d", (0, 1)),
        (
            "/front_color/image:c /front_depth/image:d /rear_color/image:c /rear_depth/image:d",
            "2 cameras",
        ),
        (
            "/device_0/sensor_0/Depth_0/image/data:d /device_0/sensor_1/Color_0/image/data:c",
            "RealSense SDK",
        ),
    ],
)
def test_real_drivers_names_lead_to_the_right_topics(tmp_path, topics, expected):
    names, kinds = zip(*(word.split(":") for word in topics.split()), strict=True)
    pixels = {"c": (np.ones((6, 8, 3), "u1"), "rgb8"), "d": (np.ones((6, 8), "u2"), "mono16")}
    messages = (
        (n, 1, wire.image(wire.header(1, n), *pixels[k])) for n, k in zip(names, kinds, strict=True)
    )
    bag = Bag([write_bag(tmp_path / "a", messages, "bag")])
    with pytest.raises(InputError, match=expected) if isinstance(expected, str) else nullcontext():
        pair = choose_camera(bag, find_streams(bag), InputSettings())
        assert [names.index(stream.topic) for stream in pair] == list(expected)


def test_among_flat_names_calibration_goes_by_its_frame(frames, tmp_path):
    messages = [
        *pictures(frames[:1], "/rgb", "/depth", "right"),
        ("/camera_info_a", 1, wire.info(wire.header(1, "left"), replace(frames[0].camera, fx=99))),
        ("/camera_info_b", 1, wire.info(wire.header(1, "right"), frames[0].camera)),
    ]
    assert_same(opened(write_bag(tmp_path / "a", messages)), frames[:1])


def test_a_stray_first_stamp_does_not_shift_the_start(frames, tmp_path):
    played = [
        replace(frame, stamp_ns=frame.stamp_ns + 10**12 * bool(i)) for i, frame in enumerate(frames)
    ]
    assert_same(opened(write_bag(tmp_path / "a", camera_messages(played)), end_s=0.4), played[1:4])
