"""Priors in BraVL's MATLAB format: `data` (row, feature) and `class_idx` (1, row), which counts from 1."""

import zlib
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.priors.prior import METADATA_FIELDS, ROW_FIELDS, Prior
from eegboard.datasets.trials import Names, get_unique_values

# The sizes of THINGS-EEG2, which determine the classes of BraVL's feature files.
TRAIN_CLASS_COUNT = 1654
IMAGES_PER_TRAIN_CLASS = 10
TEST_CLASS_COUNT = 200
TEST_REPETITIONS = 80
REPEATED_ROW_TOLERANCE = 1e-3  # relative to the largest feature


def write_mat_prior(prior: Prior, file: BinaryIO, class_order: Sequence[str] | None) -> None:
    """Write `prior` to `file`. Its strings go into further variables, which BraVL ignores.

    See `write_prior` for `class_order`.
    """
    from scipy.io import savemat

    class_numbers = _assign_class_numbers(get_unique_values(prior.label), class_order)
    variables = {
        "data": prior.features.astype(np.float64),
        "class_idx": [[class_numbers[label] for label in prior.label]],
    }
    for name in (*ROW_FIELDS, *METADATA_FIELDS):
        variables[name] = np.array(getattr(prior, name), dtype=object, ndmin=1)
    savemat(file, variables)


def read_mat_prior(path: Path, max_bytes: int) -> Prior:
    """Read the prior at `path`. If the file has no `label` variable, the labels are the class numbers.

    Raises
    ------
    ValueError
        If the file is invalid, or if its variables take more than `max_bytes`.
    """
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    try:
        with path.open("rb") as file:
            if sum(8 * prod(shape) for _, shape, _ in whosmat(file)) > max_bytes:
                raise ValueError(f"it unpacks to more than the limit of {max_bytes >> 20} MiB.")
            variables = loadmat(file, variable_names=["data", "class_idx", *ROW_FIELDS, *METADATA_FIELDS])
    except NotImplementedError as error:
        raise ValueError("it is a version 7.3 MAT file. Save it with -v7.") from error
    except (MatReadError, IndexError, zlib.error) as error:
        raise ValueError(f"it is a truncated or corrupt MAT file ({error}).") from error
    if "data" not in variables:
        raise ValueError("it has no variable named data.")

    features = np.asarray(variables["data"])
    if "label" in variables:
        labels = _decode_strings(variables["label"])
    elif "class_idx" in variables:
        labels = parse_class_numbers(variables["class_idx"]).astype(str)
    else:
        labels = _infer_class_numbers(features).astype(str)
    stimuli = _decode_strings(variables["stimulus"]) if "stimulus" in variables else np.full(len(labels), "")
    metadata = {name: "".join(_decode_strings(variables[name])) for name in METADATA_FIELDS if name in variables}
    return Prior(features, labels, stimuli, **metadata)


def parse_class_numbers(class_idx: NDArray[Any]) -> NDArray[np.int64]:
    """Return BraVL's `class_idx` as a vector. Raises `ValueError` unless all its values are integers >= 1."""
    is_valid = np.isfinite(class_idx) & (class_idx >= 1) & (class_idx == np.round(class_idx))
    if not is_valid.all():
        raise ValueError(f"class_idx must contain integers that count from 1, got {class_idx[~is_valid][0]}.")
    return class_idx.ravel().astype(np.int64)


def find_differing_rows(features: NDArray[Any], expected_features: NDArray[Any]) -> NDArray[np.intp]:
    """Return the indices of the rows in which two (row, feature) arrays differ by more than rounding."""
    row_errors = np.abs(features - expected_features).max(axis=1)
    return np.flatnonzero(row_errors > REPEATED_ROW_TOLERANCE * np.abs(features).max())


def _assign_class_numbers(labels: Sequence[str], class_order: Sequence[str] | None) -> dict[str, int]:
    if class_order is None and all(label.isdecimal() for label in labels):
        labels_by_number: dict[int, str] = {}
        for label in labels:
            first_label = labels_by_number.setdefault(int(label), label)
            if first_label != label:
                raise InputError(f"The labels {first_label!r} and {label!r} would both get class_idx {int(label)}.")
        return {label: number for number, label in labels_by_number.items()}
    class_numbers = {label: number for number, label in enumerate(class_order or labels, 1)}
    missing_labels = [label for label in labels if label not in class_numbers]
    if missing_labels:
        raise InputError(f"class_order does not contain the label {missing_labels[0]!r}.")
    return class_numbers


def _decode_strings(cells: NDArray[Any]) -> Names:
    return np.array(["".join(map(str, np.ravel(cell))).rstrip() for cell in cells.ravel()])


def _infer_class_numbers(features: NDArray[Any]) -> NDArray[np.int64]:
    """Return the classes of one of BraVL's feature files, whose rows are in the order of its EEG files."""
    row_count = len(features)
    row_indices = np.arange(row_count, dtype=np.int64)
    if row_count == TRAIN_CLASS_COUNT * IMAGES_PER_TRAIN_CLASS:
        return row_indices // IMAGES_PER_TRAIN_CLASS + 1
    if row_count not in (TEST_CLASS_COUNT, TEST_CLASS_COUNT * TEST_REPETITIONS):
        raise ValueError(f"it has no class_idx, and its {row_count} rows are not BraVL's 16540, 16000 or 200.")
    class_indices = row_indices % TEST_CLASS_COUNT
    differing_rows = find_differing_rows(features, features[class_indices])
    if len(differing_rows):
        row_index = differing_rows[0]
        raise ValueError(
            f"its rows are misaligned: row {row_index + 1} should repeat row {class_indices[row_index] + 1}."
        )
    return class_indices + 1
