"""`board.toml`, and `eegboard init`."""

from pathlib import Path

import pytest
import yaml

from eegboard import InputError
from eegboard.benchmark.results import store
from eegboard.benchmark.submission.board_config import BoardTaskConfig, read_board_config

ROOT = Path(__file__).parents[3]


def check_workflow_permissions(path):
    workflow = yaml.safe_load(path.read_text())
    triggers = set(workflow[True])  # YAML parses the key `on` as true
    assert triggers <= {"push", "pull_request", "workflow_dispatch"}
    assert workflow["permissions"] == {"contents": "read"}
    assert "secrets." not in path.read_text()
    if "pull_request" in triggers:
        for job in workflow["jobs"].values():
            assert "permissions" not in job
            assert job["steps"][0]["with"]["persist-credentials"] is False


@pytest.mark.parametrize("path", sorted((ROOT / ".github" / "workflows").iterdir()), ids=lambda path: path.name)
def test_pull_request_gets_no_secret_and_no_write_token(path):
    check_workflow_permissions(path)


@pytest.mark.parametrize("is_private", [False, True])
def test_init_writes_board_and_workflows_once(workspace, is_private):
    for subject in (1, 2):
        workspace.write_recording("lab/data", subject)
    command = "init lab --dataset lab/data --window 0 2 --title 'The \"EEG\" lab'" + (
        " --private" if is_private else ""
    )
    assert workspace.run_command(command).exit_code == 0
    config = read_board_config(Path("lab/leaderboard"))
    assert (config.title, config.private) == ('The "EEG" lab', is_private)
    assert (config.task[0].dataset, config.task[0].data_options) == (["data"], {"window": [0, 2]})
    assert ("/leaderboard/results/" in Path("lab/.gitignore").read_text()) == is_private
    for name in ("site.yml", "submissions.yml"):
        check_workflow_permissions(Path("lab/.github/workflows", name))
    with pytest.raises(InputError, match="exists"):
        workspace.run_command(command)


def test_result_on_undeclared_subjects_stays_out_of_overview(workspace):
    workspace.run_command("init . --dataset sim-motor --protocol loso --subjects 1-3 --title Motor-lab")
    workspace.run_command("submit tangent-lr --jobs 1")
    workspace.run_command("submit csp-lda --protocol loso --subjects 1-2 --jobs 1")
    workspace.run_command("board")
    page = Path("site/index.html").read_text(encoding="utf-8")
    overview, _, other_tasks = page.partition("Other tasks")
    assert "Motor-lab" in overview
    assert "tangent-lr" in overview
    assert "csp-lda" not in overview
    assert "2 of 6 subjects" in other_tasks


def test_each_published_result_is_on_declared_task():
    config = read_board_config(ROOT / "leaderboard")
    paths = sorted((ROOT / "leaderboard" / "results").rglob("chance-*seed0.json"))
    assert paths
    assert all(config.find_task_config(store.read_result(path).task) for path in paths)


def test_single_seed_methods_run_only_first_seed():
    task_config = BoardTaskConfig(dataset="sim-motor", seeds=[3, 4], single_seed="house")
    assert (task_config.get_seeds("house"), task_config.get_seeds("eegnet")) == ([3], [3, 4])
