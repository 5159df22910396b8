import pytest

from pvmap.errors import InputError
from pvmap.semantics.classes import nyu40, read_class_table


def table(tmp_path, text):
    (tmp_path / "classes.csv").write_bytes(text.encode())
    return read_class_table(tmp_path / "classes.csv")


def test_every_nyu_class_has_a_colour_of_its_own():
    assert len({entry.colour for entry in nyu40().classes}) == 40


@pytest.mark.parametrize(
    "text",
    [
        "id,name,colour\n2,chair,\n9,pallet,#102030\n",
        '\ufeffID;Name;Color\r\n0;unlabelled;\r\n9;"pallet";#102030\r\n;;\r\n2; chair\r\n',
        "My classes\ncolour,name,id\n,chair,2\n#102030,pallet,9\n",
        "name\tid\tcolour\nchair\t2\npallet\t9\t#102030",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    classes = table(tmp_path, text)
    assert classes.names == {2: "chair", 9: "pallet"}
    assert classes.palette[[2, 9]].tolist() == [nyu40().palette[5].tolist(), [16, 32, 48]]
    assert classes.translation_to(nyu40())[[2, 9]].tolist() == [5, 0]


def test_names_match_whatever_their_case_and_separators(tmp_path):
    classes = table(tmp_path, "id,name\n1,Night_Stand\n2,floormat\n3,book-shelf\n4,walls\n")
    assert classes.translation_to(nyu40())[1:5].tolist() == [32, 20, 10, 0]
    assert nyu40().nearest_name("walls") == "wall"


def test_names_that_differ_only_in_separators_stay_apart(tmp_path):
    classes = table(tmp_path, "id,name\n1,a-b\n2,a b\n3,ab\n")
    assert classes.translation_to(classes)[1:4].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,wall\n2,floor\n", "header"),
        ("id,name\n1,wall\n1,floor\n", "twice"),
        ("id,name\n1,wall\n2,Wall\n", "twice"),
        ("id,name\n1,wall\n300,floor\n", "255"),
    ],
)
def test_bad_tables_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        table(tmp_path, text)
