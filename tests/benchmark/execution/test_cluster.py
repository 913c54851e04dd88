"""On a real Dask scheduler and workers, on loopback."""

import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from eegboard import InputError
from eegboard.benchmark.execution import cluster
from eegboard.benchmark.execution.device import resolve_device
from eegboard.benchmark.execution.runner import create_executor, run_experiments
from eegboard.benchmark.planning.request import build_experiments
from tests.helpers.runner import (
    is_alive,
    make_dataset,
    read_saved_folds,
    run_methods,
    start_process,
    wait_until,
    write_method_file,
)

DASK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, a function that starts a worker, and the scheduler's process."""
    directory = tmp_path_factory.mktemp("dask")
    file = directory / "scheduler.json"
    with ExitStack() as stack:
        command = ["dask", "scheduler", *DASK_OPTIONS, "--port", 0, "--scheduler-file", file]
        scheduler = stack.enter_context(start_process(*command, directory=directory))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]

        def add_worker(seconds=0.2):
            worker_directory = tmp_path_factory.mktemp("worker")
            env = {
                "FOLD_LOG": str(worker_directory / "log"),
                "FOLD_SECONDS": str(seconds),
                "EEGBOARD_CACHE": str(worker_directory / "none"),
            }
            options = [*DASK_OPTIONS, "--nthreads", 1, "--no-nanny", "--local-directory", worker_directory]
            return stack.enter_context(
                start_process("dask", "worker", address, *options, directory=worker_directory, env=env)
            ), worker_directory

        yield address, add_worker, scheduler


@pytest.fixture(scope="module")
def persistent_worker(dask):
    return dask[1]()[1]


def test_scores_equal_local_scores_after_worker_is_killed(dask, request, tmp_path, monkeypatch):
    (address, add_worker, _), dataset = dask, make_dataset(subjects=8)
    file = write_method_file(tmp_path / "mine")
    (local,) = run_methods(tmp_path / "local", file, dataset=dataset)
    experiments = build_experiments([dataset], [], [file])
    shutil.rmtree(tmp_path / "mine")
    monkeypatch.setattr(cluster.Cluster, "_upload_files", upload_spy := record_calls(cluster.Cluster._upload_files))
    killed_process, directory = add_worker(seconds=1000)
    with ThreadPoolExecutor() as threads:
        future = threads.submit(
            run_experiments, experiments, tmp_path / "dask", executor=create_executor(scheduler=address)
        )
        wait_until(lambda: (directory / "log").exists() or future.done())
        surviving_directory = request.getfixturevalue("persistent_worker")
        wait_until(lambda: (surviving_directory / "log").exists() or future.done())
        os.kill(killed_process.pid, 9)
        (remote,) = future.result()
    assert remote.folds_computed == 8 == len((surviving_directory / "log").read_text().split())
    np.testing.assert_array_equal(remote.result.scores, local.result.scores)
    assert remote.result.identity == local.result.identity
    assert sorted(path.suffix for path in surviving_directory.glob("**/eegboard-inputs/*")) == [".f32", ".method"]
    wait_until(lambda: not is_alive(int((surviving_directory / "log").read_text().split()[-1])), 30)
    upload_spy.calls.clear()
    assert (
        run_experiments(experiments, tmp_path / "again", executor=create_executor(scheduler=address))[0].folds_computed
        == 8
    )
    assert upload_spy.calls == []  # the worker has it all


def record_calls(function):
    def upload_spy(*arguments):
        upload_spy.calls.append(arguments)
        return function(*arguments)

    upload_spy.calls = []
    return upload_spy


def test_signals_of_several_chunks_arrive_intact(dask, persistent_worker, tmp_path):
    experiments = build_experiments([make_dataset(subjects=2, trials=22_000)], [], [DummyClassifier()])
    signals = experiments[0].prepared.cached.signals.path
    assert signals.stat().st_size > cluster.CHUNK_BYTES
    assert run_experiments(experiments, tmp_path, executor=create_executor(scheduler=dask[0]))[0].result.status == "ok"
    (copy,) = persistent_worker.glob(f"**/{signals.name}")
    assert copy.read_bytes() == signals.read_bytes()


def test_device_is_resolved_on_worker(dask, persistent_worker):
    with closing(create_executor(scheduler=dask[0])) as executor:
        assert executor.resolve_device("auto") == resolve_device("auto")


def test_timeout_fails_one_method(dask, persistent_worker, tmp_path):
    hanging_path = write_method_file(tmp_path, "time.sleep(1000)")
    failed, control = run_methods(tmp_path, hanging_path, "chance", scheduler=dask[0], time_limit=2)
    assert "limit of 2 s" in failed.result.error and control.result.status == "ok"


def test_worker_with_other_code_or_libraries_is_refused(dask, persistent_worker, tmp_path, monkeypatch):
    (experiment,) = build_experiments([make_dataset()], [], ["chance"])
    experiment.code = replace(
        experiment.code, files=experiment.code.files | {"eegboard.benchmark.execution.fold": "newer"}
    )
    monkeypatch.setattr(cluster, "get_library_versions", lambda: {"numpy": "1.0"})
    with pytest.raises(InputError, match=r"another version of eegboard\.benchmark\.execution\.fold, numpy"):
        run_experiments([experiment], tmp_path, executor=create_executor(scheduler=dask[0]))


def test_unreachable_scheduler_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECTION_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}", "nonsense://127.0.0.1:x"):
            with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
                run_methods(tmp_path, "chance", scheduler=address)


def test_scheduler_exit_ends_run_and_loses_no_fold(dask, persistent_worker, tmp_path):
    """The last test, since it leaves no scheduler."""
    file = write_method_file(tmp_path, "time.sleep(1000 * (fold == '3'))")
    with ThreadPoolExecutor() as threads:
        future = threads.submit(run_methods, tmp_path, file, scheduler=dask[0])
        wait_until(lambda: len(read_saved_folds(tmp_path)) == 2 or future.done())
        dask[2].kill()
        with pytest.raises(InputError, match="is gone"):
            future.result()
    assert len(read_saved_folds(tmp_path)) == 2 and not (tmp_path / "results").exists()
