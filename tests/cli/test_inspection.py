"""`eegboard inspect`."""

import pytest
from typer.testing import CliRunner

from eegboard.cli.inspection import app
from tests.helpers.lab_files import CHANNELS, make_noise, save_edf


def run_inspect(tmp_path, *arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--out", str(tmp_path / "out")], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_inspect_lists_contents_and_writes_figure(tmp_path):
    save_edf(tmp_path / "lab/sub-1.edf", make_noise(0, 5), [*CHANNELS, "ECG"], labels=["left", "$\\x$"] * 4)
    output = run_inspect(tmp_path, tmp_path / "lab")
    assert "channels kept (4): C3, FCz, C4, Fp1" in output
    assert "not EEG: ECG" in output
    assert "events in annotations: $\\x$ (4), left (4)" in output
    assert "subject 1, session 1: $\\x$ (4), left (4)" in output
    assert (tmp_path / "out/inspect/lab.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "unit", "option"), [("sub-1.edf", "", "--unit"), ("pilot.edf", "uV", "--exclude-files")]
)
def test_inspect_shows_contents_of_refused_directory(tmp_path, name, unit, option):
    save_edf(tmp_path / "lab" / name, make_noise(), unit=unit)
    contents, refusal = run_inspect(tmp_path, tmp_path / "lab").split("A run would be refused")
    assert "left (4), right (4)" in contents
    assert option in refusal


def test_inspect_applies_options_to_builtin_dataset(tmp_path):
    output = run_inspect(tmp_path, "sim-motor", "--subjects", "1", "--pick-channels", "C3,C4")
    assert "sim-motor (simulated): 192 trials" in output
    assert "Channels (2): C3, C4" in output
