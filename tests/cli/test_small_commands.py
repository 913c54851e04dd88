import json
import os
from importlib.metadata import version

import pytest

from eegboard import InputError
from eegboard.cli import options


def test_version_and_short_help(cli):
    assert cli("--version").stdout == f"eegboard {version('eegboard')}\n"
    assert "--grid" in cli("run", "-h").stdout


def test_dataset_list_shows_what_is_on_disk(cli, tmp_path):
    (tmp_path / "MNE-eegbci-data").mkdir()
    (tmp_path / "MNE-eegbci-data/S001R04.edf").write_bytes(bytes(100))
    rows = json.loads(cli("list", "datasets", "--json", env={"MNE_DATA": str(tmp_path)}).stdout)
    sizes = {row["name"]: row["bytes_on_disk"] for row in rows}
    assert (sizes["eegmmi-lr"], sizes["eegmat"]) == (100, 0)
    assert all((row["directory"] is None) == row["simulated"] for row in rows)


def test_cache_clear_deletes_only_cached_files(cli, tmp_path):
    for name in ("cache/trials/a.f32", "cache/notes.txt", "out/folds/a.json", "out/results/a.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(bytes(2000))
    env = {"EEGBOARD_CACHE": str(tmp_path / "cache")}
    assert "2.0 kB" in cli("cache", env=env).stdout and (tmp_path / "cache/trials").exists()
    cli("cache", "clear", env=env)
    cli("cache", "clear", "--out", "out")
    assert (os.listdir(tmp_path / "cache"), os.listdir(tmp_path / "out")) == (["notes.txt"], ["results"])  # noqa: PTH208


@pytest.mark.parametrize("arguments", [["list"], ["run", "--help"], ["inspect", "sim-motor", "--subjects", "1"]])
def test_ascii_terminal_causes_no_traceback(cli, arguments):
    process = cli(*arguments, env={"PYTHONIOENCODING": "ascii"})
    assert process.returncode == 0, process.stderr


def test_option_lists_are_parsed():
    assert options.parse_seeds("0-2, 7") == [0, 1, 2, 7]
    assert options.split_values("[8,16], [32],a") == ["[8,16]", "[32]", "a"]


@pytest.mark.parametrize("text", ["4-0", "0-99999999", "-1", ""])
def test_invalid_seeds_are_refused(text):
    with pytest.raises(InputError, match="whole numbers"):
        options.parse_seeds(text)


def test_repeated_setting_is_refused():
    with pytest.raises(InputError, match="lr twice"):
        options.parse_settings(["lr=1", "lr = 2"])
