"""A fitted model with its preprocessing, and the file that holds it. Loading that file may run code."""

import logging
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.code.source_importer import ModuleSource, register_module_sources
from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard.benchmark.analysis import metrics
from eegboard.benchmark.execution.scoring import predict_class_scores
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.preprocessing.channels import find_channel_indices
from eegboard.datasets.public import load_trials
from eegboard.datasets.registry import resolve_dataset
from eegboard.datasets.trial_preprocessing import TrialPreprocessing
from eegboard.datasets.trials import Band, Names, Rows, Signals, Trials

FILE_HEADER = b"eegboard model 1\n"
FINGERPRINT_LENGTH = 64
MIN_DUPLICATE_SIMILARITY = 0.99

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelInput:
    """The trials that a model expects, as `load_trials` gives them, and the steps from those to the model."""

    channels: tuple[str, ...]
    sfreq: float
    n_times: int
    window: tuple[float, float]
    band: Band | None
    preprocessing: TrialPreprocessing
    training_fingerprints: NDArray[np.float16]


@dataclass(frozen=True)
class SavedModel:
    """A fitted model that takes trials as `load_trials` gives them.

    Attributes
    ----------
    method_name : str
    classes_ : ndarray of str, of shape (n_classes,)
        The class of each column of the scores.
    model : Model
        What the method returned.
    input : ModelInput
        The channels, rate in Hz, window in seconds and band in Hz of the trials.
    transform : callable or None
        The method's per-trial transform.
    is_adaptive : bool
        Whether the model reads a subject's trials together.
    """

    method_name: str
    classes_: Names
    model: Any
    input: ModelInput
    transform: Callable[..., Any] | None
    is_adaptive: bool

    def load_trials(self, dataset: Any, subjects: Any = None, **options: Any) -> Trials:
        """Read `dataset`, or one recording, in the model's window and band. See `eegboard.load_trials`."""
        config = dataset if isinstance(dataset, DataConfig) else DataConfig(dataset)
        if fixed_options := {"window", "band"} & {*options, *config.options}:
            raise InputError(f"The model has its own {' and '.join(sorted(fixed_options))}, which cannot be changed.")
        config = replace(config, subjects=config.subjects if subjects is None else subjects, **options)
        default_dataset = resolve_dataset(config)
        for name in ("window", "band"):
            if getattr(default_dataset, name) != getattr(self.input, name):
                config = replace(config, **{name: getattr(self.input, name)})
        return load_trials(config)

    def predict_proba(self, trials: Trials | Signals) -> NDArray[np.float32]:
        """Return scores of shape (n_trials, n_classes): probabilities, or the model's decision values if it has none.

        Parameters
        ----------
        trials : Trials or ndarray of shape (n_trials, n_channels, n_times)
            `Trials` are matched to the model's channels and rate. An array, in µV, must already match them.
        """
        X, preprocessing = self._match_input(trials), self.input.preprocessing
        X = preprocessing.transform_trials(X, self.input.sfreq)
        if self.transform:
            sfreq = preprocessing.rate or self.input.sfreq
            X = np.asarray(self.transform(X, sfreq, self.input.channels), dtype=np.float32)
        subjects = trials.subject if self.is_adaptive and isinstance(trials, Trials) else np.zeros(len(X))
        scores = np.empty((len(X), len(self.classes_)), dtype=np.float32)
        for subject in np.unique(subjects):
            scores[subjects == subject] = predict_class_scores(
                self.model, X[subjects == subject], self.classes_.tolist()
            )
        return scores

    def predict(self, trials: Trials | Signals) -> Names:
        """Return the class with the highest score for each trial. `trials` is as in `predict_proba`."""
        return self.classes_[self.predict_proba(trials).argmax(axis=1)]

    def score(self, dataset: Any, subjects: Any = None, **options: Any) -> dict[str, float]:
        """Return each metric's mean over subjects, on `Trials` or on a dataset that `load_trials` reads.

        Raises
        ------
        InputError
            If the model was trained on any of the trials, or does not know one of their classes.
        """
        trials = dataset if isinstance(dataset, Trials) else self.load_trials(dataset, subjects, **options)
        if len(unknown_classes := np.setdiff1d(trials.label, self.classes_)):
            raise InputError(
                f"The model's classes are {self.classes_.tolist()}, and the trials have {unknown_classes.tolist()}. "
                "Select or rename events with --classes."
            )
        fingerprints = compute_fingerprints(self._match_input(trials), np.arange(len(trials))).astype(np.float32)
        training_fingerprints = self.input.training_fingerprints.astype(np.float32)
        seen_count = sum((training_fingerprints @ row).max() > MIN_DUPLICATE_SIMILARITY for row in fingerprints)
        if seen_count:
            raise InputError(
                f"The model was trained on {seen_count} of these {len(trials)} trials, so it is not scored."
            )
        subject_indices = np.unique(trials.subject, return_inverse=True)[1]
        class_indices = np.searchsorted(self.classes_, trials.label)
        values = metrics.compute_subject_metrics(class_indices, self.predict_proba(trials), subject_indices)
        return {name: float(metrics.compute_defined_mean(column)) for name, column in values.items()}

    def _match_input(self, trials: Trials | Signals) -> Signals:
        expected = self.input
        if isinstance(trials, Trials):
            X = trials.X[:, find_channel_indices(trials.channels, expected.channels, "The recording")]
            X = TrialPreprocessing(rate=expected.sfreq).transform_trials(X, trials.sfreq)
            if trials.sfreq != expected.sfreq and abs(X.shape[-1] - expected.n_times) <= 2:  # rates round differently
                X = np.pad(X, ((0, 0), (0, 0), (0, 2)), mode="edge")[..., : expected.n_times]
        else:
            X = np.array(trials, dtype=np.float32)
        if X.shape[1:] != (len(expected.channels), expected.n_times):
            raise InputError(
                f"The model takes trials of shape (n, {len(expected.channels)}, {expected.n_times}), got {X.shape}."
            )
        return X


def compute_fingerprints(X: Signals, indices: Rows) -> NDArray[np.float16]:
    """Return a unit vector for each trial at `indices` of `X`, by which a copy of it is recognized at any scale."""
    times = np.linspace(0, X.shape[-1] - 2, FINGERPRINT_LENGTH, dtype=np.intp)
    channels = np.arange(FINGERPRINT_LENGTH) % X.shape[1]
    slopes = X[indices[:, None], channels, times + 1] - X[indices[:, None], channels, times]
    return (slopes / np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-30)).astype(np.float16)


def write_model(path: Path, description: SavedModel, payload: bytes, sources: dict[str, ModuleSource]) -> None:
    """Write a model file.

    Parameters
    ----------
    path : Path
    description : SavedModel
        All but its `model` and `transform`.
    payload : bytes
        Those two, pickled by the worker that fitted the model.
    sources : dict of str to ModuleSource
        The user's modules, so that the file needs no other.
    """
    with open_atomic_file(path) as file:
        file.write(FILE_HEADER)
        pickle.dump((description, payload, sources), file)


def load_model(path: str | Path) -> SavedModel:
    """Load a model that `eegboard fit` or `--save-models` wrote. This may run code, so load only files that you trust.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    SavedModel
    """
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    with Path(path).open("rb") as file:
        if file.read(len(FILE_HEADER)) != FILE_HEADER:
            raise InputError(f"{path} is not a model file of eegboard.")
        logger.warning("Loading the model %s, which may run code. Load only models that you trust.", path)
        try:
            description, payload, sources = pickle.load(file)
            register_module_sources(sources)
            model, transform = pickle.loads(payload)
        except Exception as error:
            raise InputError(f"{path} cannot be loaded: {type(error).__name__}: {error}") from error
    return replace(description, model=model, transform=transform)
