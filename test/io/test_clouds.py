"""Cloud files, as other libraries write them."""

import laspy
import numpy as np
import open3d
import pytest
from plyfile import PlyData, PlyElement

from pvmap.errors import InputError
from pvmap.geometry.cloud import as_records
from pvmap.io.clouds import files, tables
from pvmap.io.clouds.files import cloud_parts

POINTS = np.random.default_rng(0).uniform(-5, 5, (250, 3)).round(3)
COLOURS = np.random.default_rng(1).integers(0, 256, (250, 3), np.uint8)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    for module in files, tables:
        monkeypatch.setattr(module, "PART_POINTS", 100)


def by_open3d(path, **options):
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(POINTS))
    cloud.colors = open3d.utility.Vector3dVector(COLOURS / 255)
    open3d.io.write_point_cloud(str(path), cloud, **options)


def by_plyfile(path, colours=COLOURS, **options):
    names = ["x", "y", "z", "red", "green", "blue"]
    vertices = as_records(dict(zip(names, [*POINTS.T, *colours.T], strict=True)))
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", (3,))])
    elements = [PlyElement.describe(vertices, "vertex"), PlyElement.describe(faces, "face")]
    PlyData(elements, **options).write(str(path))


def by_laspy(path, factor=257, shift=(0, 0, 0)):
    las = laspy.create(point_format=7)
    las.header.scales, las.header.offsets = np.full(3, 0.001), np.array(shift, float)
    las.x, las.y, las.z = (POINTS + shift).T
    las.red, las.green, las.blue = COLOURS.T.astype("u2") * factor
    las.write(path)


FORMS = {
    "binary.ply": by_open3d,
    "text.ply": lambda path: by_open3d(path, write_ascii=True),
    "big-endian mesh.PLY": lambda path: by_plyfile(path, byte_order=">"),
    "float colours.ply": lambda path: by_plyfile(path, COLOURS / 255, text=True),
    "binary.pcd": by_open3d,
    "text.pcd": lambda path: by_open3d(path, write_ascii=True),
    "compressed.pcd": lambda path: by_open3d(path, compressed=True),
    "a.las": by_laspy,
    "shifted colours.laz": lambda path: by_laspy(path, factor=256),
    "eight bits.las": lambda path: by_laspy(path, factor=1),
}


def assert_holds_the_cloud(path, shift=0):
    parts = list(cloud_parts(path))
    assert max(len(part.points) for part in parts) == 100
    np.testing.assert_allclose(np.vstack([p.points for p in parts]) - shift, POINTS, atol=1e-5)
    np.testing.assert_array_equal(np.vstack([part.colours for part in parts]), COLOURS)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_points_and_is_refused_when_cut(name, tmp_path):
    FORMS[name](path := tmp_path / name)
    assert_holds_the_cloud(path)
    whole = path.read_bytes()
    for kept in (0, 30, len(whole) // 2):
        path.write_bytes(whole[:kept])
        with pytest.raises(InputError, match=name):
            list(cloud_parts(path))


@pytest.mark.parametrize("name", ["text.ply", "text.pcd"])
def test_text_may_be_saved_on_windows(name, tmp_path):
    FORMS[name](path := tmp_path / name)
    path.write_bytes(
        b"\xef\xbb\xbf"
        + path.read_bytes().replace(b"\n", b"\r\n").replace(b"Open3D", b"K\xfcche")
        + b"\r\n"
    )
    assert_holds_the_cloud(path)


def test_map_coordinates_keep_their_millimetres(tmp_path):
    by_laspy(tmp_path / "utm.laz", shift=(shift := (654_000, 5_432_000, 200)))
    assert_holds_the_cloud(tmp_path / "utm.laz", shift)


def test_a_kitti_scan_has_four_floats_a_point(tmp_path):
    np.column_stack([POINTS, POINTS[:, 0]]).astype("<f4").tofile(path := tmp_path / "0.bin")
    np.testing.assert_allclose(np.vstack([p.points for p in cloud_parts(path)]), POINTS, atol=1e-5)
    with_rings = np.column_stack([POINTS, np.ones((250, 2))])[:200].astype("<f4").tobytes()
    for wrong in (path.read_bytes()[:-4], with_rings):
        path.write_bytes(wrong)
        with pytest.raises(InputError, match="not a KITTI scan"):
            list(cloud_parts(path))


@pytest.mark.parametrize("name", ["binary.ply", "text.ply", "binary.pcd", "text.pcd"])
def test_a_damaged_header_is_read_or_refused(name, tmp_path):
    FORMS[name](path := tmp_path / name)
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for at in random.integers(200, size=150):
        path.write_bytes(
            whole[:at] + bytes(random.choice(list(b"9 \n-x\xff"), 1).tolist()) + whole[at + 1 :]
        )
        try:
            assert all(part.points.shape[1] == 3 for part in cloud_parts(path))
        except InputError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("text.ply", b"vertex 250", b"vertex 100", "more points"),
        ("binary.pcd", b"WIDTH 250", b"WIDTH 100", "POINTS is not"),
        ("compressed.pcd", b" 250\n", b" 300\n", "another size"),
        ("binary.pcd", b"DATA binary", b"DATA zip", "no form"),
    ],
)
def test_a_header_that_disagrees_with_the_data_is_refused(name, old, new, cause, tmp_path):
    FORMS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=cause):
        list(cloud_parts(path))


def test_text_keeps_all_its_digits_and_a_colours_bits_however_they_are_printed(tmp_path):
    header = "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 3\nHEIGHT 1\nDATA ascii\n"
    printed = (0xFF102030, 0xFF102030 - 2**32, float(np.uint32(0x102030).view("f4")))
    (path := tmp_path / "a.pcd").write_text(
        header + "".join(f"0 5432100.123 0 {p}\n" for p in printed)
    )
    (cloud,) = cloud_parts(path)
    assert cloud.points[:, 1].tolist() == 3 * [5432100.123]
    assert cloud.colours.tolist() == 3 * [[16, 32, 48]]
