"""A user's prior files for THINGS-EEG2, matched to its concepts and pictures by name or by number."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from eegboard._utils.errors import InputError
from eegboard.datasets.builtin.things.releases import PictureTable
from eegboard.datasets.priors import Prior, read_prior

FILE_NAME_PATTERN = re.compile(r"(?P<modality>image|text|audio)([_-](train|test))?\.(npz|mat)", re.IGNORECASE)


def find_user_prior_files(directory: Path) -> dict[str, list[Path]]:
    """Return the prior files in `directory` by modality. Their names are MODALITY[_train|_test].npz or .mat."""
    paths_by_modality: dict[str, list[Path]] = {}
    for path in sorted(directory.glob("[!.]*")):
        match = FILE_NAME_PATTERN.fullmatch(path.name)
        if match:
            paths_by_modality.setdefault(match["modality"].lower(), []).append(path)
        elif path.suffix.lower() in (".npz", ".mat"):
            raise InputError(
                f"{path} names no modality. Name it image, text or audio, with _train or _test for a partition."
            )
    return paths_by_modality


def read_user_prior(modality: str, paths: Sequence[Path], pictures: Mapping[str, PictureTable]) -> Prior:
    """Merge the prior files of a modality.

    Parameters
    ----------
    modality : str
        "image", "text" or "audio".
    paths : sequence of Path
        The files, which must have disjoint concepts and the same encoder.
    pictures : mapping of str to PictureTable
        The dataset's pictures, by partition.

    Returns
    -------
    Prior
        The rows that belong to the dataset's concepts, under the dataset's labels and stimulus names.

    Raises
    ------
    InputError
        If the files are inconsistent, or if a concept has no row.
    """
    priors = [_read_with_dataset_names(path, pictures) for path in paths]
    path_list = " and ".join(map(str, paths))
    if len({(prior.encoder, prior.features.shape[1]) for prior in priors}) > 1:
        raise InputError(f"{path_list} differ in their encoder or in their number of features.")
    features = np.concatenate([prior.features for prior in priors])
    labels = np.concatenate([prior.label for prior in priors])
    stimuli = np.concatenate([prior.stimulus for prior in priors])
    if sum(len(set(prior.label)) for prior in priors) > len(set(labels)):
        raise InputError(f"{path_list} have features of the same concepts. Each concept must be in one file.")

    dataset_labels = np.concatenate([table.label for table in pictures.values()])
    missing_labels = np.setdiff1d(dataset_labels, labels)
    if len(missing_labels):
        message = f"{path_list}: {len(missing_labels)} concepts have no {modality} features: "
        message += f"{', '.join(missing_labels[:5])}."
        if dataset_labels[0].startswith("train-"):
            message += " Concepts have names only if the official image_metadata.npy is in things-eeg2/."
        raise InputError(message)

    row_mask = np.isin(labels, dataset_labels)
    source_note = f"{modality} features from {priors[0].encoder or paths[0].name}"
    file_notes = dict.fromkeys(prior.note for prior in priors if prior.note)
    return replace(
        priors[0],
        features=features[row_mask],
        label=labels[row_mask],
        stimulus=stimuli[row_mask],
        note="; ".join([source_note, *file_notes]),
    )


def _read_with_dataset_names(path: Path, pictures: Mapping[str, PictureTable]) -> Prior:
    prior = read_prior(path)
    if np.strings.isdecimal(prior.label).all():
        return _match_by_class_number(prior, path, pictures)
    return _match_by_name(prior, path, pictures)


def _match_by_class_number(prior: Prior, path: Path, pictures: Mapping[str, PictureTable]) -> Prior:
    for partition, table in pictures.items():
        if path.stem.lower().endswith(partition):
            picture_indices = table.find_picture_indices(prior.label.astype(np.int64), path)
            return replace(prior, label=table.label[picture_indices], stimulus=table.stimulus[picture_indices])
    raise InputError(f"{path} has numbered classes, and both partitions count from 1. End its name in _train or _test.")


def _match_by_name(prior: Prior, path: Path, pictures: Mapping[str, PictureTable]) -> Prior:
    label_by_stimulus: dict[str, str] = {}
    for table in pictures.values():
        label_by_stimulus.update(zip(table.stimulus.tolist(), table.label.tolist(), strict=True))
    labels, stimuli = [], []
    for prior_label, prior_stimulus in zip(prior.label.tolist(), prior.stimulus.tolist(), strict=True):
        label = re.sub(r"^\d+_", "", prior_label.strip().lower().replace(" ", "_"))
        file_stem = Path(prior_stimulus).stem
        stimulus = file_stem if file_stem in label_by_stimulus else prior_stimulus
        expected_label = label_by_stimulus.get(stimulus, label)
        if label != expected_label:
            raise InputError(f"{path} is misaligned: {stimulus} shows {expected_label}, but has the label {label}.")
        labels.append(label)
        stimuli.append(stimulus)
    return replace(prior, label=np.array(labels), stimulus=np.array(stimuli))
