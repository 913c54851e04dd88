"""What a method is, and all that it may see."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Protocol, overload

import numpy as np
from annotated_types import Ge
from numpy.typing import NDArray

from eegboard.datasets.priors import Prior
from eegboard.datasets.trials import Band, Names, Signals
from eegboard.methods.training.stage_cache import StageCache

Count = Annotated[int, Ge(1)]
Natural = Annotated[int, Ge(0)]
Settings = Mapping[str, Any]


@dataclass(frozen=True)
class TrainingSet:
    """All that a method may see of one fold.

    Attributes
    ----------
    X : ndarray of shape (n_trials, n_channels, n_times)
        The trials, as float32 in µV. For a method that declares a `transform`, the output of that function.
    y : ndarray of str, of shape (n_trials,)
        The class of each trial.
    subject : ndarray of str, of shape (n_trials,)
        The subject of each trial.
    validation : ndarray of bool, of shape (n_trials,)
        The trials on which to stop early and to tune. A method that does neither may fit on them.
    sfreq : float
        The sampling rate in Hz.
    channels : tuple of str
        The channel names.
    candidates : ndarray of str
        The classes to score. In a zero-shot task, none of them is in `y`.
    stimulus : ndarray of str, of shape (n_trials,)
        What each trial showed, as a key into the priors.
    priors : mapping of str to Prior
        The priors that the method declares, by modality.
    seed : int
        The seed for every random generator.
    device : {"cpu", "cuda"}
        The device to train on.
    stages : StageCache
        Storage for the parts of a fit that several settings share.
    paradigm : {"motor-imagery", "p300", "ssvep", "continuous"}
        The dataset's paradigm.
    metric : {"accuracy", "balanced_accuracy", "auc"}
        The task's ranking metric, by which epochs and settings are to be selected.
    """

    X: Signals
    y: Names
    subject: Names
    validation: NDArray[np.bool_]
    sfreq: float
    channels: tuple[str, ...]
    candidates: Names
    stimulus: Names
    priors: Mapping[str, Prior] = field(default_factory=dict)
    seed: int = 0
    device: str = "cpu"
    stages: StageCache = field(default_factory=StageCache)
    paradigm: str = "motor-imagery"
    metric: str = "accuracy"

    def __post_init__(self) -> None:
        inputs = (self.X, self.y, self.subject, self.validation, np.array([self.seed]))
        object.__setattr__(self, "stages", replace(self.stages, inputs=inputs))


class Model(Protocol):
    """What a method returns. `decision_function` may replace `predict_proba`.

    It may also have `curves_` (a value for each epoch, by name), `n_parameters_`, `best_params_`, and `embed(X)`, which
    returns an array of shape (n_trials, n_features). If each class has a point in that space, `anchors_` holds those
    points, with shape (n_classes, n_features).
    """

    @property
    def classes_(self) -> Any:
        """The class name of each column of the scores."""

    def predict_proba(self, X: Signals, /) -> Any:
        """Return the scores of the trials `X`, with shape (n_trials, n_classes)."""


@dataclass(frozen=True)
class InputSpec:
    """What is known of a task before any training: its classes, channels, rate in Hz, trial length and paradigm."""

    classes: tuple[str, ...]
    channels: tuple[str, ...]
    sfreq: float
    n_times: int
    paradigm: str = "motor-imagery"


@dataclass(frozen=True)
class Method:
    """A fit function and what it declares. `method` takes these attributes as keywords.

    Attributes
    ----------
    fit : callable
        A function from a `TrainingSet` and keyword settings to a `Model`.
    name : str
        The name on the leaderboard.
    band : (float, float) or None
        The pass band of its trials in Hz. It narrows the dataset's band and never widens it.
    rate : float or None
        The sampling rate of its trials in Hz.
    priors : tuple of str
        The dataset's modalities that it needs.
    zero_shot : bool
        Whether it can score classes that have no training trials, although it declares no priors.
    adapts : bool
        Whether it reads one subject's unlabelled test trials together. It is then ranked in the adaptive lane.
    trains_on_candidates : bool
        Whether it trains on the pictures or words of the test classes.
    control : bool
        Whether it is a built-in control, which gets no rank.
    precheck : callable or None
        Called with the task's `InputSpec` and the settings before any training. It raises `NotApplicable` or
        `InputError`, or returns a caveat to show beside the scores.
    description, author, reference : str
        Shown on the leaderboard.
    pretraining : str
        The outside data that its weights have seen.
    pretrained_on : tuple of str
        The names, or prefixes of the names, of the datasets among that data. Its rows on those datasets are marked.
    version : int
        Raise it when the scores are meant to change.
    transform : callable or None
        A function `transform(X, sfreq, channels)` with no fitted parameter, which returns one row of features for each
        trial. It is computed once for a task, and its rows replace the trials in training and in prediction.
    adapt_model : callable or None
        A function `adapt_model(model, calibration)` that returns a copy of the fitted model, which it receives, adapted
        to the `TrainingSet` of a new subject's calibration trials. By default a network is fine-tuned, and any other
        method is fitted again with those trials added.
    source : Path or None
        The user's file that defines the method.
    origin : str
        The value of `--method`. It is empty for an object that is defined in a script or a notebook.
    estimator_parameters : mapping
        For a scikit-learn estimator, the parameters that differ from their defaults.
    """

    fit: Callable[..., Any]
    name: str
    band: Band | None = None
    rate: float | None = None
    priors: tuple[str, ...] = ()
    zero_shot: bool = False
    adapts: bool = False
    trains_on_candidates: bool = False
    control: bool = False
    precheck: Callable[[InputSpec, Settings], str | None] | None = None
    description: str = ""
    author: str = ""
    reference: str = ""
    pretraining: str = ""
    pretrained_on: tuple[str, ...] = ()
    version: int = 1
    transform: Callable[[Signals, float, tuple[str, ...]], NDArray[Any]] | None = None
    adapt_model: Callable[[Any, TrainingSet], Any] | None = None
    source: Path | None = None
    origin: str = ""
    estimator_parameters: Settings = field(default_factory=dict, compare=False)

    def __call__(self, train: TrainingSet, **settings: Any) -> Any:
        return self.fit(train, **settings)

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The method's settings: the parameters of `fit` after the first, by name."""
        parameters = list(get_signature(self.fit).parameters.values())[1:]
        variadic_kinds = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
        return {parameter.name: parameter for parameter in parameters if parameter.kind not in variadic_kinds}

    @property
    def has_user_code(self) -> bool:
        """Whether the method is neither built in nor one of braindecode's networks."""
        return self.source is not None or not self.origin


@overload
def method(fit: Callable[..., Any], /, **declared: Any) -> Method: ...
@overload
def method(**declared: Any) -> Callable[[Callable[..., Any]], Method]: ...
def method(fit: Callable[..., Any] | None = None, /, **declared: Any) -> Any:
    """Declare a function as a method. Use it as a decorator, with or without keywords.

    Parameters
    ----------
    fit : callable
        A function from a `TrainingSet` to a fitted model. Its keyword parameters are the method's settings.
    **declared
        Attributes of `Method`, such as `band`, `rate` or `version`. By default, `name` is the function's name with
        hyphens, and `description` is the first line of its docstring.

    Returns
    -------
    Method
    """

    def declare_method(fit: Callable[..., Any]) -> Method:
        description = (inspect.getdoc(fit) or "").partition("\n")[0]
        defaults: dict[str, Any] = {"name": fit.__name__.replace("_", "-"), "description": description}
        return Method(fit, **defaults | declared)

    return declare_method(fit) if fit else declare_method


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function`. An annotation that names an undefined type does not raise an exception."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)
