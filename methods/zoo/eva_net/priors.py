"""The video, text or random features that EVA-Net aligns with."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from eegboard._utils.errors import InputError, NotApplicable
from eegboard.datasets.priors import Prior, read_prior

SHIPPED_DIRECTORY = Path(str(files("eegboard.datasets.priors"))) / "shipped"
SHIPPED_FILES = {"video": "rendered-clips.npz", "text": "action-text.npz"}
# A test compares these with the files, so regenerating a file changes this source and thereby each fold's identity.
SHIPPED_CHECKSUMS = {"video": "1670848511197441", "text": "b746d93d9e615f6c"}
RANDOM_ROWS_PER_CLASS = 16
RANDOM_FEATURE_COUNT = 384


def load_motor_prior(name: str, classes: Sequence[str], seed: int = 0) -> Prior:
    """Load the rows of a prior that belong to `classes`, ignoring letter case and separators in class names.

    Parameters
    ----------
    name : str
        ``"video"``, ``"text"``, ``"random"`` or the path of a prior file.
    classes : sequence of str
    seed : int
        The seed of the random prior.

    Returns
    -------
    Prior
        Its labels are spelled as in `classes`.

    Raises
    ------
    InputError
        If `name` is neither a built-in prior nor a file.
    NotApplicable
        If the prior has no row for one of `classes`.
    """
    if name == "random":
        return _generate_random_prior(classes, seed)
    if name not in SHIPPED_FILES and not Path(name).is_file():
        raise InputError(f"eva-net: prior must be 'video', 'text', 'random' or an existing file, got {name!r}.")
    prior = read_prior(SHIPPED_DIRECTORY / SHIPPED_FILES[name] if name in SHIPPED_FILES else Path(name))
    classes_by_key = {_normalize_class_name(class_name): str(class_name) for class_name in classes}
    labels = np.array([classes_by_key.get(_normalize_class_name(label), "") for label in prior.label])
    missing_classes = [str(class_name) for class_name in classes if class_name not in labels]
    if missing_classes:
        raise NotApplicable(
            f"prior={name!r} has no features for the classes {', '.join(missing_classes[:5])}. "
            f"Its classes include {', '.join(np.unique(prior.label)[:8])}. "
            "Create a prior with `eegboard features`, and pass it as --set prior=FILE."
        )
    row_mask = labels != ""
    return replace(prior, features=prior.features[row_mask], label=labels[row_mask], stimulus=prior.stimulus[row_mask])


def _generate_random_prior(classes: Sequence[str], seed: int) -> Prior:
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(len(classes), 1, RANDOM_FEATURE_COUNT))
    offsets = rng.normal(size=(len(classes), RANDOM_ROWS_PER_CLASS, RANDOM_FEATURE_COUNT))
    features = (centres + offsets).reshape(-1, RANDOM_FEATURE_COUNT).astype(np.float32)
    labels = np.repeat(classes, RANDOM_ROWS_PER_CLASS)
    return Prior(features, labels, labels, note="random points")


def _normalize_class_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().lower()
