"""Twenty kills at random times of the whole command: reading, folds, MLflow and the site.

pytest -s tests/performance/test_kills.py
"""

import os
import random
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from itertools import count

import numpy as np

from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import Result
from tests.helpers.runner import is_alive, read_saved_folds, start_process, wait_until, write_method_file

KILL_COUNT, JOB_COUNT, FOLD_COUNT = 20, 2, 30
KILL_METHODS = [
    (os.killpg, signal.SIGKILL),
    (os.kill, signal.SIGKILL),
    (os.killpg, signal.SIGINT),
    (os.kill, signal.SIGTERM),
]


def run_and_kill(directory, method_path, fold_count=0, delay_seconds=None, kill_method=None):
    """Kill a run `delay_seconds` after it has started `fold_count` folds, which spreads the kills under any load.

    Returns the exit status, or None if the run was killed, and the number of folds that it started.
    """
    directory.mkdir(exist_ok=True)
    (log_path := directory / "log").write_text("")
    env = {"FOLD_LOG": str(log_path), "FOLD_SECONDS": "0.4", "EEGBOARD_CACHE": str(directory / "cache")}
    command = [
        "eegboard",
        "run",
        "--protocol",
        "cross-session",
        "--method",
        method_path,
        "--jobs",
        JOB_COUNT,
        "--out",
        "out",
    ]
    with start_process(*command, directory=directory, env=env) as process:
        wait_until(lambda: len(log_path.read_text().split()) >= fold_count or process.poll() is not None)
        with suppress(subprocess.TimeoutExpired):
            process.wait(delay_seconds)
        if (status := process.poll()) is None:
            send_signal, signal_number = kill_method
            send_signal(process.pid, signal_number)
            process.wait()
        wait_until(lambda: not any(is_alive(int(pid)) for pid in log_path.read_text().split()), 30)
    return status, len(log_path.read_text().split())


def read_scores(directory):
    (result_path,) = store.find_result_files([directory / "out"])
    return store.read_record(Result, result_path).scores


def test_repeated_kills_preserve_completed_folds(tmp_path):
    method_path, rng, saved_counts = write_method_file(tmp_path), random.Random(0), []
    assert run_and_kill(tmp_path / "uninterrupted", method_path) == (0, FOLD_COUNT)
    for run_index in count():
        directory, previous_folds, status = tmp_path / str(run_index), {}, None
        while status is None:
            fold_count = min(rng.choice([0, 1, 2, 3, 4, 5]), FOLD_COUNT - len(previous_folds))
            delay_seconds = rng.uniform(0, 1 if fold_count else 3) if len(saved_counts) < KILL_COUNT else None
            status, started_count = run_and_kill(
                directory, method_path, fold_count, delay_seconds, KILL_METHODS[len(saved_counts) % len(KILL_METHODS)]
            )
            saved_folds = read_saved_folds(directory / "out")
            assert previous_folds.items() <= saved_folds.items()
            assert 0 <= started_count - (len(saved_folds) - len(previous_folds)) <= (JOB_COUNT if status is None else 0)
            previous_folds = saved_folds
            if status is None:
                saved_counts.append(len(saved_folds))
        assert status == 0
        np.testing.assert_array_equal(read_scores(directory), read_scores(tmp_path / "uninterrupted"))
        with closing(sqlite3.connect(directory / "out" / "mlflow.db")) as database:
            assert database.execute("SELECT status FROM runs").fetchall() == [("FINISHED",)]
        assert list(directory.glob("out/**/*.part")) == list(directory.glob("cache/trials/*.part")) == []
        if len(saved_counts) == KILL_COUNT:
            break
    print(f"\nFolds saved, of {FOLD_COUNT}, at each kill: {saved_counts}")
