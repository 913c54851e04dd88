"""`DataConfig` normalizes options as users type them in Python, on the command line and in TOML."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from eegboard import InputError
from eegboard.datasets.data_config import DataConfig


@pytest.mark.parametrize(
    ("name", "spellings", "expected"),
    [
        ("classes", ["1=a, 2=b", "1=a;2=b;", ["1=a", "2=b"], {1: "a", 2: "b"}], ("1=a", "2=b")),
        ("classes", [[1, 2], np.array([1, 2]), "1,2"], ("1", "2")),
        ("window", [(-1, 2), [-1.0, "2"], "-1 2", "-1, 2", np.array([-1, 2])], (-1.0, 2.0)),
        ("band", ["8-30", "8 30", [8, 30]], (8.0, 30.0)),
        ("unit", ["µv", "UV", "microvolts"], "uV"),
        ("paradigm", ["Motor Imagery", "motor_imagery"], "motor-imagery"),
        ("exclude_files", [Path("a.edf"), "a.edf", [Path("a.edf")]], ("a.edf",)),
        ("subjects", [range(1, 3), iter([1, 2]), ["1", "2"]], ("1", "2")),
    ],
)
def test_spellings_of_an_option_are_normalized(name, spellings, expected):
    for spelling in spellings:
        assert getattr(DataConfig("study", **{name: spelling}), name) == expected


def test_options_round_trip_through_json():
    config = DataConfig(
        Path("study"), classes="a,b=c", window=(0, 1), band=(0, 30), pick_channels="C3", moabb_compatible=True
    )
    assert DataConfig("study", **json.loads(json.dumps(config.options))) == config
    assert DataConfig("study", classes=None, moabb_compatible=None).options == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ","}, "names no class"),
        ({"classes": "1=a,01=b"}, "both 'a' and 'b'"),
        ({"window": 2}, "--window takes two numbers"),
        ({"window": (2, 1)}, "ascending"),
        ({"window": (0, float("nan"))}, "finite"),
        ({"window": (0, 4000)}, "at most 120 s"),
        ({"band": (-1, 30)}, "--band must start at 0 Hz"),
        ({"unit": "ohm"}, "Unknown unit"),
        ({"paradigm": "p3000"}, "Did you mean 'p300'"),
        ({"pick_channels": []}, "--pick-channels must list"),
        ({"moabb_compatible": "no"}, "true or false"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        DataConfig("study", **options)


def test_module_does_not_import_numpy():
    code = "import sys, eegboard.datasets.data_config; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
