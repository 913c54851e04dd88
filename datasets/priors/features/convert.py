"""Conversions between priors and BraVL's files: names for numbered classes, and repeated rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eegboard._utils.errors import InputError
from eegboard.datasets.priors import Prior
from eegboard.datasets.priors.prior_file import MAX_UNPACKED_BYTES
from eegboard.datasets.trials import get_unique_values


def apply_class_names(prior: Prior, class_names: Sequence[str]) -> Prior:
    """Return `prior` with the labels 1, 2, ... replaced by `class_names`.

    Raises
    ------
    InputError
        If a label is neither the number nor the name of a class in `class_names`, or if a class has no row.
    """
    name_by_number = dict(enumerate(class_names, 1))
    name_by_label = {}
    for label in get_unique_values(prior.label):
        if label.isdecimal() and int(label) in name_by_number:
            name_by_label[label] = name_by_number[int(label)]
        elif label in class_names:
            name_by_label[label] = label
        else:
            raise InputError(f"--classes lists {len(class_names)} classes, and the prior also has the class {label!r}.")
    missing_names = set(class_names) - set(name_by_label.values())
    if missing_names:
        raise InputError(f"The prior has no features of the class {min(missing_names)!r}, which --classes lists.")
    return replace(prior, label=np.array([name_by_label[label] for label in prior.label]))


def repeat_rows(prior: Prior, repeat_count: int) -> Prior:
    """Return `repeat_count` consecutive copies of all rows of `prior`, which is the order of BraVL's test trials."""
    row_count = len(prior.label)
    if 8 * prior.features.size * repeat_count > MAX_UNPACKED_BYTES:
        raise InputError(
            f"--repeat {repeat_count} of {row_count} rows exceeds a prior's limit of {MAX_UNPACKED_BYTES >> 20} MiB."
        )
    indices = np.tile(np.arange(row_count), repeat_count)
    return replace(
        prior, features=prior.features[indices], label=prior.label[indices], stimulus=prior.stimulus[indices]
    )
