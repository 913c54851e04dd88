"""The overhead of the harness, called from Python: reading trials, running a fold, logging a result."""

from functools import partial

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from eegboard import Dataset, Trials
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.results import tracking
from tests.helpers.result_factory import write_fake_result

FOLD_COUNT = 16


def generate_noise_trials(trial_count, subject):
    X = 10 * np.random.default_rng(int(subject)).standard_normal((trial_count, 64, 640), dtype=np.float32)
    yield Trials.create_from_arrays(
        X, 160, [f"E{index}" for index in range(64)], subject=subject, label=np.resize(["a", "b"], trial_count)
    )


def fit_majority_class(train):
    """A method without a transform, for which each fold copies the trials."""
    return DummyClassifier().fit(train.X, train.y)


@pytest.mark.parametrize("trial_count", [45, 450])
def test_fold_overhead(benchmark, tmp_path, trial_count):
    """LOSO at PhysioNet's shape on one worker: all time outside the method, including worker startup."""
    dataset = Dataset(
        "noise",
        range(FOLD_COUNT),
        lambda subject: (),
        partial(generate_noise_trials, trial_count),
        band=None,
        simulated=True,
    )
    experiments = build_experiments([dataset], ["loso"], [fit_majority_class])
    (output,) = benchmark.pedantic(run_experiments, [experiments, tmp_path, 1])
    benchmark.extra_info["seconds_per_fold"] = (
        benchmark.stats["mean"] - output.result.compute_cost().wall_seconds
    ) / FOLD_COUNT
    print(f"\n{benchmark.name}: {benchmark.extra_info}")
    assert output.folds_computed == FOLD_COUNT


@pytest.mark.parametrize("cache", ["cold", "warm"])
@pytest.mark.parametrize("subject_count", [1, 10])
def test_physionet_read_time(benchmark, real_data, tmp_path, monkeypatch, subject_count, cache):
    real_data("MNE-eegbci-data")
    plan_task = partial(build_experiments, ["eegmmi-lr"], ["pooled"], ["chance"], f"1-{subject_count}")
    plan_task()  # this call also imports the libraries
    if cache == "cold":
        monkeypatch.setenv("EEGBOARD_CACHE", str(tmp_path))
    assert len(benchmark.pedantic(plan_task)[0].prepared.cached.trials) == 45 * subject_count


@pytest.mark.parametrize("result_count", [4, 40])
def test_mlflow_logging_time(benchmark, tmp_path, result_count):
    result_paths = [
        write_fake_result(tmp_path / "results", f"method-{index}", [0.7] * FOLD_COUNT, identity=str(index))
        for index in range(result_count)
    ]
    tracking.prepare_client(tmp_path)
    benchmark.pedantic(tracking.log_results, [result_paths, tmp_path])
    assert len(list(tmp_path.glob("mlruns/**/*.json"))) == result_count
