"""THINGS-EEG2 (Gifford et al. 2022): ten subjects see pictures of 1654 training concepts and 200 test concepts."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eegboard._utils.errors import InputError
from eegboard.datasets.builtin.downloads import get_data_directory
from eegboard.datasets.builtin.things.releases import (
    CHANNELS,
    ONSET_SAMPLE,
    PARTITIONS,
    SAMPLE_COUNT,
    SFREQ,
    BravlRelease,
    OfficialRelease,
    Release,
)
from eegboard.datasets.builtin.things.user_priors import find_user_prior_files, read_user_prior
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.priors import Prior
from eegboard.datasets.trials import Trials

SUBJECTS = tuple(map(str, range(1, 11)))
RELEASED_ENCODERS = {"image": "CORnet-S", "text": "CLIP"}


def _get_dataset_directory() -> Path:
    return get_data_directory("THINGS") / "things-eeg2"


def _find_release() -> Release:
    """Return BraVL's release or else the official one, from the dataset's directory or else from its parent."""
    dataset_directory = _get_dataset_directory()
    directories = (dataset_directory, dataset_directory.parent)
    metadata_paths = [directory / "image_metadata.npy" for directory in directories]
    metadata_path = next(filter(Path.exists, metadata_paths), metadata_paths[0])
    for directory in directories:
        for subject in SUBJECTS:
            bravl_release = BravlRelease(directory / "ThingsEEG-Text", metadata_path, subject)
            if bravl_release.get_eeg_path(subject, "train").exists():
                return bravl_release
    for directory in directories:
        official_release = OfficialRelease(directory, metadata_path)
        if any(official_release.get_eeg_path(subject, "train").exists() for subject in SUBJECTS):
            return official_release
    raise InputError(
        f"THINGS-EEG2 is not in {dataset_directory}. Unpack there either BraVL's ThingsEEG-Text.zip "
        "(https://doi.org/10.6084/m9.figshare.17024591), or the preprocessed sub-01.zip and so on with "
        "image_metadata.npy (https://osf.io/3jk45/)."
    )


def _find_feature_files(release: Release) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    """Return the release's and the user's feature files, each by modality. The user's override the release's."""
    user_paths = find_user_prior_files(_get_dataset_directory() / "priors")
    released_paths = {}
    for modality, paths in release.get_feature_paths().items():
        if modality not in user_paths and any(path.exists() for path in paths):
            released_paths[modality] = paths
    return released_paths, user_paths


def _list_files(subject: str) -> list[Path]:
    release = _find_release()
    eeg_paths = [release.get_eeg_path(subject, partition) for partition in PARTITIONS]
    for path in eeg_paths:
        if not path.is_file():
            raise InputError(f"{path} is missing. Add it, or select other subjects with --subjects.")
    shared_paths = release.get_index_paths()
    released_paths, user_paths = _find_feature_files(release)
    for feature_paths in (released_paths | user_paths).values():
        shared_paths += feature_paths
    for path in shared_paths:
        if not path.is_file():
            raise InputError(f"{path} is missing.")
    return list(dict.fromkeys(eeg_paths + shared_paths))


def _read_trials(subject: str) -> Iterator[Trials]:
    release = _find_release()
    for partition in PARTITIONS:
        X, channels, picture_indices = release.read_signals(subject, partition)
        pictures = release.read_pictures(partition)
        yield Trials.create_from_arrays(
            X,
            SFREQ,
            channels,
            subject=subject,
            session=partition,
            label=pictures.label[picture_indices],
            stimulus=pictures.stimulus[picture_indices],
        )


def _read_priors() -> dict[str, Prior]:
    release = _find_release()
    released_paths, user_paths = _find_feature_files(release)
    pictures = {partition: release.read_pictures(partition) for partition in PARTITIONS}
    labels = np.concatenate([table.label for table in pictures.values()])
    stimuli = np.concatenate([table.stimulus for table in pictures.values()])
    priors = {modality: read_user_prior(modality, paths, pictures) for modality, paths in user_paths.items()}
    for modality, (train_path, test_path) in released_paths.items():
        train_features = release.read_features(train_path, "train")
        test_features = release.read_features(test_path, "test")
        if train_features.shape[1] != test_features.shape[1]:
            raise InputError(
                f"{train_path} has {train_features.shape[1]} features, and {test_path} has {test_features.shape[1]}."
            )
        features = np.concatenate([train_features, test_features])
        encoder = RELEASED_ENCODERS[modality]
        priors[modality] = Prior(features, labels, stimuli, encoder, note=f"{modality} features from {encoder}")
    return priors


DATASETS = (
    Dataset(
        "things-eeg2",
        SUBJECTS,
        _list_files,
        _read_trials,
        window=(0.0, (SAMPLE_COUNT - ONSET_SAMPLE) / SFREQ),
        band=None,
        channels=CHANNELS,
        priors=_read_priors,
        protocols=("zero-shot-200", "zero-shot-50"),
        description="THINGS-EEG2: responses to pictures of 1854 objects, 17 posterior channels",
    ),
)
