import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from eegboard import InputError
from eegboard._utils import files
from eegboard.benchmark.execution.runner import run_experiments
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


@pytest.fixture(scope="module")
def expected_scores(tmp_path_factory):
    directory = tmp_path_factory.mktemp("unbroken")
    return run_methods(directory, write_method_file(directory))[0].result.scores


def test_signals_lose_no_finished_fold(tmp_path):
    method_path, output_directory, log = write_method_file(tmp_path), tmp_path / "out", tmp_path / "log"
    experiments = build_experiments(["sim-motor"], ["cross-session"], [method_path], "1-4")
    command = [
        "eegboard",
        "run",
        "--protocol",
        "cross-session",
        "--subjects",
        "1-4",
        "--method",
        method_path,
        "--out",
        output_directory,
    ]
    saved_folds = {}
    for kill, signal_number in [(os.killpg, signal.SIGKILL), (os.kill, signal.SIGKILL), (os.killpg, signal.SIGINT)]:
        log.write_text("")
        env = {"FOLD_LOG": str(log), "FOLD_SECONDS": "0.4"}
        with start_process(*command, "--jobs", 1, directory=tmp_path, env=env) as process:
            wait_until(lambda: len(log.read_text().split()) >= 3)
            kill(process.pid, signal_number)
            assert process.wait() == (130 if signal_number == signal.SIGINT else -9)
            worker_pids = log.read_text().split()
            wait_until(lambda pid=int(worker_pids[0]): not is_alive(pid), 30)
        started_count = len(worker_pids) - (1 if saved_folds else 0)  # a resumed run first recomputes a stored fold
        current_folds = read_saved_folds(output_directory)
        assert (
            saved_folds.items() <= current_folds.items() and len(current_folds) >= len(saved_folds) + started_count - 1
        )
        saved_folds = current_folds
    assert "Traceback" not in (tmp_path / "output.txt").read_text()
    (resumed,), (uninterrupted,) = (
        run_experiments(experiments, output_directory, 1),
        run_experiments(experiments, tmp_path / "whole", 1),
    )
    assert resumed.folds_computed == 20 - len(saved_folds)
    np.testing.assert_array_equal(resumed.result.scores, uninterrupted.result.scores)


def test_fold_is_retried_after_worker_is_killed(tmp_path, expected_scores):
    marker_path = str(tmp_path / "mark")
    statement = (
        f"if fold == '2' and not os.path.exists({marker_path!r}): open({marker_path!r}, 'w'); os.kill(os.getpid(), 9)"
    )
    (output,) = run_methods(tmp_path, write_method_file(tmp_path, statement))
    assert (tmp_path / "mark").exists()
    np.testing.assert_array_equal(output.result.scores, expected_scores)


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("os._exit(7)", "died twice (exit status 7)"),
        ("os.kill(os.getpid(), 9) if os.fork() else (time.sleep(3), os._exit(0))", "died twice (exit status -9)"),
        ("np.empty(2**58)", "MemoryError"),
        ("time.sleep(1000)", "limit of 3 s"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    ],
)
def test_crash_or_timeout_fails_one_method(statement, error, tmp_path):
    failed, intact = run_methods(
        tmp_path, write_method_file(tmp_path, f"if fold == '2': {statement}"), "chance", time_limit=3
    )
    assert (failed.result.status, failed.folds_computed) == ("failed", 1) and error in failed.result.error
    assert intact.result.status == "ok"


def test_full_disk_is_reported_and_loses_no_fold(tmp_path, monkeypatch, expected_scores):
    experiments, remaining_writes = build_experiments([make_dataset()], [], [write_method_file(tmp_path)]), [1, 1]

    def fail_after_two_writes(_):
        if not remaining_writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        remaining_writes.pop()

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space left on device: .*folds"):
        patch.setattr(os, "fsync", fail_after_two_writes)
        run_experiments(experiments, tmp_path, 1)
    assert len(read_saved_folds(tmp_path)) == len(list((tmp_path / "folds").iterdir())) == 2
    (output,) = run_experiments(experiments, tmp_path, 1)
    assert output.folds_computed == 2
    np.testing.assert_array_equal(output.result.scores, expected_scores)


def test_unwritable_output_directory_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        run_methods(tmp_path / "file" / "out", "chance")


def test_corrupt_folds_are_recomputed(tmp_path, expected_scores):
    method_path = write_method_file(tmp_path)
    run_methods(tmp_path, method_path)
    truncated, flipped, swapped, intact = sorted((tmp_path / "folds").iterdir())
    truncated.write_bytes(truncated.read_bytes()[:300])
    content = bytearray(flipped.read_bytes())
    offset = content.index(b"float32") + 200
    content[offset] = ord("B" if content[offset] == ord("A") else "A")
    flipped.write_bytes(content)
    swapped.write_bytes(intact.read_bytes())
    (output,) = run_methods(tmp_path, method_path)
    assert output.folds_computed == 3
    np.testing.assert_array_equal(output.result.scores, expected_scores)


def test_temporary_files_of_exited_process_are_removed(tmp_path):
    target = tmp_path / "folds" / "one.json"
    program = (
        "import os, sys, pathlib\nfrom eegboard._utils.files import open_atomic_file\n"
        "with open_atomic_file(pathlib.Path(sys.argv[1])): os._exit(0)"
    )
    subprocess.run([sys.executable, "-P", "-c", program, target], check=True)
    (orphaned_path,) = target.parent.iterdir()
    remote_path, expired_path = (target.with_name(f".other-999999-{tag}.part") for tag in "ab")
    remote_path.touch()
    expired_path.touch()
    os.utime(expired_path, (0, 0))
    with files.open_atomic_file(target):
        run_experiments([], tmp_path)
    assert set(target.parent.iterdir()) == {target, remote_path} and not orphaned_path.exists()


def test_concurrent_runs_share_output_directory_and_cache(tmp_path, monkeypatch, expected_scores):
    monkeypatch.setenv("EEGBOARD_CACHE", str(tmp_path / "cache"))
    (experiment,) = build_experiments([make_dataset()], [], [write_method_file(tmp_path)])
    monkeypatch.setenv("EEGBOARD_CACHE", str(tmp_path / "new"))
    with ThreadPoolExecutor() as threads:
        outputs = list(threads.map(lambda _: run_methods(tmp_path, experiment.method)[0], range(2)))
    for output in outputs:
        np.testing.assert_array_equal(output.result.scores, expected_scores)
    assert len(read_saved_folds(tmp_path)) == 4 and len(list(tmp_path.glob("results/*/*/*"))) == 1
