"""`eegboard check`: a method against the contract, on simulated trials."""

import copy
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from eegboard._utils.errors import InputError, NotApplicable
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.execution.scoring import BatchDependenceError, ContractError, predict_class_scores
from eegboard.benchmark.planning.experiment import Experiment, build_input_spec, plan_experiments
from eegboard.benchmark.planning.task import Task
from eegboard.benchmark.protocols import find_protocol
from eegboard.benchmark.synthetic_data import (
    MOTOR_IMAGERY_SPEC,
    P300_SPEC,
    SSVEP_SPEC,
    build_synthetic_dataset,
    build_synthetic_zero_shot_dataset,
)
from eegboard.methods.contract import InputSpec, Method, Settings, TrainingSet

SHORT_EPOCH_COUNT = 2  # enough to draw every kind of random number that a fit draws
SIGNIFICANCE_LEVEL = 1e-3  # the probability that guessing passes for learning, or is reported as a leak
TRIALS_PER_CLASS = 32
# A method that is configured for few epochs on many trials takes too few steps on so few trials, and is retried.
RETRY_TRIALS_PER_CLASS = 256
RETRY_EPOCH_COUNT = 5
# Multiclass CSP ranks its filters by an approximation that holds only for small differences in variance.
RETRY_AMPLITUDES = (1.0, 0.2)
MAX_CLASS_COUNT = 5
DEFAULT_INPUT_SPECS = (MOTOR_IMAGERY_SPEC, SSVEP_SPEC, P300_SPEC)
THREE_CLASS_SPEC = replace(MOTOR_IMAGERY_SPEC, classes=("feet", "left_hand", "right_hand"))
FIT_RULE = "fits, and gives a finite score for each trial and class"


@dataclass(frozen=True)
class Finding:
    """The outcome of one rule.

    Attributes
    ----------
    rule : str
    status : {"ok", "failed", "skipped"}
    detail : str
        What was observed and, for a failure, how to fix it.
    """

    rule: str
    status: Literal["ok", "failed", "skipped"]
    detail: str = ""


@dataclass(frozen=True)
class _ObservedFit:
    model: Any
    scores: NDArray[np.float32]
    correct_count: int
    chance_level: float
    modified_inputs: list[str]
    dependence_error: str

    @property
    def is_above_chance(self) -> bool:
        return bool(binom.sf(self.correct_count - 1, len(self.scores), self.chance_level) < SIGNIFICANCE_LEVEL)

    def format_score(self) -> str:
        expected_count = self.chance_level * len(self.scores)
        return f"{self.correct_count} of {len(self.scores)} right, where guessing gets {expected_count:.0f}"


def check_method(
    method: Method, settings: Settings, input_spec: InputSpec | None = None, device: str = "auto"
) -> list[Finding]:
    """Fit a method on simulated trials, once in full and twice briefly, and return a finding for each rule.

    Parameters
    ----------
    method : Method
    settings : mapping
        All settings of the method.
    input_spec : InputSpec, optional
        The channels, rate, length, classes and paradigm of the trials. By default, the first of `DEFAULT_INPUT_SPECS`
        to which the method applies.
    device : {"auto", "cpu", "cuda"}

    Returns
    -------
    list of Finding

    Raises
    ------
    NotApplicable
        If the method applies to none of the simulations.
    """
    input_specs = [input_spec] if input_spec else DEFAULT_INPUT_SPECS
    short_settings = _limit_epochs(settings, SHORT_EPOCH_COUNT)
    experiment = _plan_experiment(method, settings, input_specs, device)
    shuffled_experiment = _plan_experiment(method, short_settings, input_specs, device, shuffled=True)
    try:
        full_fit = _observe_fit(experiment)
        retry_settings = _limit_epochs(settings, RETRY_EPOCH_COUNT)
        for amplitude in RETRY_AMPLITUDES:
            if full_fit.is_above_chance or method.priors or method.origin == "chance":
                break
            full_fit = _observe_fit(
                _plan_experiment(method, retry_settings, input_specs, device, RETRY_TRIALS_PER_CLASS, amplitude)
            )
        shuffled_fits = [_observe_fit(shuffled_experiment) for _ in range(2)]
        if input_spec is None and hasattr(full_fit.model, "predict") and not hasattr(full_fit.model, "predict_proba"):
            _check_three_classes(method, short_settings, device)
    except (Exception, SystemExit) as error:
        return [Finding(FIT_RULE, "failed", _describe_error(error, experiment))]
    return [Finding(FIT_RULE, "ok"), *_evaluate_rules(method, full_fit, *shuffled_fits)]


def get_input_spec(task: Task) -> InputSpec:
    """Return the `InputSpec` of `task`, with two default classes if its own are subjects or too many."""
    prepared = task.prepare_trials()
    input_spec = build_input_spec(task, prepared)
    if prepared.info.target == "label" and len(input_spec.classes) <= MAX_CLASS_COUNT:
        return input_spec
    default_spec = next(
        (spec for spec in DEFAULT_INPUT_SPECS if spec.paradigm == input_spec.paradigm), MOTOR_IMAGERY_SPEC
    )
    return replace(input_spec, classes=default_spec.classes)


def _evaluate_rules(
    method: Method, full_fit: _ObservedFit, shuffled_fit: _ObservedFit, repeated_fit: _ObservedFit
) -> Iterator[Finding]:
    rule = "leaves its inputs unchanged"
    if full_fit.modified_inputs:
        names = " and ".join(full_fit.modified_inputs)
        yield Finding(rule, "failed", f"It wrote to {names}. Work on a copy: `X = X - mean`, not `X -= mean`.")
    else:
        yield Finding(rule, "ok")

    rule = "gives the same scores for the same seed"
    if np.allclose(shuffled_fit.scores, repeated_fit.scores, rtol=1e-5, atol=1e-6):
        yield Finding(rule, "ok")
    else:
        advice = (
            "Two fits differ. Seed each generator from `train.seed`, as in `np.random.default_rng(train.seed)`, "
            "and build the model inside the function, so that no state persists from one fit to the next."
        )
        yield Finding(rule, "failed", advice)

    rule = "learns a planted signal"
    if method.origin == "chance":
        yield Finding(rule, "skipped", "It is the control that guesses.")
    elif full_fit.is_above_chance:
        yield Finding(rule, "ok", full_fit.format_score())
    else:
        advice = (
            "Fit on `train.X` and `train.y` row for row, give the columns in the order of `classes_`, preprocess test "
            "trials like training trials, and check the band, the learning rate and the epochs."
        )
        yield Finding(rule, "failed", f"{full_fit.format_score()}. {advice}")

    rule = "stays at chance on shuffled labels"
    if shuffled_fit.is_above_chance:
        advice = "The signals are independent of the labels. Use only `train` and the trials to score."
        yield Finding(rule, "failed", f"{shuffled_fit.format_score()}. {advice}")
    else:
        yield Finding(rule, "ok", shuffled_fit.format_score())

    rule = "scores each trial independently of the others"
    if method.adapts:
        yield Finding(rule, "skipped", "It declares adapts=True.")
    elif dependence_error := full_fit.dependence_error or shuffled_fit.dependence_error:
        yield Finding(rule, "failed", dependence_error)
    else:
        yield Finding(rule, "ok")


def _limit_epochs(settings: Settings, max_epoch_count: int) -> Settings:
    limited_settings = dict(settings)
    for name, value in settings.items():
        if name.endswith("epochs") and (value is None or (type(value) is int and value > max_epoch_count)):
            limited_settings[name] = max_epoch_count
    return limited_settings


def _plan_experiment(
    method: Method,
    settings: Settings,
    input_specs: Sequence[InputSpec],
    device: str,
    trials_per_class: int = TRIALS_PER_CLASS,
    amplitude: float = 1.0,
    shuffled: bool = False,
) -> Experiment:
    """Return the method's experiment on the first simulation to which it applies."""
    if method.priors:
        datasets = [build_synthetic_zero_shot_dataset(method.priors, shuffled)]
    else:
        datasets = [
            build_synthetic_dataset(
                spec, trials_per_class * len(spec.classes), broadband=True, shuffled=shuffled, amplitude=amplitude
            )
            for spec in input_specs
        ]
    skip_reasons = []
    for dataset in datasets:
        task = Task(dataset, find_protocol(dataset.protocols[0]), tuple(dataset.subjects))
        (experiment,) = plan_experiments(task, method, settings, [0], device)
        if not experiment.skip_reason:
            return experiment
        skip_reasons.append(experiment.skip_reason)
    raise NotApplicable(f"{method.name} cannot be checked. {skip_reasons[0]} Name a --dataset that suits it.")


def _check_three_classes(method: Method, settings: Settings, device: str) -> None:
    """Raise `ContractError` for decision values that have a column for each pair of classes, which two cannot show."""
    try:
        _observe_fit(_plan_experiment(method, settings, [THREE_CLASS_SPEC], device))
    except ContractError:
        raise
    except Exception:  # a method need not support three classes
        return


def _observe_fit(experiment: Experiment) -> _ObservedFit:
    """Run the first fold as the runner does, with its probes, and record what the method did to its inputs."""
    models: list[Any] = []
    modified_inputs: list[str] = []

    def fit_on_copy(train: TrainingSet, **settings: Any) -> Any:
        train_copy = copy.deepcopy(train)
        models.append(experiment.method(train_copy, **settings))
        modified_inputs[:] = _find_modified_inputs(train, train_copy)
        return models[-1]

    job = experiment.build_job(0)
    job = replace(job, method=replace(job.method, fit=fit_on_copy), is_first=False)
    try:
        scores, dependence_error = run_fold(job).scores, ""
    except BatchDependenceError as error:  # the other rules need scores, which a fit without the probe gives
        scores, dependence_error = run_fold(replace(job, method=replace(job.method, adapts=True))).scores, str(error)
    X = job.signals.read_rows(job.test)
    with suppress(ContractError):
        predict_class_scores(models[-1], X, job.input_spec.classes)
    if not np.array_equal(X, job.signals.read_rows(job.test)):
        modified_inputs.append("the trials that it scores")
    y = experiment.prepared.info.y[job.test]
    correct_count = int(np.count_nonzero(scores.argmax(axis=1) == y))
    chance_level = float(np.bincount(y).max() / len(y))
    return _ObservedFit(models[-1], scores, correct_count, chance_level, modified_inputs, dependence_error)


def _find_modified_inputs(train: TrainingSet, train_copy: TrainingSet) -> Iterator[str]:
    for name, value in vars(train).items():
        if isinstance(value, np.ndarray) and not np.array_equal(value, getattr(train_copy, name)):
            yield f"`train.{name}`"
    for name, prior in train.priors.items():
        if not np.array_equal(prior.features, train_copy.priors[name].features):
            yield f"the {name} prior"


def _describe_error(error: BaseException, experiment: Experiment) -> str:
    if isinstance(error, ContractError):
        return str(error)
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    if source := experiment.method.source:
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(source.resolve())
        ]
        if frames:
            message += f" (at {source.name}, line {frames[-1].lineno})"
    _, channel_count, sample_count = experiment.prepared.cached.trials.X.shape
    class_count = len(experiment.prepared.info.classes)
    return (
        f"{message}\nThe trials are (trial, {channel_count} channels, {sample_count} samples), of {class_count} "
        "classes. Take shapes from `train`, or name a --dataset to borrow its layout."
    )
