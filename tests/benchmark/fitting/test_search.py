from types import SimpleNamespace

import numpy as np
import pytest

from eegboard import InputError, method
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.fitting.search import SearchRange, search_settings
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.planning.variants import add_search_ranges
from tests.helpers.runner import make_dataset, plan_experiment

FITTED_SUBJECTS = []


def fit_threshold(train, threshold=0.0, channel=0):
    """Predicts class b if the channel's standard deviation is above `threshold`."""
    FITTED_SUBJECTS.append(set(train.subject))
    return SimpleNamespace(classes_=["a", "b"], decision_function=lambda X: X[:, channel].std(axis=-1) - threshold)


def plan_search(dataset=None, protocol=None):
    settings = add_search_ranges({}, {"threshold": (5.0, 50.0, "log"), "channel": "0..1"}, 16)
    return plan_experiment(fit_threshold, dataset or make_dataset(gain=3), protocol, settings=settings)


@pytest.mark.parametrize("protocol", ["loso", "within-session"])
def test_search_finds_separating_settings(protocol):
    experiment = plan_search(protocol=protocol)
    fold = run_fold(experiment.build_job(0))
    assert fold.best_params["channel"] == 0 and isinstance(fold.best_params["channel"], int)
    assert 10 < fold.best_params["threshold"] < 30
    assert experiment.info.labels == ["threshold=5.0..50.0:log:n16", "channel=0..1:n16"]


def test_changed_test_labels_change_no_choice():
    def search_first_fold(inverted_subjects):
        dataset = make_dataset(gain=3, relabel=lambda subject, y: y[::-1] if subject in inverted_subjects else y)
        return run_fold(plan_search(dataset).build_job(0)).best_params

    assert search_first_fold("") == search_first_fold("1") != search_first_fold("234")


def test_inner_splits_hold_out_whole_subjects_and_resume(tmp_path):
    job = plan_search().build_job(0, tmp_path)
    FITTED_SUBJECTS.clear()
    first = run_fold(job)
    assert FITTED_SUBJECTS[:3] == [{"3", "4"}, {"2", "4"}, {"2", "3"}] and FITTED_SUBJECTS[-1] == {"2", "3", "4"}
    FITTED_SUBJECTS.clear()
    second = run_fold(job)
    assert [{"2", "3", "4"}] == FITTED_SUBJECTS and second.best_params == first.best_params
    np.testing.assert_array_equal(second.scores, first.scores)


def test_search_does_not_reward_guessing_class_of_most_subjects(training_set):
    @method
    def fit_scaled_signal(train, gain=0):
        """With gain=0, it predicts class a, which two thirds of the subjects have. With gain=1, it is 60 % correct."""
        return SimpleNamespace(classes_=["a", "b"], decision_function=lambda X: gain * X[:, 0, 0] - 0.5)

    subjects, y = np.repeat(list("123456789"), 10), np.repeat(list("aaaaaabbb"), 10)
    X = ((y == "b") == (np.arange(90) % 10 < 6)).reshape(90, 1, 1)
    train = training_set(X, y, subject=subjects, validation=subjects == "1", metric="balanced_accuracy")
    assert search_settings(fit_scaled_signal, train, {"gain": SearchRange(0, 1)}, "key") == {"gain": 1}


def test_stored_range_is_parsed_back():
    search_range = SearchRange(1e-5, 0.1, True, 7)
    assert SearchRange.parse_text(repr(search_range)) == search_range


def test_grid_gives_each_method_its_combinations():
    grid = {"threshold": ["1", "2"], "fit-threshold.channel": [0, 1]}
    experiments = build_experiments([make_dataset()], [], [fit_threshold, "chance"], grid=grid)
    assert [tuple(item.settings.values()) for item in experiments] == [(1.0, 0), (1.0, 1), (2.0, 0), (2.0, 1), ()]


@pytest.mark.parametrize(
    ("settings", "tune", "message"),
    [
        ({}, {"epochs": "9..3"}, "LOW < HIGH"),
        ({}, {"lr": "0..1:log"}, "LOW > 0"),
        ({}, {"lr": "0.1,0.2"}, "KEY=LOW..HIGH"),
        ({}, {"epochs": "0..3"}, "epochs=0 is refused"),
        ({}, {"epoch": "1..3"}, "Did you mean 'epochs'"),
        ({"lr": 0.1}, {"lr": "0.1..0.2"}, "given twice"),
    ],
)
def test_invalid_range_is_refused(settings, tune, message):
    with pytest.raises(InputError, match=message):
        plan_experiment("eegnet", settings=add_search_ranges(settings, tune, None))
