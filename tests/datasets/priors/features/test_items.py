import pytest

from eegboard import InputError
from eegboard.datasets.priors.features.items import (
    Item,
    find_class_files,
    read_class_names,
    read_text_table,
    write_text_table,
)


def create_files(directory, *relative_paths):
    for relative_path in relative_paths:
        (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (directory / relative_path).touch()


def get_item_fields(items):
    return [(item.label, item.stimulus, item.source) for item in items]


def test_files_are_labelled_by_subdirectory(tmp_path, caplog):
    create_files(
        tmp_path, "00002_bee/bee_1.PNG", "00001_wok/day/a.png", "00001_wok/._a.png", "00001_wok/a.txt", "LICENSE"
    )
    items = find_class_files(tmp_path, "image", [".png"])
    assert [(item.label, item.stimulus) for item in items] == [("wok", "day/a"), ("bee", "bee_1")]
    assert "a.txt" in caplog.text


@pytest.mark.parametrize(
    ("relative_paths", "expected_message"),
    [
        (["feet/a.mp4", "tongue/notes.txt"], "class 'tongue' has no video file"),
        (["feet/a.mp4", "b.mp4"], r"b\.mp4 has no class"),
        (["feet/a.mp4", "feet/a.mov"], "are both 'a' of 'feet'"),
        ([], "no subdirectory"),
    ],
)
def test_invalid_directory_is_rejected(tmp_path, relative_paths, expected_message):
    create_files(tmp_path, *relative_paths)
    with pytest.raises(InputError, match=expected_message):
        find_class_files(tmp_path, "video", [".mp4", ".mov"])


def test_table_is_read_as_spreadsheets_save_it(tmp_path):
    path = tmp_path / "texts.csv"
    path.write_text('\ufeffMy classes\nText;LABEL\n\n"a, b;\nc";feet\nNone;feet\n', encoding="utf-8")
    assert get_item_fields(read_text_table(path)) == [("feet", "feet_1", "a, b; c"), ("feet", "feet_2", "None")]


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("wok,wok_1, ", "line 2: the text of wok_1 is empty"),
        (",a,words", "line 2: the label is empty"),
        ("wok,a,first\nwok,a,second", "line 2 and .*line 3 are both 'a'"),
        ("wok,a,first\nWok,b,second", "line 3: the class 'Wok' is spelled 'wok'"),
        ("", "no rows"),
    ],
)
def test_invalid_table_is_rejected_with_line_number(tmp_path, rows, expected_message):
    (tmp_path / "texts.csv").write_text(f"label,stimulus,text\n{rows}\n")
    with pytest.raises(InputError, match=expected_message):
        read_text_table(tmp_path / "texts.csv")


def test_class_names_are_converted_to_words(tmp_path):
    (tmp_path / "names.txt").write_text("00001_aircraft_carrier\r\n\r\npepper1\r\nmp3\r\n")
    text_by_label = {item.label: item.source for item in read_class_names(tmp_path / "names.txt")}
    assert text_by_label == {"aircraft_carrier": "aircraft carrier", "pepper1": "pepper", "mp3": "mp3"}


def test_written_table_escapes_formulas(tmp_path):
    path = tmp_path / "captions.csv"
    write_text_table([Item("@a", "'-b", "=1+1", "")], path)
    assert path.read_text(encoding="utf-8-sig").splitlines()[1] == "'@a,''-b,'=1+1"
    assert get_item_fields(read_text_table(path)) == [("@a", "'-b", "=1+1")]


def test_edited_table_is_not_overwritten(tmp_path):
    path = tmp_path / "captions.csv"
    items = [Item("wok", "wok_1", "a wok", "")]
    write_text_table(items, path)
    write_text_table(items, path)
    path.write_text("corrected")
    with pytest.raises(InputError, match="has different captions"):
        write_text_table(items, path)
    assert path.read_text() == "corrected"
