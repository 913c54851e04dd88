import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from urllib.request import urlopen

import pytest

from eegboard.benchmark.results import store, tracking
from eegboard.benchmark.results.result import Result
from tests.helpers.runner import start_process, wait_until

FIXTURE = Path(__file__).parents[2] / "data" / "result-format-1.json"
RESULT = store.read_record(Result, FIXTURE)
EXPERIMENT = "eegboard/sim-motor/loso"
LOG = (
    "import sys, pathlib; from eegboard.benchmark.results.tracking import log_results\n"
    "log_results([pathlib.Path(sys.argv[1])], pathlib.Path(sys.argv[2])); print('mlflow' in sys.modules)"
)


@pytest.fixture(autouse=True)
def require_unchanged_working_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(directory := tmp_path_factory.mktemp("cwd"))
    yield
    assert list(directory.iterdir()) == []


def search_runs(output_directory):
    client = tracking._create_client(tracking._get_tracking_uri(output_directory))
    return client, client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])


def write_variant(directory, **changes):
    store.write_record(RESULT.model_copy(update=changes), path := directory / f"{len(list(directory.iterdir()))}.json")
    return path


def check_run(output_directory):
    client, (run,) = search_runs(output_directory)
    assert (run.info.status, run.info.run_name) == ("FINISHED", "band-power scale=2.0 seed=0")
    assert run.info.end_time - run.info.start_time == round(1000 * RESULT.compute_cost().wall_seconds)
    assert run.data.tags["subjects"] == ",".join(RESULT.task.subjects)
    parameters = {"dataset": "sim-motor", "protocol": "loso", "method": "band-power", "seed": "0"}
    assert run.data.params == parameters | {"scale": "2.0"}
    assert run.data.tags["labels"] == "simulated; 2 of 6 subjects; scale=2.0"
    assert {name: run.data.metrics[name] for name in RESULT.metrics} == pytest.approx(RESULT.metrics)
    assert (
        run.data.metrics["cpu_seconds"] == RESULT.compute_cost().cpu_seconds and "gpu_seconds" not in run.data.metrics
    )

    def get_history(name):
        return [
            metric.value for metric in sorted(client.get_metric_history(run.info.run_id, name), key=lambda m: m.step)
        ]

    assert get_history("fold/accuracy") == RESULT.compute_fold_metrics()["accuracy"].tolist()
    assert get_history("train_loss/fold_1") == [1.0, 0.5, 0.25]
    copy = client.download_artifacts(run.info.run_id, FIXTURE.name, str(output_directory))
    assert Path(copy).read_bytes() == FIXTURE.read_bytes()


@pytest.mark.parametrize("name", ["out", "my résults 100%41?"])
def test_result_becomes_one_run(name, tmp_path, capsys):
    output_directory = tmp_path / name
    for _ in range(2):
        tracking.log_results([FIXTURE], output_directory)
    assert capsys.readouterr() == ("", "")
    check_run(output_directory)
    assert (output_directory / "mlflow.db").is_file() and list(output_directory.glob(f"mlruns/**/{FIXTURE.name}"))
    assert list(tmp_path.iterdir()) == [output_directory]


def test_two_processes_share_a_new_database_and_a_third_does_not_import_mlflow(tmp_path):
    command = [sys.executable, "-P", "-c", LOG, FIXTURE, tmp_path]
    env = os.environ | {"EEGBOARD_CACHE": str(tmp_path / "cache")}
    processes = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)]
    assert [process.communicate()[1] for process in processes] == [b"", b""]
    check_run(tmp_path)
    assert subprocess.check_output(command, text=True) == "False\n"


def test_interrupted_run_is_completed(tmp_path):
    tracking.log_results([FIXTURE], tmp_path)
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database, database:
        database.execute("UPDATE runs SET status = 'RUNNING'")
        database.execute("DELETE FROM metrics WHERE step = 1")
    shutil.rmtree(tmp_path / "mlruns")
    tracking.log_results([FIXTURE], tmp_path)
    check_run(tmp_path)


def test_deleted_experiment_does_not_block_its_name(tmp_path):
    tracking.log_results([FIXTURE], tmp_path)
    client, (run,) = search_runs(tmp_path)
    client.delete_experiment(run.info.experiment_id)
    tracking.log_results([FIXTURE], tmp_path)
    check_run(tmp_path)


def test_failed_result_and_special_characters_are_logged_and_other_files_skipped(tmp_path, capsys):
    method = RESULT.method.model_copy(update={"name": "CSP+LDA (é)", "settings": {"seed": 5}})
    curves = {"loss (%)": [float("nan"), float("inf")]}
    folds = [fold.model_copy(update={"curves": curves}) for fold in RESULT.folds]
    (tmp_path / "notes.json").write_text("{}")
    write_variant(tmp_path, method=method, folds=folds)
    write_variant(tmp_path, status="failed", error="no luck", folds=[], identity="other")
    tracking.log_results(sorted(tmp_path.iterdir()), tmp_path)
    renamed_run, failed = sorted(search_runs(tmp_path)[1], key=lambda run: run.info.run_name)
    assert (renamed_run.data.params["seed"], renamed_run.data.params["setting.seed"]) == ("0", "5")
    assert renamed_run.info.status == "FINISHED" and "loss_/fold_0" in renamed_run.data.metrics
    assert (failed.info.status, failed.data.tags["error"], failed.data.metrics) == ("FAILED", "no luck", {})
    assert capsys.readouterr().err == ""


def test_runs_beyond_the_first_page_are_found(tmp_path, monkeypatch):
    files = [write_variant(tmp_path, identity=str(index)) for index in range(5)]
    tracking.log_results(files, tmp_path)
    client_type = type(search_runs(tmp_path)[0])
    with monkeypatch.context() as context:
        search = client_type.search_runs
        context.setattr(
            client_type, "search_runs", lambda *arguments, **keywords: search(*arguments, max_results=2, **keywords)
        )
        context.setattr(tracking, "_read_logged_keys", lambda uri: set())  # as with a server
        tracking.log_results(files, tmp_path)
    assert len(search_runs(tmp_path)[1]) == 5


def test_damaged_template_is_not_used(tmp_path):
    tracking.prepare_client(tmp_path / "first")
    for cached_path in Path(os.environ["EEGBOARD_CACHE"]).glob("mlflow/*/*.db"):
        cached_path.write_bytes(cached_path.read_bytes()[:5000])
    tracking.log_results([FIXTURE], tmp_path)
    check_run(tmp_path)


def test_result_is_logged_after_server_recovers(tmp_path, monkeypatch, capsys, caplog):
    tracking.prepare_client(tmp_path / "server")
    with socket.socket() as reserved_socket:  # bound and not listening: it refuses, and nobody else can have it
        reserved_socket.bind(("127.0.0.1", 0))
        port = reserved_socket.getsockname()[1]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{port}")
        tracking.log_results([FIXTURE], tmp_path)
    message = caplog.text
    capsys.readouterr()
    assert "the next run logs them" in message and "secret" not in message

    def is_up():
        assert server.poll() is None
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    options = ["--host", "127.0.0.1", "--port", port, "--workers", 1, "--backend-store-uri", "sqlite:///mlflow.db"]
    env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with start_process("mlflow", "server", *options, directory=tmp_path / "server", env=env) as server:
        wait_until(is_up)
        for _ in range(2):
            tracking.log_results([FIXTURE], tmp_path)
        assert capsys.readouterr() == ("", "")
        check_run(tmp_path)
    assert not (tmp_path / "mlflow.db").exists()
