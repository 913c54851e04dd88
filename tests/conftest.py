import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.setdefault("OMP_NUM_THREADS", "1")
logging.getLogger("eegboard").setLevel(logging.INFO)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["EEGBOARD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """`real_data("muse-p300")` returns that directory of recordings under MNE_DATA, or skips the test."""

    def find_directory(name):
        directory = Path(os.environ.get("MNE_DATA", "missing")) / name
        if not directory.exists():
            pytest.skip(f"MNE_DATA holds no {name}")
        return directory

    return find_directory


@pytest.fixture
def cli(tmp_path):
    """Runs the command line in a subprocess, in the test's temporary directory."""

    def run_command(*arguments, env=None):
        command = [sys.executable, "-P", "-m", "eegboard", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | (env or {}), capture_output=True, text=True)

    return run_command


@pytest.fixture(scope="session")
def training_set():
    """Builds a `TrainingSet` from arrays, with every fifth trial for validation."""
    from eegboard import TrainingSet

    def build_training_set(X, y, **fields):
        y = np.asarray(y).astype(str)
        defaults = {
            "subject": np.full(len(y), "1"),
            "validation": np.arange(len(y)) % 5 == 4,
            "sfreq": 128.0,
            "channels": tuple(f"E{index}" for index in range(X.shape[1])),
            "candidates": np.unique(y),
            "stimulus": np.full(len(y), ""),
        }
        return TrainingSet(X.astype(np.float32), y, **defaults | fields)

    return build_training_set
