from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
import torch
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

from eegboard import InputError, NotApplicable
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.planning.request import build_experiments
from eegboard.datasets.simulated.motor import build_sim_motor
from eegboard.methods.training.stage_cache import StageCache
from eegboard.methods.zoo.view_model import base_learners, classifiers, view_model
from eegboard.methods.zoo.view_model.ensemble import combine_votes, draw_fallback_views
from eegboard.methods.zoo.view_model.matrix import (
    VIEWS,
    ViewPreprocessor,
    apply_laplacian_of_gaussian,
    remove_line_noise,
)

QUICK_SETTINGS = {"epochs": 8, "batch_size": 16, "budget": 2, "windows": 8}


def simulate_trials(trial_count, seed, shape=(3, 64)):
    """Simulate noise with a 20 Hz sinusoid on the channel whose index is the trial's class."""
    y = np.arange(trial_count) % shape[0]
    X = np.random.default_rng(seed).normal(size=(trial_count, *shape)).astype(np.float32)
    X[np.arange(trial_count), y] += 4 * np.sin(2 * np.pi * 20 * np.arange(shape[1]) / 128)
    return X, y.astype(str)


@pytest.fixture(scope="module")
def train(training_set, tmp_path_factory):
    return training_set(*simulate_trials(90, 0), stages=StageCache(tmp_path_factory.mktemp("stages")))


@pytest.mark.parametrize(
    ("channel_count", "sfreq", "seconds", "window_length"),
    [(24, 500, 0.5, 16), (64, 160, 0.5, 5), (4, 256, 0.5, 8), (64, 160, 4, 40)],
)
def test_view_matrix_has_expected_shape_and_contains_every_sample(channel_count, sfreq, seconds, window_length):
    X = np.arange(channel_count * sfreq * seconds, dtype=np.float32).reshape(1, channel_count, -1)
    matrix = ViewPreprocessor(sfreq).build_view_matrix(X)
    assert matrix.shape == (1, channel_count, window_length, 32)
    assert np.array_equal(np.unique(matrix), X.ravel())


def test_views_match_worked_example():
    # Six samples in four half-overlapping windows: 6 / (0.5 × 4) = 3 wide, starting at 0, 1, 2 and 3.
    X = np.array([[[0, 1, 2, 3, 4, 5], [10, 11, 12, 13, 14, 15]]], dtype=np.float32)
    preprocessor = ViewPreprocessor(12, window_count=4)
    over_windows = [
        [[0, 1, 2], [10, 11, 12]], [[1, 2, 3], [11, 12, 13]], [[2, 3, 4], [12, 13, 14]], [[3, 4, 5], [13, 14, 15]],
    ]  # fmt: skip
    over_time = [[[0, 1, 2, 3], [10, 11, 12, 13]], [[1, 2, 3, 4], [11, 12, 13, 14]], [[2, 3, 4, 5], [12, 13, 14, 15]]]
    over_channels = [
        [[0, 1, 2], [1, 2, 3], [2, 3, 4], [3, 4, 5]], [[10, 11, 12], [11, 12, 13], [12, 13, 14], [13, 14, 15]],
    ]  # fmt: skip
    for view, expected in zip(VIEWS, (over_windows, over_time, over_channels), strict=True):
        encoder = base_learners.ViewEncoder(preprocessor.compute_sample_indices(6), view, n_chans=2)
        assert encoder.build_frames(torch.from_numpy(X))[0].tolist() == expected
        assert (
            base_learners.FlatteningExtractor(preprocessor, view).extract_features(X)[0].tolist()
            == np.ravel(expected).tolist()
        )


@pytest.mark.parametrize("mains", [50, 60])
def test_notch_removes_only_mains_frequency(mains):
    time = np.arange(250, dtype=np.float32)[None, None] / 500
    alpha = np.sin(2 * np.pi * 10 * time)
    assert remove_line_noise(alpha + 30 * np.sin(2 * np.pi * mains * time + 1), 500, mains) == pytest.approx(
        alpha, abs=1e-3
    )


def test_laplacian_of_gaussian_is_smoothed_second_derivative():
    time = np.arange(100, dtype=np.float32)[None, None]
    assert apply_laplacian_of_gaussian(3 * time + 7, 2) == pytest.approx(0, abs=1e-4)  # including the edges
    assert apply_laplacian_of_gaussian(time**2, 2)[..., 10:-10] == pytest.approx(2, abs=1e-3)
    sinusoid = np.sin(0.5 * time)
    gain = -4 * np.sin(0.5 / 2) ** 2 * np.exp(-((0.5 * 2) ** 2) / 2)
    assert apply_laplacian_of_gaussian(sinusoid, 2)[..., 10:-10] == pytest.approx(
        gain * sinusoid[..., 10:-10], abs=1e-4
    )


def test_notch_above_nyquist_is_skipped_and_labelled():
    X = np.sin(2 * np.pi * 40 * np.arange(50, dtype=np.float32) / 100)[None, None]  # the alias of 60 Hz
    assert np.array_equal(remove_line_noise(X, 100, 60), X)
    (experiment,) = build_experiments(
        [build_sim_motor(2, 2, 8)], ["identify"], ["view-model"], settings={"mains": "100"}
    )
    assert "no notch: 100 Hz mains is not below the Nyquist limit, 64 Hz" in experiment.info.labels


A, WEAK_A, B, C = [0.8, 0.1, 0.1], [0.4, 0.3, 0.3], [0.0, 1.0, 0.0], [0.2, 0.2, 0.6]


@pytest.mark.parametrize(
    ("views", "fallback_view", "expected"),
    [
        ([A, WEAK_A, [0.9, 0.05, 0.05]], 0, [0.7, 0.15, 0.15]),
        ([A, WEAK_A, B], 2, [0.6, 0.2, 0.2]),
        ([A, B, WEAK_A], 1, [0.6, 0.2, 0.2]),
        ([B, WEAK_A, WEAK_A], 0, WEAK_A),  # the mean of all three would choose B
        ([A, B, C], 0, A),
        ([A, B, C], 1, B),
        ([A, B, C], 2, C),
    ],
)
def test_vote_averages_majority_or_uses_fallback_view(views, fallback_view, expected):
    assert combine_votes(np.array([views]), np.array([fallback_view]))[0] == pytest.approx(expected)


def test_fallback_view_is_uniform_and_independent_of_batch():
    X, _ = simulate_trials(600, 0)
    fallback_view = draw_fallback_views(X, 0, 3)
    assert np.bincount(fallback_view) == pytest.approx([200] * 3, abs=35)
    assert np.array_equal(draw_fallback_views(X[::-7], 0, 3), fallback_view[::-7])
    assert (draw_fallback_views(X, 1, 3) == fallback_view).mean() == pytest.approx(1 / 3, abs=0.07)


@pytest.mark.parametrize("depth", [1, 3, 30])
def test_truncated_forest_matches_node_values_at_depth(depth):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 5)).astype(np.float32)
    forest = RandomForestClassifier(4, random_state=0).fit(X, rng.integers(3, size=80))
    expected = [
        [tree.tree_.value[path[: depth + 1][-1], 0] for path in tree.decision_path(X).tolil().rows]
        for tree in forest.estimators_
    ]
    assert classifiers.TruncatedForest(forest, depth).predict_proba(X) == pytest.approx(
        np.mean(expected, axis=0), abs=1e-6
    )


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_precomputed_kernels_match_scikit_learn(train, kernel):
    X = train.X[:, :, 5] / 3
    trial = optuna.trial.FixedTrial({"kernel": kernel, "C": 1.0, "degree": 3})
    classifier = classifiers.prepare_svm(replace(train, X=X))(trial)
    svc = SVC(kernel="rbf" if kernel == "rbf" else "poly", degree=3 if kernel == "poly" else 1, gamma="auto", coef0=1)
    svc.fit(X[~train.validation], train.y[~train.validation])
    assert classifier.predict_proba(X) == pytest.approx(softmax(svc.decision_function(X), 1), abs=2e-3)


def test_search_evaluates_budget_and_returns_best_validation_candidate(train):
    indexed_train = replace(train, X=np.arange(90))
    probabilities = []

    def fit_candidate(trial):
        probability = trial.suggest_float("probability", 0, 1)
        probabilities.append(probability)

        def predict_proba(indices):
            assert train.validation[indices].all()
            return np.eye(3)[indices % 3] * probability + np.eye(3)[(indices + 1) % 3] * (1 - probability)

        return SimpleNamespace(predict_proba=predict_proba)

    classifier = classifiers.search_hyperparameters(fit_candidate, indexed_train, 7)
    assert len(probabilities) == 7
    assert classifier.predict_proba(np.array([9]))[0, 0] == max(probabilities)


@pytest.mark.parametrize(("base", "classifier"), list(product(["none", "cnn", "autoencoder"], classifiers.CLASSIFIERS)))
def test_each_combination_learns_and_is_batch_invariant(train, base, classifier):
    model = view_model(train, base=base, classifier=classifier, **QUICK_SETTINGS)
    X, y = simulate_trials(30, 1)
    scores = model.predict_proba(X)
    assert (model.classes_[scores.argmax(axis=1)] == y).mean() > 0.9
    assert model.predict_proba(X[7:8]) == pytest.approx(scores[7:8], abs=1e-4)


@pytest.mark.parametrize("base", ["cnn", "autoencoder"])
def test_base_learner_is_cached_across_classifiers_without_changing_scores(train, base, tmp_path):
    settings = QUICK_SETTINGS | {"base": base, "epochs": 2, "budget": 1}
    cached_train = replace(train, stages=StageCache(tmp_path))
    view_model(cached_train, classifier="knn", **settings)
    assert not cached_train.stages.reused
    cached_model = view_model(cached_train, classifier="mlp", **settings)
    assert len(cached_train.stages.reused) == 3
    uncached_model = view_model(replace(train, stages=StageCache()), classifier="mlp", **settings)
    assert np.array_equal(cached_model.predict_proba(train.X), uncached_model.predict_proba(train.X))
    assert cached_model.curves_ == uncached_model.curves_
    view_model(cached_train, classifier="knn", **settings, sigma_ms=5)
    assert len(cached_train.stages.reused) == 3


@pytest.mark.parametrize("base", ["none", "cnn", "autoencoder"])
@pytest.mark.parametrize("shape", [(1, 3), (5, 31)])
def test_single_channel_and_short_trials_are_accepted(training_set, base, shape):
    X = np.random.default_rng(0).normal(size=(20, *shape)).astype(np.float32)
    model = view_model(training_set(X, np.arange(20) % 2), base=base, classifier="svm", epochs=1, budget=1)
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(np.ones(20))


def test_class_only_in_validation_trials_is_learned(train):
    skewed_train = replace(train, validation=train.validation | (train.y == "2"), stages=StageCache())
    X, y = simulate_trials(30, 1)
    model = view_model(skewed_train, base="none", classifier="knn")
    np.testing.assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], y)
    with pytest.raises(NotApplicable, match="validation trials"):
        view_model(replace(skewed_train, validation=train.y == "2"))


@pytest.mark.parametrize("setting", [{"base": "lstm"}, {"classifier": "lda"}, {"overlap": "1"}, {"budget": "0"}])
def test_invalid_settings_are_rejected_before_training(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        build_experiments([build_sim_motor(2, 2, 8)], ["identify"], ["view-model"], settings=setting)


@pytest.mark.parametrize(("protocol", "class_count"), [("identify", 2), ("cross-session", 4)])
def test_fold_scores_are_reproducible(protocol, class_count):
    (experiment,) = build_experiments(
        [build_sim_motor(2, 2, 12)], [protocol], ["view-model"], settings={"epochs": 2, "budget": 2}
    )
    first_result, second_result = run_fold(experiment.build_job(0)), run_fold(experiment.build_job(0))
    assert first_result.scores.shape[1] == class_count
    assert np.array_equal(first_result.scores, second_result.scores)
