"""`eegboard rerun`, and the life of a lab's private board."""

import os
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from eegboard import InputError

PAGE = (Path(__file__).parents[3] / "docs" / "boards.md").read_text(encoding="utf-8")
DOCUMENTED_COMMANDS = [line for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL) for line in block.splitlines()]


@pytest.fixture
def declared_board(workspace):
    workspace.run_command("init . --dataset sim-motor --protocol loso --subjects 1-2")
    config_path = Path("leaderboard/board.toml")
    config_path.write_text(config_path.read_text().replace(', "tangent-lr"', ""))
    Path("log_power.py").write_text(workspace.method_source)
    assert workspace.run_command("submit log_power.py --jobs 1 --pretraining TUH").exit_code == 0


def get_statuses(workspace):
    results = workspace.read_results().values()
    return {result.method.name: (result.status, result.provenance.verified) for result in results}


def test_rerun_lists_narrows_and_then_has_no_work(declared_board, workspace):
    listing = workspace.run_command("rerun --dry-run").stdout
    assert "| sim-motor / loso | chance | 0 | 2 | missing | unknown |" in listing
    assert re.search(r"\| log-power \| 0 \| 2 \| self-reported \| \d+ \|", listing)
    assert get_statuses(workspace) == {"log-power": ("ok", False)}
    assert workspace.run_command("rerun --method log-power --jobs 1").exit_code == 0
    assert get_statuses(workspace) == {"log-power": ("ok", True)}
    assert [result.method.pretraining for result in workspace.read_results().values()] == ["TUH"]
    assert workspace.run_command("rerun --jobs 1").exit_code == 0
    assert "Results to compute: 0." in workspace.run_command("rerun --jobs 1").stdout
    assert "self-reported" not in Path("site/leaderboard.md").read_text()
    with pytest.raises(InputError, match="Unknown method 'absent'"):
        workspace.run_command("rerun --method absent")


def test_broken_submission_loses_its_score_and_stops_no_other(declared_board, workspace):
    Path("leaderboard/methods/log_power.py").write_text("raise RuntimeError('broken')\n")
    Path("leaderboard/methods/crash.py").write_text("import os\nos._exit(0)\n")
    Path("leaderboard/methods/needy.py").write_text("# /// script\n# dependencies = ['numpy<1']\n# ///\n")
    outcome = workspace.run_command("rerun --jobs 1")
    assert outcome.exit_code == 1
    assert "needy.py requires numpy<1" in outcome.stdout
    expected_statuses = {"chance": ("ok", True), "crash.py": ("failed", True), "log_power.py": ("failed", True)}
    assert get_statuses(workspace) == expected_statuses


def test_rerun_resumes_from_saved_folds(declared_board, workspace):
    workspace.run_command("rerun --jobs 1")
    modification_times = {path: path.stat().st_mtime_ns for path in Path("eegboard-out/folds").glob("*.json")}
    shutil.rmtree("leaderboard/results")
    workspace.run_command("rerun --jobs 1")
    assert get_statuses(workspace) == {"chance": ("ok", True), "log-power": ("ok", True)}
    assert {path: path.stat().st_mtime_ns for path in Path("eegboard-out/folds").glob("*.json")} == modification_times


def test_rerun_runs_on_dask(declared_board, workspace):
    distributed = pytest.importorskip("distributed")
    shutil.rmtree("eegboard-out")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        outcome = workspace.run_command(f"rerun --scheduler {cluster.scheduler_address}")
    assert outcome.exit_code == 0
    assert get_statuses(workspace) == {"chance": ("ok", True), "log-power": ("ok", True)}


def write_wheel(directory):
    directory.mkdir()
    with zipfile.ZipFile(directory / "lab_features-1.2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("lab_features.py", "import numpy as np\n")
        wheel.writestr(
            "lab_features-1.2.dist-info/METADATA", "Metadata-Version: 2.1\nName: lab-features\nVersion: 1.2\n"
        )
        wheel.writestr(
            "lab_features-1.2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("lab_features-1.2.dist-info/RECORD", "")


def test_private_board_replaces_forged_score_and_publishes_no_label_or_path(
    workspace, real_data, tmp_path, monkeypatch
):
    def run_documented_command(prefix):
        outcome = workspace.run_command(next(line for line in DOCUMENTED_COMMANDS if line.startswith(prefix)))
        assert outcome.exit_code == 0, outcome.output
        return outcome

    pytest.importorskip("pip")
    subjects = ("harlan", "ingrid", "jovita")
    for index, subject in enumerate(subjects, start=1):
        source_path = real_data("MNE-eegbci-data") / f"files/eegmmidb/1.0.0/S{index:03}/S{index:03}R04.edf"
        Path(f"recordings/sub-{subject}").mkdir(parents=True)
        shutil.copyfile(source_path, f"recordings/sub-{subject}/run-04.edf")
    package_directory = tmp_path / "site-packages"
    package_directory.mkdir()
    write_wheel(tmp_path / "wheels")
    pip_variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path / "wheels", "PIP_TARGET": package_directory}
    for name, value in pip_variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.syspath_prepend(package_directory)
    monkeypatch.setenv("PYTHONPATH", str(package_directory), prepend=os.pathsep)
    workspace.run_git("init", "--quiet")
    run_documented_command("eegboard init")
    workspace.commit()

    header = "# /// script\n# dependencies = ['lab-features>=1']\n# ///\nfrom lab_features import np"
    for name, first_line in {
        "honest": "import numpy as np",
        "forged": "import numpy as np",
        "dependent": header,
    }.items():
        source = workspace.method_source.replace("log_power", name).replace("import numpy as np", first_line)
        Path(f"{name}.py").write_text(source)
        assert workspace.run_command(f"submit {name}.py --install-dependencies --jobs 1").exit_code == 0
    (forged_path,) = workspace.read_results("forged")
    workspace.forge_result(forged_path, 99, cpu="another")
    workspace.run_command("board")
    assert re.search(r"forged.*self-reported|self-reported.*forged", Path("site/leaderboard.md").read_text())
    assert workspace.read_results()[forged_path].metrics["accuracy"] == 1
    shutil.rmtree(package_directory)
    package_directory.mkdir()

    run_documented_command("eegboard rerun --install-dependencies")
    results = {result.method.name: result for result in workspace.read_results().values()}
    assert set(results) == {"chance", "tangent-lr", "honest", "forged", "dependent"}
    assert all(result.provenance.verified for result in results.values())
    assert results["forged"].metrics["accuracy"] == results["honest"].metrics["accuracy"] < 1
    assert results["dependent"].provenance.dependencies == {"lab-features": "1.2"}

    shutil.rmtree("recordings/sub-ingrid")
    run_documented_command("eegboard rerun --install-dependencies")
    assert [result.task.subjects for result in workspace.read_results().values()] == [["harlan", "jovita"]] * 5
    workspace.commit()
    assert not re.search("^(leaderboard/results|recordings)/", workspace.run_git("ls-files"), re.MULTILINE)
    with closing(sqlite3.connect("eegboard-out/mlflow.db")) as connection:
        logged_text = str(connection.execute("SELECT value FROM tags UNION SELECT value FROM params").fetchall())
    assert "forged" in logged_text
    assert not list(Path("eegboard-out").glob("mlruns/**/*.json"))
    published_text = workspace.read_site() + logged_text
    assert "self-reported" not in Path("site/leaderboard.md").read_text()
    for private_text in (*subjects, "left_hand", "right_hand", "run-04", tmp_path.name):
        assert private_text not in published_text
