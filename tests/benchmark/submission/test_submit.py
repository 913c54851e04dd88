"""`eegboard submit`."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from eegboard import InputError
from eegboard.benchmark.results import store
from eegboard.benchmark.submission.submit import SELECTION_NOTE

SMALL_TASK = "--protocol loso --subjects 1-2 --jobs 1"


def test_documented_example_reaches_site_in_three_commands(documented_submission, workspace):
    directory, outcomes = documented_submission
    assert len(workspace.method_source.splitlines()) <= 15
    assert [outcome.exit_code for outcome in outcomes] == [0, 0, 0]
    assert "log-power" in (directory / "site" / "index.html").read_text(encoding="utf-8")


def test_submit_publishes_source_results_and_controls(documented_submission, result_path, workspace):
    rows = {(result.task.protocol, result.method.name) for result in workspace.read_results().values()}
    method_names = ("log-power", "chance", "eye-channels")
    assert rows == {(protocol, name) for protocol in ("loso", "cross-session") for name in method_names}
    result, summary = store.read_result(result_path), documented_submission[1][1].stdout
    assert (result.method.author, result.method.origin) == ("Ada Example", "leaderboard/methods/log_power.py")
    assert Path(result.method.origin).read_text() == workspace.method_source
    assert result.provenance.source_hash == hashlib.sha256(workspace.method_source.encode()).hexdigest()
    assert not result.provenance.verified
    assert summary.startswith("## log-power")
    assert f"| sim-motor / loso | log-power | 0 | {result.metrics['accuracy']:.3f} |" in summary
    assert "simulated" in summary
    assert "Audit of sim-motor / loso" in summary


def test_submit_marks_a_setting_that_was_chosen_from_a_grid(workspace):
    Path("log_power.py").write_text(workspace.method_source.replace("(train)", "(train, scale=1)"))
    assert SELECTION_NOTE not in workspace.run_command(f"submit log_power.py {SMALL_TASK}").stdout
    assert workspace.run_command(f"run --method log_power.py --set scale=2 {SMALL_TASK}").exit_code == 0
    assert SELECTION_NOTE in workspace.run_command(f"submit log_power.py --set scale=2 {SMALL_TASK}").stdout


def test_submit_logs_author_and_commit_to_named_mlflow_experiment(workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "lab")
    Path("log_power.py").write_text(workspace.method_source)
    workspace.run_git("init", "--quiet")
    workspace.commit()
    assert workspace.run_command(f"submit log_power.py {SMALL_TASK}").exit_code == 0
    with closing(sqlite3.connect("eegboard-out/mlflow.db")) as connection:
        query = """SELECT key, value FROM tags JOIN runs USING (run_uuid) JOIN experiments USING (experiment_id)
                   WHERE experiments.name = 'lab' AND runs.name = 'log-power seed=0'"""
        tags = dict(connection.execute(query))
    assert tags["author"] == "Ada Example"
    assert tags["mlflow.source.git.commit"] == workspace.run_git("rev-parse", "HEAD").strip()


def test_submit_publishes_bytes_that_ran_and_no_extras(workspace):
    edit = f"    open({str(Path('log_power.py').absolute())!r}, 'w').write('edited meanwhile')\n"
    source = workspace.method_source.replace("    return make_pipeline", f"{edit}    model = make_pipeline")
    source += "    model.curves_ = {'loss': [1.0]}\n    return model\n"
    Path("log_power.py").write_text(source)
    assert workspace.run_command(f"submit log_power.py {SMALL_TASK}").exit_code == 0
    assert Path("log_power.py").read_text() == "edited meanwhile"
    assert Path("leaderboard/methods/log_power.py").read_text() == source
    assert list(Path("eegboard-out").rglob("*.extras"))
    assert not list(Path("leaderboard").rglob("*.extras"))


def test_new_version_requires_replace_and_removes_earlier_results(result_path, workspace):
    Path("log_power.py").write_text(workspace.method_source.replace("(8, 30)", "(8, 28)"))
    with pytest.raises(InputError, match="--replace"):
        workspace.run_command(f"submit log_power.py {SMALL_TASK}")
    assert result_path.exists()
    outcome = workspace.run_command(f"submit log_power.py {SMALL_TASK} --replace --pretraining 'TUH <b>'")
    assert r"Pretraining data: TUH \<b\>" in outcome.stdout
    assert [result.method.band for result in workspace.read_results("log-power").values()] == [(8, 28)]


def test_notes_identify_recordings_without_current_or_previous_path(workspace, tmp_path):
    previous_directory, data_directory = tmp_path / "clinic-confidential" / "lab", tmp_path / "private data" / "lab"
    for subject in (1, 2):
        workspace.write_recording(previous_directory, subject)
    assert workspace.run_command(f"run --dataset {previous_directory} --method chance --jobs 1").exit_code == 0
    data_directory.parent.mkdir()
    previous_directory.rename(data_directory)
    Path("log_power.py").write_text(workspace.method_source.replace("(train)", "(train, weights='')"))
    options = f"--dataset '{data_directory}' --set 'weights={tmp_path}/weights.pt' {SMALL_TASK}"
    outcome = workspace.run_command(f"submit log_power.py {options}")
    ((path, result),) = workspace.read_results("log-power").items()
    assert all(any(f"sub-0{subject}/run-1" in note for note in result.task.left_out) for subject in (1, 2))
    workspace.run_command("board")
    published_text = path.read_text() + outcome.stdout + workspace.read_site()
    assert not any(text in published_text for text in ("confidential", "private data", tmp_path.name))
    assert workspace.run_command(f"verify --dataset '{data_directory}' --retrain 1").exit_code == 0


def test_submit_runs_declared_tasks_for_builtin_name_and_for_directory(workspace):
    workspace.run_command("init . --dataset sim-motor --protocol loso --subjects 2-3 --seeds 1,2")
    Path("package").mkdir()
    Path("package/method.py").write_text(workspace.method_source.replace("import numpy as np", "from helper import np"))
    Path("package/helper.py").write_text("import numpy as np\n")
    Path("package/pyproject.toml").write_text('[project]\nname = "package"\ndependencies = ["numpy"]\n')
    assert [workspace.run_command(f"submit {name} --jobs 1").exit_code for name in ("chance", "package")] == [0, 0]
    results = workspace.read_results().values()
    assert [(result.method.origin, result.seed) for result in results] == [
        (origin, seed) for origin in ("chance", "leaderboard/methods/package/method.py") for seed in (1, 2)
    ]
    assert {tuple(result.task.subjects) for result in results} == {("2", "3")}
    assert list(list(results)[-1].provenance.dependencies) == ["numpy"]
    assert workspace.run_command("verify --retrain 1").stdout.count("gives its scores") == 4


def test_entrant_of_private_board_submits_source_without_data(workspace):
    workspace.run_command("init . --private")
    Path("log_power.py").write_text(workspace.method_source)
    assert workspace.run_command("submit log_power.py").exit_code == 0
    assert sorted(path.name for path in Path("leaderboard").rglob("*.*")) == ["board.toml", "log_power.py"]


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_cause"),
    [
        ("def log_power", "def eegnet", "taken by eegboard itself"),
        ("", "", "taken by leaderboard/methods/log_power.py"),
        ("band=(8, 30)", "name='new', control=True", "control=True"),
        ("import numpy as np", "from helper import np", "one file"),
        ("import numpy as np", "# /// script\n# dependencies = ['numpy<1']\n# ///", "--install-dependencies"),
    ],
)
def test_submit_refuses_method_that_cannot_be_published(result_path, workspace, old_text, new_text, expected_cause):
    Path("helper.py").write_text("import numpy as np")
    Path("second.py").write_text(workspace.method_source.replace(old_text, new_text))
    with pytest.raises(InputError, match=expected_cause):
        workspace.run_command("submit second.py")


def test_method_that_fails_check_is_not_published(workspace):
    Path("bad.py").write_text(workspace.method_source.replace("train.y", "train.y[:5]"))
    assert workspace.run_command("submit bad.py").exit_code == 1
    assert not Path("leaderboard").exists()
