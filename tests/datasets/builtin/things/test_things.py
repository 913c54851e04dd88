"""things-eeg2 on simulated files in the layouts of both releases."""

import os
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat

from eegboard import InputError, NotApplicable, evaluate
from eegboard.datasets.builtin.things.releases import CHANNELS
from eegboard.datasets.cache.data_identity import compute_data_identity
from eegboard.datasets.priors import Prior, write_prior
from eegboard.datasets.registry import DATASETS
from tests.helpers.things_experiment import (
    MAT_EEG_PATH,
    MAT_IMAGE_PATH,
    MAT_TEXT_PATH,
    ThingsExperiment,
    create_parent_directory,
)

THINGS = DATASETS["things-eeg2"]
TRAIN_IMAGE_PATH = MAT_IMAGE_PATH.format("Train", 1, "train")
TEST_TEXT_PATH = MAT_TEXT_PATH.format("Test", 1, "test")


@pytest.fixture(scope="module")
def experiment():
    return ThingsExperiment()


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MNE_DATASETS_THINGS_PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "things-eeg2"


def read_all_files(*subjects):
    for subject in subjects:
        THINGS.files(subject)
        list(THINGS.read(subject))
    THINGS.priors()


def evaluate_method(method, subjects="1", **options):
    (output,) = evaluate("things-eeg2", "zero-shot-50", method, subjects=subjects, jobs=1, **options)
    return output


@pytest.mark.parametrize("release", ["official", "bravl"])
def test_signals_and_features_match_stimuli_in_any_file_order(directory, experiment, read_runs, release):
    if release == "official":
        experiment.write_official_release(directory, channel_order=slice(None, None, -1))
    else:
        experiment.write_metadata(directory)
        experiment.write_bravl_release(directory, test_order=np.random.default_rng(0).permutation(100))
    image_prior = THINGS.priors()["image"]
    assert len(image_prior.label) == 36 + 50
    for partition, trial_count, trials in zip(("train", "test"), (36, 100), read_runs("things-eeg2"), strict=True):
        assert (trials.channels, trials.sfreq, trials.X.shape) == (CHANNELS, 100, (trial_count, 17, 80))
        assert set(trials.session) == {partition}
        for picture_index, stimulus in enumerate(experiment.stimuli[partition]):
            picture_trials = trials.take(trials.stimulus == stimulus)
            expected_signals = experiment.eeg[partition][picture_index, :, :, 20:]
            if partition == "train":
                expected_signals = expected_signals.mean(axis=0, keepdims=True)
            assert set(picture_trials.label) == {experiment.labels[partition][picture_index]}
            assert_allclose(np.sort(picture_trials.X, axis=0), np.sort(expected_signals, axis=0), atol=1e-5)
            (features,) = image_prior.features[image_prior.stimulus == stimulus]
            assert_allclose(features, experiment.image_features[partition][picture_index], atol=1e-6)


def test_numbered_classes_are_disjoint_and_decodable(directory, experiment):
    experiment.write_bravl_release(directory, 2)
    experiment.write_bravl_release(directory, 3, test_order=np.random.default_rng(0).permutation(100))
    result = evaluate_method("ridge", subjects="2,3").result
    assert result.task.classes[:2] == ["test-0001", "test-0002"]
    assert min(result.by_subject["accuracy"]) > 0.7


def test_missing_files_and_modalities_are_named(directory, experiment):
    with pytest.raises(InputError, match=r"not in .*things-eeg2\. Unpack"):
        read_all_files("1")
    experiment.write_official_release(directory)
    with pytest.raises(InputError, match=r"sub-02.preprocessed_eeg_training\.npy is missing.*--subjects"):
        read_all_files("2")
    with pytest.raises(NotApplicable, match="audio features"):
        evaluate_method("bravl-audio")
    (directory / "image_metadata.npy").unlink()
    with pytest.raises(InputError, match=r"image_metadata\.npy is missing"):
        read_all_files("1")


@pytest.mark.parametrize(
    ("relative_path", "variable", "modify", "expected_message"),
    [
        (TRAIN_IMAGE_PATH, "data", lambda x: x[1:], r"feat_pca_train.*\(35, 8\).*\(36, any\)"),
        (TEST_TEXT_PATH, "data", lambda x: x[np.arange(100) // 2], "text_feat_test.*misaligned"),
        (TEST_TEXT_PATH, "data", lambda x: x * np.nan, "text_feat_test.*not finite"),
        (TEST_TEXT_PATH, "data", lambda x: x[:, 1:], "has 5 features.*has 4"),
        (MAT_EEG_PATH.format(1, "test_data"), "class_idx", lambda x: x - 1, "eeg_test_data.*count from 1"),
        (MAT_EEG_PATH.format(2, "test_data"), "class_idx", lambda x: x + 1, "sub-02.*the class 51"),
        (MAT_EEG_PATH.format(2, "test_data"), "class_idx", lambda x: x[:, 1:], r"sub-02.*\(99, 17, 100\) is expected"),
        (MAT_EEG_PATH.format(2, "train_data_within"), "class_idx", lambda x: x[:, ::-1], "sub-02.*misaligned"),
    ],
)
def test_inconsistent_mat_file_is_rejected(directory, experiment, relative_path, variable, modify, expected_message):
    experiment.write_bravl_release(directory, 1)
    experiment.write_bravl_release(directory, 2)
    path = directory / relative_path
    variables = {name: value for name, value in loadmat(path).items() if not name.startswith("__")}
    savemat(path, variables | {variable: modify(variables[variable])})
    with pytest.raises(InputError, match=expected_message):
        read_all_files("1", "2")


@pytest.mark.parametrize("relative_path", ["sub-01/preprocessed_eeg_test.npy", MAT_EEG_PATH.format(1, "test_data")])
@pytest.mark.parametrize("byte_count", [0, 5000])
def test_truncated_file_is_rejected(directory, experiment, relative_path, byte_count):
    path = directory / relative_path
    if path.suffix == ".npy":
        experiment.write_official_release(directory)
    else:
        experiment.write_bravl_release(directory)
    os.truncate(path, byte_count)
    with pytest.raises(InputError, match=path.name):
        read_all_files("1")


def test_other_preprocessing_with_same_file_names_is_rejected(directory, experiment):
    experiment.write_official_release(directory)
    path = directory / "sub-01/preprocessed_eeg_test.npy"
    arrays = np.load(path, allow_pickle=True).item()
    np.save(path, arrays | {"times": np.arange(100) / 250})
    with pytest.raises(InputError, match=r"has times from 0 to 0\.396 s"):
        read_all_files("1")
    path.write_bytes(pickle.dumps(arrays))
    with pytest.raises(InputError, match=r"cannot be read as a dict saved by numpy\.save"):
        read_all_files("1")


def test_user_prior_is_matched_by_name_and_changes_data_version(directory, experiment):
    experiment.write_official_release(directory)
    original_version = compute_data_identity(THINGS, ["1"]).version
    prior = experiment.build_text_prior()
    typed_labels = np.array([f"00007_{label.replace('_', ' ').title()}" for label in prior.label])
    file_names = np.strings.add(prior.stimulus, ".jpg")
    reversed_prior = Prior(prior.features[::-1], typed_labels[::-1], file_names[::-1], prior.encoder)
    write_prior(reversed_prior, directory / "priors/audio.npz")
    audio_prior = THINGS.priors()["audio"]
    assert_array_equal(audio_prior.label[::-1], prior.label)
    assert_array_equal(audio_prior.stimulus[::-1], prior.stimulus)
    assert compute_data_identity(THINGS, ["1"]).version != original_version
    summary = evaluate_method("bravl-audio", settings={"epochs": 1}).summary()
    assert summary["status"] == "ok"
    assert "audio features from an-encoder" in "; ".join(summary["labels"])


def test_user_prior_without_picture_names_is_labelled_by_concept(directory, experiment):
    experiment.write_official_release(directory)
    prior = experiment.build_text_prior()
    write_prior(replace(prior, stimulus=prior.label), directory / "priors/image.npz")
    assert "by concept" in "; ".join(evaluate_method("ridge").summary()["labels"])


def test_numbered_user_prior_overrides_released_features(directory, experiment):
    experiment.write_bravl_release(directory)
    released_prior = THINGS.priors()["text"]
    for partition, features in experiment.text_features.items():
        path = create_parent_directory(directory / f"priors/text_{partition}.mat")
        savemat(path, {"data": -features, "class_idx": experiment.class_numbers[partition]})
    user_prior = THINGS.priors()["text"]
    assert_array_equal(
        user_prior.features[user_prior.stimulus.argsort()], -released_prior.features[released_prior.stimulus.argsort()]
    )


def drop_last_row(prior):
    return Prior(prior.features[:-1], prior.label[:-1], prior.stimulus[:-1])


@pytest.mark.parametrize(
    ("file_name", "modify", "expected_message"),
    [
        ("text.npz", drop_last_row, "no text features: test_thing0050"),
        ("text.npz", lambda prior: replace(prior, label=np.roll(prior.label, 1)), "misaligned: train_thing0001_0s"),
        ("text.npz", lambda prior: replace(prior, label=np.full(len(prior.label), "1")), "_train or _test"),
        ("clap.npz", lambda prior: prior, "names no modality"),
    ],
)
def test_invalid_user_prior_is_rejected(directory, experiment, file_name, modify, expected_message):
    experiment.write_official_release(directory)
    write_prior(modify(experiment.build_text_prior()), directory / "priors" / file_name)
    with pytest.raises(InputError, match=f"{file_name}.*{expected_message}"):
        THINGS.priors()
