import threading
from pathlib import Path

import numpy as np
import pytest

from eegboard import InputError, method
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.results import store
from tests.helpers.runner import make_dataset, plan_experiment, run_in_process, run_methods, write_method_file

NETWORK_SOURCE = """
from torch import nn
from eegboard import fit_network

def fit(train, epochs=1, patience=0):
    build = lambda: nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(192, 2))
    return fit_network(build, train, epochs=epochs, patience=patience, augment=True)
"""


@pytest.mark.parametrize(("name", "settings"), [("tangent-lr", {}), ("network.py", {"epochs": 4, "patience": 1})])
def test_permuted_test_labels_change_no_score(name, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("network.py").write_text(NETWORK_SOURCE)

    def score_first_fold(permuted_subject):
        def permute_labels(subject, y):
            return np.random.default_rng(0).permutation(y) if subject == permuted_subject else y

        return run_fold(
            plan_experiment(name, make_dataset(relabel=permute_labels), settings=settings).build_job(0)
        ).scores

    scores = score_first_fold(None)
    np.testing.assert_array_equal(score_first_fold("1"), scores)
    assert not np.array_equal(score_first_fold("3"), scores)  # subject 3 is trained on


@pytest.mark.parametrize("protocol", ["loso", "pooled"])
def test_memorizing_method_is_at_chance_on_shuffled_labels(protocol):
    """The dataset's labels are shuffled, so one leaked test trial would be its own nearest neighbour."""

    def fit_nearest_neighbor(train):
        from sklearn.neighbors import KNeighborsClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer

        return make_pipeline(FunctionTransformer(lambda X: X.std(-1)), KNeighborsClassifier(1)).fit(train.X, train.y)

    def compute_accuracy(relabel):
        dataset = make_dataset(trials=250, gain=2, relabel=relabel)
        return run_in_process(plan_experiment(fit_nearest_neighbor, dataset, protocol)).metrics["accuracy"]

    assert compute_accuracy(lambda subject, y: y) > 0.98
    accuracy = compute_accuracy(lambda subject, y: np.random.default_rng(int(subject)).permutation(y))
    assert accuracy == pytest.approx(0.5, abs=0.05)  # three standard errors of 1,000 trials


def test_repeat_computes_no_fold_and_rewrites_nothing(tmp_path):
    experiment, callback_calls = plan_experiment(write_method_file(tmp_path)), []
    (first,) = run_experiments([experiment], tmp_path, 1, background_callback=lambda: callback_calls.append("first"))
    modification_time = first.path.stat().st_mtime_ns
    (second,) = run_experiments([experiment], tmp_path, 1, background_callback=lambda: callback_calls.append("second"))
    assert (first.folds_computed, second.folds_computed, callback_calls) == (4, 0, ["first"])
    assert second.result.metrics == first.result.metrics and first.result.metrics["accuracy"] > 0.8
    assert second.path.stat().st_mtime_ns == modification_time


def test_scores_depend_on_neither_jobs_nor_earlier_folds(tmp_path):
    path = write_method_file(tmp_path)
    patching_path = write_method_file(tmp_path, "np.log = np.sqrt", "patching")
    (parallel,) = run_methods(tmp_path / "parallel", path, jobs=3)
    _, serial = run_methods(tmp_path / "serial", patching_path, path)
    np.testing.assert_array_equal(serial.result.scores, parallel.result.scores)
    (tmp_path / "parallel" / "folds" / f"{parallel.result.folds[3].identity}.json").unlink()
    (resumed,) = run_methods(tmp_path / "parallel", path)
    assert resumed.folds_computed == 1
    np.testing.assert_array_equal(resumed.result.scores, parallel.result.scores)


def test_exception_fails_one_method_and_keeps_its_finished_folds(tmp_path, monkeypatch, caplog):
    path = write_method_file(tmp_path, "assert fold != os.environ.get('FAILING_FOLD'), 'diverged'", "faulty")
    monkeypatch.setenv("FAILING_FOLD", "3")
    failed, control = run_methods(tmp_path, path, "chance")
    stored = store.read_result(failed.path)
    assert (stored.status, stored.error, len(stored.folds)) == (
        "failed",
        "AssertionError: diverged (faulty.py, line 21)",
        2,
    )
    assert stored.metrics["accuracy"] is None
    assert (control.result.status, control.folds_computed) == ("ok", 4)
    assert "faulty failed in fold 3:\nTraceback" in caplog.text
    monkeypatch.delenv("FAILING_FOLD")
    (fixed,) = run_methods(tmp_path, path)
    assert (fixed.result.status, fixed.folds_computed, fixed.path) == ("ok", 2, failed.path)


def test_result_is_written_before_next_method_starts(tmp_path, caplog):
    statement = f"import glob; assert glob.glob({str(tmp_path / 'results/*/*/chance-*.json')!r})"
    _, second = run_methods(tmp_path, "chance", write_method_file(tmp_path, statement))
    assert second.result.status == "ok"
    assert caplog.messages[0].startswith("Folds to compute: 8") and caplog.messages[-1].startswith("Folds: 8/8")


def test_latency_is_time_of_call_with_one_trial(tmp_path):
    statement = "score = model.decision_function; model.decision_function = lambda X: time.sleep(0.02) or score(X)"
    cost = run_methods(tmp_path, write_method_file(tmp_path, statement))[0].result.compute_cost()
    assert cost.latency_ms >= 20 and cost.model_megabytes > 0


def test_unpicklable_object_is_refused(tmp_path):
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"locked cannot be sent.*lock"):
        run_methods(tmp_path, method(lambda train: lock, name="locked"))


def test_two_methods_of_one_name_are_refused(tmp_path):
    with pytest.raises(InputError, match="Two different methods are called same"):
        run_methods(tmp_path, *(method(lambda train, value=value: value, name="same") for value in (1, 2)))


def test_each_file_imports_helper_of_its_directory(tmp_path):
    paths = write_method_file(tmp_path / "first"), write_method_file(tmp_path / "second", name="other")
    (tmp_path / "second" / "helper.py").write_text("FITS = []\ndef features(X):\n    return X[:, 1:, 0] * 1\n")
    first, second = run_methods(tmp_path, *paths)
    assert first.result.metrics["accuracy"] > 0.8 > 0.65 > second.result.metrics["accuracy"]


def test_run_ignores_local_module_modified_after_start(tmp_path):
    experiment = plan_experiment(write_method_file(tmp_path))
    (tmp_path / "helper.py").write_text("raise RuntimeError")
    assert run_experiments([experiment], tmp_path, 1)[0].result.metrics["accuracy"] > 0.8
