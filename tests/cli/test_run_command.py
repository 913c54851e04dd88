"""What the command says before and after training, and what it refuses."""

import sys

import pytest

from eegboard.cli import main
from tests.helpers.lab_files import LABELS, ONSETS, make_noise, save_edf

METHODS = """
from sklearn.dummy import DummyClassifier
from eegboard import method

@method(adapts=True)
def a_method_whose_name_is_far_too_long_for_its_column(train, strategy="prior"):
    return DummyClassifier(strategy=strategy).fit(train.X, train.y)

@method()
def broken(train):
    raise ValueError("[bold]no such layer[/bold] " + "and so on " * 9)
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, labels in enumerate([LABELS, LABELS, ["left"] * 8]):
        path = tmp_path / f"lab/sub-0{seed + 1}.edf"
        save_edf(
            path, make_noise(seed), ["C3", "Cz", "C4", "ECG"], onsets=[1, *ONSETS, 29], labels=["go", *labels, "left"]
        )
    return tmp_path


def run_command(monkeypatch, capsys, arguments):
    monkeypatch.setattr(sys, "argv", ["eegboard", "run", "--jobs", "1", *arguments.split()])
    with pytest.raises(SystemExit) as exit_info:
        main()
    return exit_info.value.code, *capsys.readouterr()


def test_directory_is_described_run_and_ranked(lab, monkeypatch, capsys, caplog):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("eegboard.benchmark.results.tracking.log_results", lambda *_: None)
    monkeypatch.setattr("eegboard.benchmark.results.tracking.prepare_client", lambda *_: None)
    (lab / "mine.py").write_text(METHODS)
    arguments = "--dataset lab --classes left,right --window -0.5 2 --method mine.py --method eye-channels"
    status, out, _ = run_command(monkeypatch, capsys, f"{arguments} --set strategy=most_frequent")
    assert status == 1
    assert caplog.messages[0].splitlines()[:10] == [
        "lab: 24 trials at 128 Hz, from -0.5 to 2 s after the cue",
        "  Subjects (3):   01, 02, 03",
        "  Sessions (1):   1",
        "  Channels (3):   C3, Cz, C4",
        "  Classes (2):    left (16), right (8)",
        "  Subject 03 has no trial of: right",
        "  Left out or corrected:",
        "    lab/sub-01.edf and 2 more: events left out, as not among the classes: go",
        "    lab/sub-01.edf and 2 more: channels left out, as not EEG: ECG",
        "    lab/sub-01.edf and 2 more: 1 of 9 trials left out: the window leaves the recording",
    ]
    assert max(map(len, out.splitlines())) <= 80
    words = " ".join(out.split())
    assert words.startswith("lab / loso Rank Method Balanced % Accuracy %")
    assert "Adaptive lane: 1 a-method" in words and "50.0 66.7" in words  # a constant prediction
    assert "failed: ValueError: [bold]no such layer[/bold]" in words
    assert "control; not applicable: The data has none of the periocular channels" in words


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--dataset sim-moter", "Did you mean 'sim-motor'?"),
        ("--dataset no/such", "There is no file or directory no/such"),
        ("--dataset lab/sub-01.edf --classes left,right", "too few to score"),
        ("--protocol losso", "Did you mean 'loso'?"),
        ("--method egnet", "Did you mean 'eegnet'?"),
        ("--method eegnet --set epoch=3", "Did you mean 'epochs'?"),
        ("--method eegnet --set epochs=many", "epochs=many is refused"),
        ("--set epochs", "KEY=VALUE"),
        ("--seeds one", "whole numbers"),
        ("--device gpu", "Unknown device 'gpu'"),
        ("--subjects 7", "has no subject '7'"),
        ("--unit mV", "--unit is for a directory or moabb:NAME"),
        ("--dataset lab --unit ohm", "Unknown unit 'ohm'"),
        ("--dataset lab --window 2 1", "a window ends after it starts"),
        ("--dataset lab --window 0 4000", "at most 120 s"),
        ("--dataset lab --classes left", "nothing to tell apart"),
        ("--dataset lab --protocol cross-session", "Subject 01 has one session"),
        ("--dataset lab --protocol loso --subjects 1", "at least two subjects"),
        ("--dataset lab --method eye-channels", "eye-channels cannot run on lab"),
    ],
)
def test_bad_input_is_refused_before_any_training(lab, monkeypatch, capsys, arguments, cause):
    status, out, error_text = run_command(
        monkeypatch, capsys, arguments + " --method chance" * ("--method" not in arguments)
    )
    assert (status, out) == (2, "")
    assert cause in error_text
    assert not (lab / "eegboard-out").exists()


@pytest.mark.parametrize(("command", "advice"), [("board", "eegboard board eegboard-out"), ("regress", "suite.toml")])
def test_command_outside_clone_names_missing_input(cli, tmp_path, command, advice):
    process = cli(command)
    assert process.returncode == 2 and advice in process.stderr
    assert not (tmp_path / "site").exists()
