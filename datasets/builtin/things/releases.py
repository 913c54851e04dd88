"""The two releases of THINGS-EEG2. Each has the partitions "train" and "test", whose concepts are disjoint."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.builtin.things.restricted_pickle import read_pickled_arrays
from eegboard.datasets.priors.matlab import find_differing_rows, parse_class_numbers
from eegboard.datasets.trials import Names, Rows, Signals

PARTITIONS = ("train", "test")
OFFICIAL_PARTITION_NAMES = {"train": "training", "test": "test"}
SFREQ = 100
SAMPLE_COUNT = 100
ONSET_SAMPLE = 20  # an epoch starts 0.2 s before its picture
CHANNELS = ("Pz", "P3", "P7", "O1", "Oz", "O2", "P4", "P8", "P1", "P5", "PO7", "PO3", "POz", "PO4", "PO8", "P6", "P2")


@dataclass(frozen=True)
class PictureTable:
    """The distinct pictures of a partition.

    Attributes
    ----------
    class_number : ndarray of int, shape (n_pictures,)
        The number of each picture's concept, counted from 1.
    label, stimulus : ndarray of str, shape (n_pictures,)
        The name of the concept and of the picture.
    """

    class_number: NDArray[np.int64]
    label: Names
    stimulus: Names

    def find_picture_indices(self, class_numbers: NDArray[np.int64], source_path: Path) -> Rows:
        """Return the picture of each row of a file that has only `class_numbers`.

        The rows of a concept cycle through its pictures. `source_path` is used in the error message.
        """
        picture_indices = np.empty(len(class_numbers), dtype=np.intp)
        for class_number in np.unique(class_numbers):
            class_pictures = np.flatnonzero(self.class_number == class_number)
            if len(class_pictures) == 0:
                raise InputError(
                    f"{source_path} has the class {class_number}, and the concepts are 1 to {self.class_number.max()}."
                )
            row_mask = class_numbers == class_number
            picture_indices[row_mask] = np.resize(class_pictures, row_mask.sum())
        return picture_indices


@dataclass(frozen=True)
class Release(ABC):
    """The file layout of a release.

    Attributes
    ----------
    directory : Path
        The release's root directory.
    metadata_path : Path
        The official release's image_metadata.npy, which has the names of the concepts and pictures.
    """

    directory: Path
    metadata_path: Path

    @abstractmethod
    def get_eeg_path(self, subject: str, partition: str) -> Path:
        """Return the file with the EEG of `subject` in `partition`."""

    @abstractmethod
    def get_index_paths(self) -> list[Path]:
        """Return the files that `read_pictures` reads."""

    @abstractmethod
    def get_feature_paths(self) -> dict[str, list[Path]]:
        """Return the feature file of each partition, by modality."""

    @abstractmethod
    def read_pictures(self, partition: str) -> PictureTable:
        """Read the list of the pictures in `partition`."""

    @abstractmethod
    def read_signals(self, subject: str, partition: str) -> tuple[Signals, list[str], Rows]:
        """Return the (trial, channel, time) signals from picture onset, the channel names and the picture indices.

        The repetitions of a training picture are averaged.
        """

    @abstractmethod
    def read_features(self, path: Path, partition: str) -> NDArray[np.float32]:
        """Read the (picture, feature) array of `partition` from `path`."""


@dataclass(frozen=True)
class OfficialRelease(Release):
    """The preprocessed release of Gifford et al. Its rows are in the order of image_metadata.npy."""

    def get_eeg_path(self, subject: str, partition: str) -> Path:
        file_name = f"preprocessed_eeg_{OFFICIAL_PARTITION_NAMES[partition]}.npy"
        return self.directory / _format_subject_directory(subject) / file_name

    def get_index_paths(self) -> list[Path]:
        return [self.metadata_path]

    def get_feature_paths(self) -> dict[str, list[Path]]:
        directory = self.directory / "dnn_feature_maps/pca_feature_maps/cornet_s/pretrained-True/layers-all"
        return {"image": [directory / f"pca_feature_maps_{name}.npy" for name in OFFICIAL_PARTITION_NAMES.values()]}

    def read_pictures(self, partition: str) -> PictureTable:
        return _read_picture_metadata(self.metadata_path, partition)

    def read_signals(self, subject: str, partition: str) -> tuple[Signals, list[str], Rows]:
        path = self.get_eeg_path(subject, partition)
        epochs, channels, times = read_pickled_arrays(path, "preprocessed_eeg_data", "ch_names", "times")
        picture_count = len(self.read_pictures(partition).label)
        expected_shape = (picture_count, None, channels.size, SAMPLE_COUNT)
        _check_array(path, epochs, expected_shape, "pictures, repetitions, channels, samples")
        _check_array(path, times, (SAMPLE_COUNT,), "times")
        expected_times = (np.arange(SAMPLE_COUNT) - ONSET_SAMPLE) / SFREQ
        if not np.allclose(times, expected_times, atol=0.5 / SFREQ):
            raise InputError(f"{path} has times from {times[0]:g} to {times[-1]:g} s, expected -0.2 to 0.79 s.")
        epochs = epochs[..., ONSET_SAMPLE:]
        if partition == "train":
            epochs = epochs.mean(axis=1, keepdims=True)
        X = epochs.astype(np.float32).reshape(-1, *epochs.shape[2:])
        picture_indices = np.repeat(np.arange(picture_count), epochs.shape[1])
        return X, channels.astype(str).tolist(), picture_indices

    def read_features(self, path: Path, partition: str) -> NDArray[np.float32]:
        (features,) = read_pickled_arrays(path, "all_layers")
        picture_count = len(self.read_pictures(partition).label)
        _check_array(path, features, (picture_count, None), "pictures, features")
        return features.astype(np.float32)


@dataclass(frozen=True)
class BravlRelease(Release):
    """BraVL's ThingsEEG-Text. It needs `metadata_path` only to name the concepts.

    Attributes
    ----------
    reference_subject : str
        The release repeats the features for each subject. Those of this subject are used for all.
    """

    reference_subject: str

    def get_eeg_path(self, subject: str, partition: str) -> Path:
        file_name = "eeg_train_data_within.mat" if partition == "train" else "eeg_test_data.mat"
        return self.directory / "brain_feature/17channels" / _format_subject_directory(subject) / file_name

    def get_index_paths(self) -> list[Path]:
        paths = [self.get_eeg_path(self.reference_subject, partition) for partition in PARTITIONS]
        if self.metadata_path.exists():
            paths.append(self.metadata_path)
        return paths

    def get_feature_paths(self) -> dict[str, list[Path]]:
        patterns = {
            "image": "visual_feature/Things{}/pytorch/cornet_s/{}/feat_pca_{}.mat",
            "text": "textual_feature/Things{}/text/CLIPText/{}/text_feat_{}.mat",
        }
        subject_directory = _format_subject_directory(self.reference_subject)
        return {
            modality: [self.directory / pattern.format(name.title(), subject_directory, name) for name in PARTITIONS]
            for modality, pattern in patterns.items()
        }

    def read_pictures(self, partition: str) -> PictureTable:
        if self.metadata_path.exists():
            return _read_picture_metadata(self.metadata_path, partition)
        trial_classes = self._read_class_numbers(self.reference_subject, partition)
        # Each training trial has a different picture, and all test trials of a class have the same picture.
        class_numbers = np.sort(trial_classes) if partition == "train" else np.unique(trial_classes)
        labels = [f"{partition}-{number:04}" for number in class_numbers]
        stimuli = [f"{partition}-picture-{number}" for number in range(1, len(labels) + 1)]
        return PictureTable(class_numbers, np.array(labels), np.array(stimuli))

    def read_signals(self, subject: str, partition: str) -> tuple[Signals, list[str], Rows]:
        path = self.get_eeg_path(subject, partition)
        class_numbers = self._read_class_numbers(subject, partition)
        if partition == "train":
            reference_numbers = self._read_class_numbers(self.reference_subject, partition)
            if not np.array_equal(class_numbers, reference_numbers):
                reference_path = self.get_eeg_path(self.reference_subject, partition)
                raise InputError(f"{path} is misaligned: its class_idx differs from that of {reference_path}.")
        epochs = _read_mat_variable(path, "data")
        expected_shape = (len(class_numbers), len(CHANNELS), SAMPLE_COUNT)
        _check_array(path, epochs, expected_shape, "entries of class_idx, channels, samples")
        X = np.ascontiguousarray(epochs[..., ONSET_SAMPLE:], dtype=np.float32)
        return X, list(CHANNELS), self.read_pictures(partition).find_picture_indices(class_numbers, path)

    def read_features(self, path: Path, partition: str) -> NDArray[np.float32]:
        # The file has no labels and a row for each EEG trial, so all trials of a picture must have equal rows.
        eeg_path = self.get_eeg_path(self.reference_subject, partition)
        pictures = self.read_pictures(partition)
        class_numbers = self._read_class_numbers(self.reference_subject, partition)
        picture_indices = pictures.find_picture_indices(class_numbers, eeg_path)
        trial_features = _read_mat_variable(path, "data")
        _check_array(path, trial_features, (len(picture_indices), None), f"trials in {eeg_path.name}, features")
        missing_labels = np.delete(pictures.label, picture_indices)
        if len(missing_labels):
            raise InputError(
                f"{eeg_path} lacks a picture of the class {missing_labels[0]}, which {self.metadata_path} lists."
            )
        trial_features = trial_features.astype(np.float32)
        _, first_rows = np.unique(picture_indices, return_index=True)
        picture_features = trial_features[first_rows]
        differing_rows = find_differing_rows(trial_features, picture_features[picture_indices])
        if len(differing_rows):
            row_index = differing_rows[0]
            raise InputError(
                f"{path} is misaligned with {eeg_path.name}: row {row_index + 1} differs from an earlier row of its "
                f"class, {pictures.label[picture_indices[row_index]]}."
            )
        return picture_features

    def _read_class_numbers(self, subject: str, partition: str) -> NDArray[np.int64]:
        path = self.get_eeg_path(subject, partition)
        class_idx = _read_mat_variable(path, "class_idx").ravel()
        _check_array(path, class_idx, (None,), "class_idx")
        try:
            return parse_class_numbers(class_idx)
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error


def _format_subject_directory(subject: str) -> str:
    return f"sub-{int(subject):02}"


def _read_picture_metadata(path: Path, partition: str) -> PictureTable:
    concepts, file_names = read_pickled_arrays(path, f"{partition}_img_concepts", f"{partition}_img_files")
    try:
        if concepts.shape != file_names.shape:
            raise ValueError(f"it has {concepts.size} concepts and {file_names.size} file names.")
        class_numbers, _, labels = np.strings.partition(concepts, "_")
        stimuli = np.array([Path(file_name).stem for file_name in file_names])
        return PictureTable(class_numbers.astype(np.int64), labels, stimuli)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} must have a file name and a concept such as 00001_aardvark for each picture: {error}"
        ) from error


def _read_mat_variable(path: Path, name: str) -> NDArray[Any]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        return np.asarray(loadmat(path, variable_names=[name])[name])
    except KeyError:
        raise InputError(f"{path} has no variable named {name}.") from None
    except (OSError, ValueError, TypeError, IndexError, NotImplementedError, MatReadError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a MAT file: {error}") from error


def _check_array(path: Path, array: NDArray[Any], expected_shape: tuple[int | None, ...], axis_names: str) -> None:
    """Check that `array` is non-empty, numeric and finite, and has `expected_shape`, where None allows any length."""
    has_expected_shape = array.ndim == len(expected_shape) and all(
        expected_length in (None, length) for expected_length, length in zip(expected_shape, array.shape, strict=True)
    )
    if not has_expected_shape or array.size == 0:
        shape_text = ", ".join("any" if length is None else str(length) for length in expected_shape)
        raise InputError(f"{path} has an array of shape {array.shape}, where ({shape_text}) is expected: {axis_names}.")
    if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise InputError(f"{path} has values that are not finite numbers.")
