"""The runs of the gate: those of a user's `suite.toml`, or every built-in method and protocol on simulated data."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from eegboard.benchmark.protocols import PROTOCOLS
from eegboard.benchmark.submission.task_config import MethodSettings, NameList, TaskConfig, TomlTable, read_toml_file
from eegboard.benchmark.synthetic_data import MOTOR_IMAGERY_SPEC, P300_SPEC, SSVEP_SPEC, build_synthetic_dataset
from eegboard.datasets.trials import Trials
from eegboard.methods.contract import InputSpec, Method
from eegboard.methods.registry import get_offline_methods

SUITE_FILE_NAME = "suite.toml"
QUICK_EPOCH_COUNT = 8
QUICK_BATCH_SIZE = 16
# The settings with which a method learns its simulation with every seed, where the two values above do not suffice.
QUICK_SETTING_OVERRIDES: dict[str, dict[str, Any]] = {
    "eegnet": {"patience": 20},  # so that the gate also covers validation, which users' networks rely on
    "shallow-convnet": {"batch_size": 8},
    "eegcct": {"epochs": 5},
    "contrastive": {"epochs": 30, "batch_size": 256},
    "bravl-text": {"epochs": 15, "batch_size": 64, "lr": 0.003},
    "bravl-audio": {"epochs": 15, "batch_size": 64, "lr": 0.003},
}
INPUT_SPEC_BY_METHOD = {
    "xdawn-lr": P300_SPEC,
    "toeplitz-lda": P300_SPEC,
    "cca": SSVEP_SPEC,
    "fbcca": SSVEP_SPEC,
    "trca": SSVEP_SPEC,
}
SMALL_SIM_THINGS = {"seen": 60, "unseen": 50, "repetitions": 4}


class Limits(TomlTable):
    """The limits that each row of a run must meet. None means no limit.

    Attributes
    ----------
    min_accuracy : float or None
        The lowest mean accuracy over subjects, as a fraction.
    max_subject_drop : float or None
        The largest decrease in any subject's accuracy from the reference, as a fraction.
    max_latency_ms : float or None
        The highest median time of a prediction call with one trial, in milliseconds.
    max_model_megabytes : float or None
        The largest size of the fitted model, in megabytes.
    """

    min_accuracy: Annotated[float, Field(ge=0, le=1)] | None = None
    max_subject_drop: Annotated[float, Field(ge=0, le=1)] | None = None
    max_latency_ms: Annotated[float, Field(gt=0)] | None = None
    max_model_megabytes: Annotated[float, Field(gt=0)] | None = None


class SuiteRunConfig(TaskConfig, Limits):
    """One `[[run]]` table: the options of `eegboard run`, and limits."""

    method: NameList = Field(min_length=1)
    set: MethodSettings = Field(default_factory=dict)


class SuiteConfig(TomlTable):
    """The content of `suite.toml`."""

    run: list[SuiteRunConfig] = Field(min_length=1)


@dataclass(frozen=True)
class SuiteRun:
    """One call of `eegboard.evaluate`, described in plain values so that any revision of eegboard can execute it.

    Attributes
    ----------
    dataset : str
        A name or a path.
    methods, protocols : list of str
        With no protocols, the dataset's default protocols run.
    arguments : dict
        Further keyword arguments of `evaluate`, such as `subjects`.
    data_options, settings : dict
        The fields of `DataConfig` that are set, and the settings of the methods.
    generator : dict or None
        For a generated dataset, the description from which `driver.build_dataset` builds it.
    limits : Limits
    """

    dataset: str
    methods: list[str]
    protocols: list[str] = field(default_factory=list)
    arguments: dict[str, Any] = field(default_factory=dict)
    data_options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    generator: dict[str, Any] | None = None
    limits: Limits = field(default_factory=Limits)

    @property
    def options(self) -> dict[str, Any]:
        """The options that select trials, by their keys in `suite.toml`."""
        return {"dataset": self.dataset} | self.arguments | self.data_options


def read_suite_runs(path: Path) -> list[SuiteRun]:
    """Return a run for each dataset of each `[[run]]` table of the file `path`. Raises `InputError` if invalid."""
    runs = []
    for config in read_toml_file(SuiteConfig, path).run:
        arguments = config.model_dump(include={"subjects", "shots"}, exclude_none=True)
        limits = Limits(**config.model_dump(include=set(Limits.model_fields)))
        methods = list(dict.fromkeys(config.method))
        for dataset in config.dataset:
            run = SuiteRun(dataset, methods, config.protocol, arguments, config.data_options, config.set, None, limits)
            if run not in runs:
                runs.append(run)
    return runs


def build_builtin_runs(data_directory: Path, method_names: list[str] | None = None) -> list[SuiteRun]:
    """Build the suite that runs each built-in method on a signal that it learns in a few epochs, and each protocol.

    Parameters
    ----------
    data_directory : Path
        An existing directory, to which the synthetic trials are written.
    method_names : list of str, optional
        The built-in methods to include. By default, all. Those that need pretrained weights are never included.

    Returns
    -------
    list of SuiteRun
    """
    methods = [method for name, method in get_offline_methods().items() if not method_names or name in method_names]
    runs = []
    for input_spec in (MOTOR_IMAGERY_SPEC, P300_SPEC, SSVEP_SPEC):
        matching_methods = [
            method
            for method in methods
            if not method.priors and INPUT_SPEC_BY_METHOD.get(method.name, MOTOR_IMAGERY_SPEC) == input_spec
        ]
        runs.append(_build_generated_run(_write_synthetic_trials(input_spec, data_directory), matching_methods))
    zero_shot_methods = [method for method in methods if method.priors]
    runs.append(_build_generated_run({"name": "sim-things", "sim_things": SMALL_SIM_THINGS}, zero_shot_methods))

    # `sim-motor` is continuous, so these rows also cover the filtering and the cutting of recordings.
    decoding_protocols = [name for name in PROTOCOLS if not name.startswith("zero-shot")]
    tangent_names = [method.name for method in methods if method.name == "tangent-lr"]
    runs.append(SuiteRun("sim-motor", tangent_names, decoding_protocols, {"subjects": "1-3"}))
    # A network is fine-tuned on the calibration trials, which is other code than refitting an estimator.
    network_methods = [method for method in methods if method.name == "eegnet"]
    calibration_run = _build_generated_run(_write_synthetic_trials(MOTOR_IMAGERY_SPEC, data_directory), network_methods)
    runs.append(replace(calibration_run, protocols=["calibration"], arguments={"shots": [5]}))
    zero_shot_protocols = [name for name in PROTOCOLS if name.startswith("zero-shot") and name != "zero-shot-50"]
    ridge_names = [method.name for method in methods if method.name == "ridge"]
    runs.append(SuiteRun("sim-things", ridge_names, zero_shot_protocols, {"subjects": "1"}))
    return [run for run in runs if run.methods]


def get_quick_settings(method: Method) -> dict[str, Any]:
    """Return the settings with which a built-in `method` learns the synthetic data in a few seconds."""
    settings: dict[str, Any] = {name: QUICK_EPOCH_COUNT for name in method.parameters if name.endswith("epochs")}
    if "batch_size" in method.parameters:
        settings["batch_size"] = QUICK_BATCH_SIZE
    return settings | QUICK_SETTING_OVERRIDES.get(method.name, {})


def _build_generated_run(generator: dict[str, Any], methods: list[Method]) -> SuiteRun:
    settings = {
        f"{method.name}.{name}": value for method in methods for name, value in get_quick_settings(method).items()
    }
    return SuiteRun(generator["name"], [method.name for method in methods], settings=settings, generator=generator)


def _write_synthetic_trials(input_spec: InputSpec, data_directory: Path) -> dict[str, Any]:
    """Write each subject's trials to a file, and return the description that `driver.build_dataset` reads."""
    # Blank trials keep the accuracy below 1, so that a leak of test trials can raise it.
    dataset = build_synthetic_dataset(input_spec, trial_count=96, blank_fraction=0.2)
    trial_files = {}
    for subject in dataset.subjects:
        (trials,) = dataset.read(subject)
        assert isinstance(trials, Trials)
        path = data_directory / f"{dataset.name}-{subject}.npz"
        np.savez(path, X=trials.X, label=trials.label)
        trial_files[subject] = str(path)
    return {
        "name": dataset.name,
        "trial_files": trial_files,
        "sfreq": input_spec.sfreq,
        "channels": input_spec.channels,
        "window": dataset.window,
        "paradigm": dataset.paradigm,
        "options": dict(dataset.options),
    }
