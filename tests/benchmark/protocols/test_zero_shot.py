"""The zero-shot protocols, sim-things, and the four methods on it."""

from dataclasses import replace

import numpy as np
import pytest

from eegboard import InputError, NotApplicable
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.planning.task import Task
from eegboard.benchmark.protocols import find_protocol
from eegboard.datasets.priors import Prior
from eegboard.datasets.sim_things import sim_things
from eegboard.methods.components.stimuli import look_up_features

TINY = {"subjects": 1, "seen": 60, "unseen": 50, "pictures": 3, "repetitions": 6}
QUICK = {
    "bravl-text": {"epochs": 20, "batch_size": 90, "lr": 1e-3},
    "bravl-audio": {"epochs": 20, "batch_size": 90, "lr": 1e-3},
    "contrastive": {"epochs": 20, "batch_size": 64},
    "ridge": {},
}


def prepare_task(protocol, dataset):
    return Task(dataset, find_protocol(protocol), dataset.subjects).prepare_trials()


def compute_result(method, dataset, **settings):
    (experiment,) = build_experiments([dataset], ["zero-shot-50"], [method], settings=QUICK[method] | settings)
    return experiment.build_result("ok", [run_fold(experiment.build_job(0))])


@pytest.mark.parametrize("ways", [50, 200])
def test_fold_trains_on_one_subjects_seen_classes_and_tests_on_the_first_unseen_ones(ways):
    prepared = prepare_task(f"zero-shot-{ways}", sim_things(seen=20, pictures=3, repetitions=2))
    trials = prepared.cached.trials
    assert prepared.info.classes == [f"unseen-{index + 1:04}" for index in range(ways)]
    assert [fold.name for fold in prepared.folds] == ["1", "2"] and prepared.info.extra_metrics == ["top5"]
    for fold in prepared.folds:
        trained = trials.label[fold.train]
        assert (len(fold.train), len(fold.test)) == (60, 2 * ways)
        assert set(trials.subject[np.r_[fold.train, fold.test]]) == {fold.name}
        assert not np.char.startswith(trained, "unseen").any()
        assert fold.validation.sum() == 6 and not set(trained[fold.validation]) & set(trained[~fold.validation])


def test_averaging_joins_each_subjects_test_repetitions_and_nothing_else():
    dataset = sim_things(seen=20, unseen=60, repetitions=3)
    single, averaged = prepare_task("zero-shot-50", dataset), prepare_task("zero-shot-50-averaged", dataset)
    assert "test repetitions averaged" in averaged.info.labels
    for plain, fold in zip(single.folds, averaged.folds, strict=True):
        repetitions, means = single.cached.trials.take(plain.test), averaged.cached.trials.take(fold.test)
        np.testing.assert_array_equal(averaged.cached.trials.X[fold.train], single.cached.trials.X[plain.train])
        assert len(means) == 50
        for X, label in zip(means.X, means.label, strict=True):
            np.testing.assert_allclose(X, repetitions.X[repetitions.label == label].mean(axis=0), atol=1e-6)


def test_data_that_is_not_zero_shot_is_refused():
    dataset = sim_things(**TINY)

    def read_leaking_subject(subject):
        train, test = dataset.read(subject)
        return replace(train, label=np.r_[["unseen-0007"], train.label[1:]]), test

    with pytest.raises(NotApplicable, match="unseen-0007 has training trials"):
        prepare_task("zero-shot-50", replace(dataset, name="leaking", read=read_leaking_subject))
    with pytest.raises(NotApplicable, match="50 of the 200 classes"):
        prepare_task("zero-shot-200", dataset)


def test_text_and_audio_are_equally_informative():
    """Each has the same rank, and explains the same share of the image features."""
    priors = sim_things(seen=2000).priors()
    image, unexplained = priors["image"].features, []
    for name in ("text", "audio"):
        weights, _, rank, _ = np.linalg.lstsq(priors[name].features, image, rcond=1e-5)
        assert rank == 10
        unexplained.append((image - priors[name].features @ weights).var() / image.var())
    assert unexplained[0] == pytest.approx(unexplained[1], abs=0.01) and unexplained[0] < 0.5


@pytest.mark.parametrize("method", QUICK)
def test_method_reaches_five_times_chance_on_unseen_classes(method):
    result = compute_result(method, sim_things(**TINY))
    assert result.metrics["top5"] > result.metrics["accuracy"] >= 5 / 50
    assert ("trains on test stimuli" in result.method.labels) == method.startswith("bravl")


@pytest.mark.parametrize("method", QUICK)
def test_method_is_at_chance_when_eeg_and_stimuli_are_unpaired(method):
    metrics = compute_result(method, sim_things(**TINY, paired=False)).metrics
    assert metrics["accuracy"] < 0.06 and metrics["auc"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("method", ["ridge", "contrastive"])
def test_baseline_does_not_train_on_the_test_stimuli(method):
    dataset = sim_things(**TINY)
    image = dataset.priors()["image"]
    moved = replace(image, features=image.features + 9 * (image.label == "unseen-0050")[:, None].astype(np.float32))
    before, after = (
        compute_result(method, value).scores for value in (dataset, replace(dataset, priors=lambda: {"image": moved}))
    )
    np.testing.assert_array_equal(before[:, :49], after[:, :49])
    assert not np.allclose(before[:, 49], after[:, 49])


def test_augmenting_makes_the_contrastive_task_harder():
    plain, noisy = (
        compute_result("contrastive", sim_things(**TINY), augment=value).folds[0].curves for value in (False, True)
    )
    assert noisy["train_loss"][4] > plain["train_loss"][4]


def test_features_are_found_by_stimulus_and_else_by_class(training_set):
    prior = Prior(np.float32([[1], [3], [10]]), np.array(["cat", "cat", "dog"]), np.array(["b", "a", "a"]))
    train = training_set(np.zeros((1, 1, 1)), ["cat"], priors={"text": prior})
    features = look_up_features(train, "text", np.array(["dog", "cat", "cat"]), np.array(["a", "a", "unknown"]))
    assert features.ravel().tolist() == [10, 3, 2]
    with pytest.raises(InputError, match="no text features: emu"):
        look_up_features(train, "text", np.array(["emu"]))
