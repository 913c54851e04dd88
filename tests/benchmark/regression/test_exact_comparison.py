"""`eegboard regress --base-ref`."""

import re
import shutil
from pathlib import Path

import pytest

import eegboard
from eegboard import InputError
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.regression import run_regression_suite
from eegboard.benchmark.regression.exact_comparison import compare_results
from eegboard.benchmark.results import store
from eegboard.benchmark.synthetic_data import build_synthetic_dataset

ROOT = Path(__file__).parents[3]
TRAINER_FAULTS = ROOT / "tests" / "performance" / "trainer_faults.py"


def run_gate():
    return run_regression_suite(base_ref="HEAD", jobs=2)


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_gate_passes_comment_rename_and_moved_modules_and_modifies_no_file(project):
    project.run_git("mv", "features.py", "spectral.py")
    project.run_git("mv", "nearest.py", "decoder.py")
    project.replace("decoder.py", "from features", "# A comment.\nfrom spectral")
    project.replace("decoder.py", "NearestMean", "Centroids")
    project.replace("baseline/suite.toml", "nearest.py", "decoder.py")
    files = read_files()
    assert [(verdict.name, verdict.status) for verdict in run_gate()] == [("sim-motor / loso / nearest", "identical")]
    assert read_files() == files


def test_gate_fails_method_that_drops_one_training_trial_in_twenty_until_version_is_raised(project):
    project.replace(
        "nearest.py", "(train.X, train.y)", "(*(a[np.arange(len(a)) % 20 > 0] for a in (train.X, train.y)))"
    )
    (verdict,) = run_gate()
    assert (verdict.status, verdict.passed) == ("changed", False)
    assert "384 of 384 trials differ" in verdict.detail
    project.replace("nearest.py", "band=(8, 30)", "band=(8, 30), version=2")
    (verdict,) = run_gate()
    assert (verdict.status, verdict.passed) == ("version raised", True)
    assert "method 1 to 2" in verdict.detail
    assert verdict.scores["auc"].current != verdict.scores["auc"].reference


def test_base_side_reads_ignored_data_and_imports_no_code_of_working_tree(project, monkeypatch):
    project.run_git("rm", "--quiet", "features.py")
    source = "import numpy as np\ndef compute_features(X):\n    return X.var(-1) ** np.loadtxt('data/exponent.txt')\n"
    project.write("src/features.py", source)
    project.write(".gitignore", "data/\n")
    project.write("data/exponent.txt", "0.5")
    project.commit()
    monkeypatch.setenv("PYTHONPATH", str(Path("src").absolute()), prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(Path(eegboard.__file__).parents[1]), prepend=":")
    project.replace("src/features.py", "X.var(-1)", "X.std(-1)")
    assert [verdict.status for verdict in run_gate()] == ["changed"]


def test_added_removed_and_broken_rows_are_reported(project):
    project.replace("baseline/suite.toml", '"nearest.py"', '["nearest.py", "chance"]')
    project.commit()
    project.write("added.py", Path("nearest.py").read_text().replace("def nearest", "def added"))
    project.write("nearest.py", "import missing_module\n")
    suite = Path("baseline/suite.toml").read_text().replace('["nearest.py", "chance"]', '"nearest.py"')
    project.write("baseline/suite.toml", suite + suite.replace("1-2", "3-4").replace("nearest", "added"))
    verdicts = run_gate()
    assert [verdict.status for verdict in verdicts] == ["failed", "added", "removed"]
    assert "missing_module" in verdicts[0].detail
    assert "chance" in verdicts[2].name


def test_row_that_base_revision_cannot_run_fails(project):
    project.run_git("rm", "--cached", "--quiet", "features.py")
    project.write(".gitignore", "features.py\n")
    project.commit()
    (verdict,) = run_gate()
    assert (verdict.status, verdict.passed) == ("base failed", False)
    assert "features" in verdict.detail


def test_each_side_of_clone_imports_its_eegboard(project):
    ignored_names = shutil.ignore_patterns("__pycache__", "*.json", "*.npz")
    shutil.copytree(Path(eegboard.__file__).parent, "src/eegboard", ignore=ignored_names)
    project.replace("baseline/suite.toml", '"nearest.py"', '["chance", "added"]')
    project.commit()
    added_source = Path("nearest.py").read_text().replace("def nearest", "def added")
    added_source = added_source.replace("from features import compute_features", Path("features.py").read_text())
    project.write("src/eegboard/methods/zoo/added.py", added_source)
    with Path("src/eegboard/datasets/simulated/motor.py").open("a") as file:
        file.write("\nfrom dataclasses import replace\n")
        file.write("DATASETS = (replace(DATASETS[0], read=build_sim_motor(seed=1).read),)\n")
    assert [verdict.status for verdict in run_gate()] == ["changed", "added"]


def test_documented_suite_passes_and_each_limit_can_fail(project):
    page = (ROOT / "docs" / "gate.md").read_text(encoding="utf-8")
    suite = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1].replace("log_power", "nearest")
    limits = "min_accuracy = 0.99\nmax_latency_ms = 40\nmax_model_megabytes = 1\n"
    slow_source = Path("nearest.py").read_text().replace("def nearest", "def slow")
    slow_source = slow_source.replace("        return -", "        __import__('time').sleep(0.05)\n        return -")
    project.write("slow.py", slow_source.replace("np.unique(y)", "np.unique(y); self.ballast = np.ones(250_000)"))
    slow_run = Path("baseline/suite.toml").read_text().replace("nearest", "slow")
    project.write("baseline/suite.toml", suite + slow_run + limits)
    project.commit()
    verdicts = run_gate()
    assert [verdict.status for verdict in verdicts] == ["identical", "identical", "over limit"]
    assert all(name in verdicts[2].detail for name in ("min_accuracy", "max_latency_ms", "max_model_megabytes"))


def test_unknown_revision_is_refused(project):
    with pytest.raises(InputError, match="'absent' names no commit"):
        run_regression_suite(base_ref="absent")


def test_each_trainer_fault_changes_scores(tmp_path):
    fault_names = ["none", "validation_leak", "no_schedule", "low_lr", "lost_trials", "no_scaling", "no_zero_grad"]
    experiments = []
    for fault_name in ["", *fault_names]:
        settings = {"fault": fault_name}
        experiments += build_experiments([build_synthetic_dataset()], [], [str(TRAINER_FAULTS)], settings=settings)
    base_result, *results = (output.result for output in run_experiments(experiments, tmp_path, 1))
    assert [result.error for result in results] == [""] * len(fault_names)
    assert [compare_results("", result, base_result).status for result in results] == ["identical"] + ["changed"] * 6


def test_comparison_uses_trials_labels_and_scores_but_not_hashes():
    base_result = store.read_result(ROOT / "tests" / "data" / "result-format-1.json")

    def compare_modified(**updates):
        fields = dict(store.read_result(ROOT / "tests" / "data" / "result-format-1.json"))
        return compare_results("", type(base_result).model_construct(**fields | updates), base_result)

    task, first_fold = base_result.task, base_result.folds[0]
    raised_versions = base_result.versions | {"protocol": 2}
    assert compare_modified(task=task.model_copy(update={"version": "0"}), identity="0").status == "identical"
    assert compare_modified(versions=raised_versions).status == "identical"
    relabelled_task = task.model_copy(update={"y": (task.y + 1) % len(task.classes)})
    assert "labels" in compare_modified(task=relabelled_task).detail
    assert compare_modified(task=relabelled_task, versions=raised_versions).status == "version raised"
    assert compare_modified(task=relabelled_task, versions=base_result.versions | {"new": 2}).status == "changed"
    reordered_fold = first_fold.model_copy(update={"test": first_fold.test[::-1]})
    assert "test trials differ" in compare_modified(folds=[reordered_fold, *base_result.folds[1:]]).detail
