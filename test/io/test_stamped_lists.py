import numpy as np
import pytest

from pvmap.errors import InputError
from pvmap.io.stamped_lists import read_image_list, read_trajectory, write_trajectory

CLEAN = "1305031229.528748 1 2 3 0 0 0.6 0.8\n1305031229.628748 4 5 6 0 0 0 1\n"


def saved(tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    return tmp_path / "list.txt"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", ", "),
        CLEAN.replace(" ", "\t"),
        "# a comment\n\n" + CLEAN.replace("\n", " # another\n\n"),
        "timestamp tx ty tz qx qy qz qw\n" + CLEAN,
        "".join(reversed(CLEAN.splitlines(keepends=True))),
        CLEAN.replace("9.528748", "9528748000").replace("9.628748", "9628748000"),
        CLEAN + "1305031230 nan nan nan 0 0 0 1\n1305031231 0 0 0 0 0 0 0\n",
    ],
)
def test_poses_as_people_save_them(tmp_path, text):
    trajectory = read_trajectory(saved(tmp_path, text))
    assert trajectory.stamps_ns == [1305031229_528748000, 1305031229_628748000]
    expected = [[0.28, -0.96, 0, 1], [0.96, 0.28, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]
    np.testing.assert_allclose(trajectory.poses[0], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "1305031230 1 2 3\n", "line 3: expected the 8 numbers"),
        (CLEAN.replace(".", ","), "decimal points"),
        ("time x y z w x y z\n" + CLEAN, "the columns must be"),
        ("# each line has t, x, y, z, then q_w, q_x, q_y, q_z\n" + CLEAN, "the columns must be"),
        ("1 0 0 0 0.3 1.2 3 1\n", "unit quaternion"),
        ("1305031229528 1 2 3 0 0 0 1\n", "unit of the stamp"),
        (CLEAN + "oops\n", "line 3"),
        ("", "no line"),
    ],
)
def test_ambiguous_poses_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_trajectory(saved(tmp_path, text))


@pytest.mark.parametrize(
    "header", ["time x y z qw qx qy qz", "# t, x [m], y [m], z [m], q_w, q_x, q_y, q_z"]
)
def test_a_header_gives_the_order_of_the_columns(tmp_path, header):
    trajectory = read_trajectory(saved(tmp_path, f"{header}\n1.5 1 2 3 0.8 0 0 0.6\n"))
    np.testing.assert_allclose(trajectory.poses[0][0], [0.28, -0.96, 0, 1], atol=1e-9)


def test_a_written_trajectory_reads_back_to_the_nanosecond(tmp_path):
    trajectory = read_trajectory(saved(tmp_path, CLEAN.replace("528748", "528748123")))
    write_trajectory(tmp_path / "again.txt", trajectory)
    again = read_trajectory(tmp_path / "again.txt")
    assert again.stamps_ns == trajectory.stamps_ns
    np.testing.assert_allclose(again.poses, trajectory.poses, atol=1e-6)


def test_image_paths_may_have_spaces_and_backslashes(tmp_path):
    listed = read_image_list(saved(tmp_path, "1.5 my rgb\\first frame.png\n"))
    assert listed == [(1_500_000_000, tmp_path / "my rgb/first frame.png")]
