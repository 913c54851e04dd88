"""The `Prior` record, and the checks of a prior by itself and against a dataset's trials."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.trials import Names, Trials, get_unique_values

ROW_FIELDS = ("label", "stimulus")
METADATA_FIELDS = ("encoder", "revision", "note")


@dataclass(frozen=True)
class Prior:
    """Features of the stimuli of each class.

    Parameters
    ----------
    features : array-like of shape (n_rows, n_features)
        Finite real numbers, which are stored as float32.
    label : array-like of shape (n_rows,)
        The class of each row, which is stored as a string.
    stimulus : array-like of shape (n_rows,)
        The clip, picture or sentence of each row. A trial uses the rows that have its label and its stimulus, or
        else the mean of its class.
    encoder, revision : str
        The model that computed the features, and its version.
    note : str
        A caveat that is shown beside every score that uses this prior, such as "rendered clips".

    Raises
    ------
    InputError
        If the shapes disagree, or if `features` is empty or has a value that is not a finite real number.
    """

    features: NDArray[np.float32]
    label: Names
    stimulus: Names
    encoder: str = ""
    revision: str = ""
    note: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", _convert_features(self.features))
        for name in ROW_FIELDS:
            column = np.asarray(getattr(self, name)).astype(str)
            if column.shape != self.features.shape[:1]:
                raise InputError(
                    f"Prior.{name} must have one entry for each of the {len(self.features)} rows of Prior.features, "
                    f"got shape {column.shape}."
                )
            object.__setattr__(self, name, column)
        invalid_labels = self.label[~np.isfinite(self.features).all(axis=1)]
        if len(invalid_labels):
            raise InputError(f"Some features of class {invalid_labels[0]} are not finite in float32.")


def check_prior_coverage(prior: object, modality: str, trials: Trials) -> str:
    """Check that a prior has features for the classes and stimuli of a task.

    Parameters
    ----------
    prior : Prior
        The value that `Dataset.priors` returned for `modality`.
    modality : str
        The name of the prior, such as "image".
    trials : Trials
        The task's trials. Only `label` and `stimulus` are read.

    Returns
    -------
    str
        A note to show beside the scores if some stimuli have no row and get the mean of their class, else "".

    Raises
    ------
    InputError
        If `prior` is not a `Prior`, has no row for a class, or assigns a stimulus to another class than `trials` does.
    """
    if not isinstance(prior, Prior):
        raise InputError(
            f"The {modality} prior must be an eegboard.datasets.priors.Prior, got {type(prior).__name__}. "
            "Use Prior(features, label, stimulus) or read_prior(path)."
        )
    prior_labels = set(prior.label.tolist())
    missing_labels = [label for label in get_unique_values(trials.label) if label not in prior_labels]
    if missing_labels:
        raise InputError(
            f"{len(missing_labels)} classes have no {modality} features: {', '.join(missing_labels[:5])}. "
            f"The prior's first labels are {', '.join(get_unique_values(prior.label)[:5])}."
        )

    prior_pairs = set(zip(prior.label.tolist(), prior.stimulus.tolist(), strict=True))
    all_trial_pairs = dict.fromkeys(zip(trials.label.tolist(), trials.stimulus.tolist(), strict=True))
    trial_pairs = [(label, stimulus) for label, stimulus in all_trial_pairs if stimulus]
    unmatched_pairs = [pair for pair in trial_pairs if pair not in prior_pairs]
    if not unmatched_pairs:
        return ""

    # A name that several classes share, such as "take-1", does not identify a stimulus.
    prior_classes = _map_unique_stimuli_to_labels(prior_pairs)
    trial_classes = _map_unique_stimuli_to_labels(trial_pairs)
    for label, stimulus in unmatched_pairs:
        if stimulus in prior_classes and stimulus in trial_classes:
            raise InputError(
                f"The {modality} prior is misaligned: stimulus {stimulus!r} has label {prior_classes[stimulus]!r} "
                f"in the prior and {label!r} in the trials."
            )
    _, example_stimulus = unmatched_pairs[0]
    return (
        f"{modality} features by concept (no row for {len(unmatched_pairs)} of {len(trial_pairs)} stimuli, "
        f"such as {example_stimulus!r})"
    )


def _convert_features(values: ArrayLike) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):  # the caller rejects the resulting infinities
            features = np.asarray(values).astype(np.float32, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"Prior.features must be an array of real numbers: {error}") from error
    if features.ndim != 2 or features.size == 0:
        raise InputError(f"Prior.features must have a non-empty shape (n_rows, n_features), got {features.shape}.")
    return features


def _map_unique_stimuli_to_labels(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the label of each stimulus that occurs in exactly one of the distinct (label, stimulus) `pairs`."""
    labels_by_stimulus = defaultdict(list)
    for label, stimulus in pairs:
        labels_by_stimulus[stimulus].append(label)
    return {stimulus: labels[0] for stimulus, labels in labels_by_stimulus.items() if len(labels) == 1}
