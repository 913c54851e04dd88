"""The stored baseline: its format, its tolerances and its verdicts."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from eegboard.benchmark.regression import run_regression_suite
from eegboard.benchmark.regression.stored_baseline import Baseline, BaselineRecord, find_chance_level_rows
from eegboard.benchmark.results import store

ROOT = Path(__file__).parents[3]
RARE_TARGET_DATASET = """
import numpy as np
from eegboard import Dataset, Trials

def read_trials(subject):
    is_target = (np.arange(100) % 10 == 0) & (subject != "4")
    X = np.random.default_rng(int(subject)).normal(0, 10, (100, 2, 128))
    X[is_target, 0] *= 1.5
    yield Trials.create_from_arrays(X, 128, ["Cz", "Pz"], subject=subject, label=np.where(is_target, "target", "other"))

rare = Dataset("rare", ["1", "2", "3", "4"], lambda subject: (), read_trials, window=(0, 1), band=None)
"""


def update_baseline():
    return run_regression_suite(update=True, seeds=range(3), jobs=1)


def run_gate():
    return run_regression_suite(jobs=1)


def test_runs_that_differ_only_in_subjects_are_separate_rows(project):
    suite = Path("baseline/suite.toml").read_text()
    project.write("baseline/suite.toml", suite + suite.replace("1-2", "3-5"))
    update_baseline()
    records = store.read_record(Baseline, Path("baseline/scores.json")).rows
    assert {name: list(record.subject_accuracies) for name, record in records.items()} == {
        "sim-motor / loso / nearest (subjects=1-2)": ["1", "2"],
        "sim-motor / loso / nearest (subjects=3-5)": ["3", "4", "5"],
    }
    project.write("baseline/suite.toml", suite.replace("1-2", "3-4") + suite)
    assert [verdict.status for verdict in run_gate()] == ["new", "ok", "missing"]


def test_listed_method_or_protocol_that_does_not_apply_fails_and_records_nothing(project):
    run = '[[run]]\ndataset = "sim-things"\nsubjects = "1"\nmethod = ["chance", "nearest.py"]\n'
    project.write("baseline/suite.toml", run + run.replace('"chance", ', "") + 'protocol = "loso"\n')
    verdicts = update_baseline()
    assert [verdict.status for verdict in verdicts] == ["failed", "failed"]
    assert verdicts[0].name == "sim-things / zero-shot-50 / nearest"
    assert "loso" in verdicts[1].name
    assert not Path("baseline/scores.json").exists()


def test_auc_is_compared_on_folds_that_define_it(project):
    project.write("rare.py", RARE_TARGET_DATASET)
    project.write("baseline/suite.toml", '[[run]]\ndataset = "rare.py"\nprotocol = "loso"\nmethod = "nearest.py"\n')
    (verdict,) = update_baseline()
    assert "auc is defined in 3 of 4 folds" in verdict.detail
    project.replace("features.py", "np.log(", "0 * np.log(")
    (verdict,) = run_gate()
    assert verdict.status == "drop"
    assert verdict.scores["auc"].current == 0.5
    assert verdict.scores["auc"].reference > 0.9


def test_gate_reports_drop_jump_and_changed_task(project):
    update_baseline()
    project.replace("nearest.py", "train.y)", "np.roll(train.y, 1))")
    assert [verdict.status for verdict in run_gate()] == ["drop"]
    (verdict,) = update_baseline()
    assert verdict.scores["auc"].current < verdict.scores["auc"].reference - 0.05
    project.replace("nearest.py", "np.roll(train.y, 1))", "train.y)")
    assert [verdict.status for verdict in run_gate()] == ["jump"]
    project.replace("baseline/suite.toml", "1-2", "1-3")
    assert [verdict.status for verdict in run_gate()] == ["task changed"]


def test_baseline_of_format_1_is_compared_without_its_task_hash(project):
    update_baseline()
    content = json.loads(Path("baseline/scores.json").read_text()) | {"format": 1}
    for name, record in content["rows"].items():
        content["rows"][name] = {"version": "0" * 24, "trials": record["trials"], "scores": record["scores"]}
    project.write("baseline/scores.json", json.dumps(content))
    assert [verdict.status for verdict in run_gate()] == ["ok"]


def test_tolerance_of_one_fold_is_prediction_interval():
    scores = [0.70, 0.72, 0.69, 0.74, 0.71]
    record = BaselineRecord(version="", trials=1000, scores={"accuracy": [[score] for score in scores]})
    expected_tolerance = 0.01 + stats.t.ppf(0.975, 4) * np.std(scores, ddof=1) * np.sqrt(1.2)
    assert record.compute_tolerance("accuracy", 0.05) == pytest.approx(expected_tolerance)


@pytest.mark.parametrize(("trial_count", "expected_tolerance"), [(50, 0.04), (1000, 0.01)])
def test_deterministic_method_has_minimum_tolerance(trial_count, expected_tolerance):
    record = BaselineRecord(version="", trials=trial_count, scores={"accuracy": [[0.7, 0.8]] * 5})
    assert record.compute_tolerance("accuracy", 0.05) == expected_tolerance


@pytest.mark.parametrize("seed_count", [3, 5])
def test_false_alarm_rate_is_below_five_percent_under_heavy_tailed_noise(seed_count):
    rng, metrics, alarms = np.random.default_rng(0), ("accuracy", "auc"), []
    for _ in range(40):
        scores = 0.8 + 0.02 * rng.standard_t(5, (20, 2, seed_count + 100, 2))  # (row, metric, seed, fold)
        recorded_scores, unseen_scores = scores[:, :, :seed_count], scores[:, :, seed_count:]
        records = {
            str(index): BaselineRecord(version="", trials=200, scores=dict(zip(metrics, values, strict=True)))
            for index, values in enumerate(recorded_scores.tolist())
        }
        alpha = Baseline(environment={}, seeds=[], rows=records).alpha
        tolerances = np.array(
            [[row.compute_tolerance(metric, alpha) for metric in metrics] for row in records.values()]
        )
        differences = unseen_scores.mean(axis=3) - recorded_scores.mean(axis=(2, 3))[..., None]
        alarms += list((abs(differences) > tolerances[..., None]).any(axis=(0, 1)))
    assert np.mean(alarms) < 0.05


def test_committed_baseline_has_no_row_at_chance_level():
    baseline = store.read_record(Baseline, ROOT / "baseline" / "scores.json")
    assert len(baseline.rows) > 15
    assert find_chance_level_rows(baseline) == []


@pytest.mark.parametrize("file_name", ["baseline-format-1.json", "baseline-format-1-builtin.json"])
def test_baseline_of_format_1_opens_with_every_value(file_name):
    path = ROOT / "tests" / "data" / file_name  # never to be rewritten
    baseline = store.read_record(Baseline, path)
    assert baseline.format == 2
    assert baseline.model_dump(exclude_unset=True) == json.loads(path.read_text()) | {"format": 2}
