"""A MOABB pipeline description as a method, with its input prepared as its first paradigm prepares it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from eegboard._utils.errors import NotApplicable, build_unknown_name_error
from eegboard.datasets.preprocessing.filtering import apply_bandpass
from eegboard.datasets.trials import Band, Names, Signals
from eegboard.methods.adapters.estimator import (
    clone_with_settings,
    get_changed_parameters,
    get_step_names,
    list_estimator_settings,
)
from eegboard.methods.adapters.signatures import bind_fit_function
from eegboard.methods.contract import InputSpec, Method, Settings, TrainingSet

PARADIGM_BANDS: dict[str, Band] = {
    "LeftRightImagery": (8, 32),
    "MotorImagery": (8, 32),
    "FilterBankLeftRightImagery": (8, 32),
    "FilterBankMotorImagery": (8, 32),
    "P300": (1, 24),
    "SSVEP": (7, 45),
    "FilterBankSSVEP": (7, 45),
}
IMAGERY_FILTER_BANK = [(low, low + 4.0) for low in range(8, 32, 4)]
EPOCHS_STEP_PREFIXES = ("SSVEP_", "Resampler_Epoch", "Convert_Epoch_Array")  # these steps take MNE Epochs


def build_pipeline_method(config: Mapping[str, Any]) -> Method:
    """Return the method for `config`, which has name, paradigms and pipeline, and may have param_grid and citations."""
    from sklearn.pipeline import make_pipeline

    if not isinstance(config, Mapping) or not all(config.get(key) for key in ("name", "paradigms", "pipeline")):
        raise ValueError("a MOABB pipeline has the keys name, paradigms and pipeline")
    paradigm, pipeline = _convert_to_list(config["paradigms"])[0], config["pipeline"]
    if paradigm not in PARADIGM_BANDS:
        raise build_unknown_name_error("paradigm", paradigm, PARADIGM_BANDS)
    if isinstance(pipeline, list):
        pipeline = make_pipeline(*map(_build_step, pipeline))
    grid = config.get("param_grid")
    searched_names = {name for part in (grid if isinstance(grid, list) else [grid or {}]) for name in part}
    settings = [setting for setting in list_estimator_settings(pipeline) if setting.name not in searched_names]
    return Method(
        bind_fit_function(_fit_pipeline, (pipeline, grid, paradigm), settings),
        str(config["name"]),
        band=PARADIGM_BANDS[paradigm],
        precheck=_check_frequency_classes if paradigm.endswith("SSVEP") else None,
        description=", ".join(get_step_names(pipeline)),
        reference=" ".join(_convert_to_list(config.get("citations") or [])),
        estimator_parameters=get_changed_parameters(pipeline),
    )


@dataclass
class PipelineModel:
    """A MOABB pipeline, which works on class indices, with the conversion of trials to the input that it expects."""

    estimator: Any
    classes_: Names
    paradigm: str
    takes_epochs: bool
    sfreq: float
    channels: tuple[str, ...]

    @property
    def predict_proba(self) -> Any:
        """The function from trials to probabilities. It is absent if the pipeline has none."""
        return partial(self._score_trials, self.estimator.predict_proba)

    @property
    def decision_function(self) -> Any:
        """The function from trials to decision values. It is absent if the pipeline has none."""
        return partial(self._score_trials, self.estimator.decision_function)

    @property
    def best_params_(self) -> Any:
        """The choice of the grid search. It is absent without a `param_grid`."""
        return self.estimator.best_params_

    def get_params(self) -> dict[str, Any]:
        """Return the pipeline's parameters."""
        return self.estimator.get_params()

    def convert_trials(self, X: Signals, class_indices: Any = 0) -> Any:
        """Return `X` as MNE Epochs in volts, a filter bank or a float64 array. Test trials all carry class index 0."""
        signals = X.astype(np.float64)
        if self.takes_epochs:
            import mne

            events = np.zeros((len(X), 3), dtype=int)
            events[:, 0], events[:, 2] = np.arange(len(X)), class_indices + 1
            event_ids = {str(name): code for code, name in enumerate(self.classes_, start=1)}
            info = mne.create_info(list(self.channels), self.sfreq, "eeg")
            return mne.EpochsArray(signals * 1e-6, info, events, 0, event_ids, on_missing="ignore", verbose=False)
        if not self.paradigm.startswith("FilterBank"):
            return signals
        bands = IMAGERY_FILTER_BANK
        if self.paradigm.endswith("SSVEP"):
            frequencies = [float(name) for name in self.classes_ if name != "rest"]
            bands = [(frequency - 0.5, frequency + 0.5) for frequency in frequencies]  # type: ignore[misc]
        return np.stack([apply_bandpass(signals, self.sfreq, band) for band in bands], axis=-1)

    def _score_trials(self, score_function: Any, X: Signals) -> Any:
        return score_function(self.convert_trials(X))


def _fit_pipeline(pipeline: Any, grid: Any, paradigm: str, train: TrainingSet, /, **settings: Any) -> PipelineModel:
    from sklearn.model_selection import GridSearchCV, StratifiedKFold

    classes, class_indices = np.unique(train.y, return_inverse=True)
    estimator = clone_with_settings(pipeline, settings)
    if grid:
        inner_splitter = StratifiedKFold(3, shuffle=True, random_state=train.seed)
        scoring = "roc_auc" if len(classes) == 2 else "accuracy"
        estimator = GridSearchCV(estimator, grid, cv=inner_splitter, scoring=scoring)
    takes_epochs = get_step_names(pipeline)[0].startswith(EPOCHS_STEP_PREFIXES)
    model = PipelineModel(estimator, classes, paradigm, takes_epochs, train.sfreq, train.channels)
    estimator.fit(model.convert_trials(train.X, class_indices), class_indices)
    return model


def _convert_to_list(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [str(item) for item in value]


def _build_step(step: Mapping[str, Any]) -> Any:
    if not isinstance(step, Mapping) or not {"name", "from"} <= step.keys():
        raise ValueError(f"each step of the pipeline has the keys name and from, unlike {step!r}")
    return getattr(import_module(step["from"]), step["name"])(**step.get("parameters") or {})


def _check_frequency_classes(input_spec: InputSpec, settings: Settings) -> None:
    if not all(name.replace(".", "", 1).isdecimal() for name in input_spec.classes if name != "rest"):
        raise NotApplicable("An SSVEP pipeline needs classes that are named by their frequency, such as 13 and 17.")
