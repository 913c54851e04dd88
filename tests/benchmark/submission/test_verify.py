"""`eegboard verify`, without retraining."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.results.result import Result
from eegboard.datasets.registry import DATASETS


def edit_metric(content):
    content["metrics"]["accuracy"] += 0.001


def swap_scores(content):
    content["folds"][0]["scores"] = content["folds"][1]["scores"]


def drop_fold(content):
    del content["folds"][-1]


def drop_fold_consistently(content):
    del content["folds"][-1]
    content["task"]["folds"] -= 1
    content["identity"] = compute_hash([fold["identity"] for fold in content["folds"]])
    content["metrics"] = Result.model_validate(content).summary()


def keep_metrics_of_failure(content):
    del content["folds"][-1]
    content["status"] = "failed"


def change_task_version(content):
    content["task"]["version"] = "0" * 24


def hide_simulation(content):
    content["task"]["simulated"] = False


def claim_control(content):
    content["method"]["control"] = True


def modify_result(path, edit):
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("edit", "options", "expected_cause"),
    [
        (edit_metric, "--no-data", "It states accuracy"),
        (swap_scores, "--no-data", "It states accuracy"),
        (drop_fold, "--no-data", "5 of the task's 6 folds"),
        (keep_metrics_of_failure, "--no-data", "its predictions give None"),
        (claim_control, "--no-data", "claims to be a control"),
        (drop_fold_consistently, "", "task.folds"),
        (change_task_version, "", "another version of the task"),
        (hide_simulation, "", "task.simulated"),
    ],
)
def test_verify_rejects_modified_result(result_path, workspace, edit, options, expected_cause):
    modify_result(result_path, edit)
    outcome = workspace.run_command(f"verify {result_path} {options}")
    assert outcome.exit_code == 1
    assert expected_cause in outcome.stdout


def test_invalid_file_does_not_hide_other_files(result_path, workspace):
    result_path.write_text("{")
    outcome = workspace.run_command("verify")
    assert (outcome.exit_code, outcome.stdout.count("FAILED")) == (1, 1)
    assert outcome.stdout.splitlines()[-1] == "5 of 6 results verified."


def test_result_with_raised_version_is_out_of_date_and_still_checked(result_path, workspace):
    path = next(result_path.parent.glob("chance-*"))
    modify_result(path, lambda content: content["versions"].update(method=0))
    outcome = workspace.run_command("verify")
    assert outcome.exit_code == 0
    assert outcome.stdout.splitlines()[-1] == "5 of 6 results verified; 1 out of date."
    modify_result(path, hide_simulation)
    assert "task.simulated" in workspace.run_command("verify").stdout


def test_changed_source_fails_and_is_not_executed(result_path, workspace):
    Path("leaderboard/methods/log_power.py").write_text("open('executed', 'w')")
    outcome = workspace.run_command("verify")
    assert (outcome.exit_code, outcome.stdout.count("is not the source that was scored")) == (1, 2)
    assert not Path("executed").exists()
    workspace.run_command("board")
    assert "out of date" in Path("site/leaderboard.md").read_text()


def test_dataset_file_that_only_result_names_is_not_executed(result_path, workspace):
    Path("data.py").write_text("open('executed', 'w')")
    modify_result(result_path, lambda content: content["task"].update(origin="data.py"))
    assert "--dataset" in workspace.run_command(f"verify {result_path}").stdout
    assert not Path("executed").exists()


def test_added_subject_outside_selection_changes_nothing(workspace):
    for subject in (1, 2):
        workspace.write_recording("lab", subject)
    workspace.run_command("init . --dataset lab --protocol loso --subjects 1-2")
    workspace.run_command("submit chance --jobs 1")
    workspace.write_recording("lab", 3)
    assert workspace.run_command("verify").stdout.splitlines()[-1] == "1 of 1 results verified."
    workspace.run_command("submit tangent-lr --jobs 1")
    workspace.run_command("board")
    assert len(list(Path("site/tasks").glob("*.html"))) == 1


def test_offline_verify_downloads_nothing_and_names_unchecked_result(result_path, workspace, monkeypatch):
    requested_paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_response(200)
            self.end_headers()

    def download_files(subject):
        build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{server.server_port}/{subject}").close()
        return ()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setitem(DATASETS, "sim-motor", replace(DATASETS["sim-motor"], files=download_files))
        try:
            outcome = workspace.run_command(f"verify {result_path} --offline")
            assert (outcome.exit_code, requested_paths) == (0, [])
            assert f"not checked  {result_path}" in outcome.stdout
            assert "1 of 1 results verified" in workspace.run_command(f"verify {result_path}").stdout
            assert requested_paths
        finally:
            server.shutdown()
