"""Resolution of what a user names to tasks and experiments. All input that can be refused is refused here."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from eegboard._utils.errors import InputError, NotApplicable
from eegboard.benchmark.execution.device import resolve_device
from eegboard.benchmark.planning.cross_dataset import convert_to_cross_dataset_protocol, resolve_training_data
from eegboard.benchmark.planning.experiment import Experiment, PreloadCallback, plan_experiments
from eegboard.benchmark.planning.task import Task
from eegboard.benchmark.planning.variants import expand_grid
from eegboard.benchmark.protocols import find_protocol, set_shots
from eegboard.benchmark.protocols.moabb_compatible import convert_to_moabb_protocol
from eegboard.benchmark.protocols.protocol import Protocol
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.registry import check_trials, resolve_dataset
from eegboard.methods.contract import Settings
from eegboard.methods.registry import DEFAULT_METHODS, load_methods

DEFAULT_DATASET = "sim-motor"
Subjects = str | Iterable[str | int] | None

logger = logging.getLogger(__name__)


def build_experiments(
    datasets: Sequence[str | Dataset | DataConfig] = (),
    protocols: Sequence[Any] = (),
    methods: Sequence[Any] = (),
    subjects: Subjects = None,
    seeds: Iterable[int] = (0,),
    settings: Settings | None = None,
    device: str = "auto",
    options: Mapping[str, Any] | None = None,
    *,
    shots: int | Iterable[int] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    device_resolver: Callable[[str], str] = resolve_device,
    preload_callback: PreloadCallback | None = None,
) -> list[Experiment]:
    """Return an experiment for each dataset, protocol, method and seed. An empty argument takes its default.

    Parameters
    ----------
    datasets, protocols, methods : sequence
        Names or objects.
    subjects : str, iterable or None
    seeds : iterable of int
    settings : mapping or None
        Values by KEY or METHOD.KEY. A `SearchRange`, or its text, is searched for in each fold.
    device : {"auto", "cpu", "cuda"}
    options : mapping or None
        Fields of `DataConfig`, for all `datasets`.
    shots : int, iterable of int or None
        Calibration sizes. They make `calibration` the default protocol.
    grid : mapping or None
        Several values by KEY or METHOD.KEY. Each combination gives an experiment.
    device_resolver : callable
        Resolves `device` on the machine that will run the folds.
    preload_callback : callable or None
        Receives a method's libraries before recordings are read.

    Raises
    ------
    InputError
        If an argument is invalid, or if nothing that it names can run.
    """
    if device != "auto" or device_resolver is not resolve_device:  # locally, "auto" is resolved only if it is needed
        device = device_resolver(device)
    loaded_methods = load_methods(_remove_duplicates(methods or DEFAULT_METHODS))
    variants = expand_grid(loaded_methods, settings or {}, grid or {})
    seeds = _remove_duplicates(seeds)
    if not seeds:
        raise InputError("seeds must hold at least one seed.")
    experiments: list[Experiment] = []
    incompatible_tasks: dict[Task, NotApplicable] = {}
    for task in build_tasks(datasets, protocols, subjects, options, shots):
        try:
            for method, values in variants:
                experiments += plan_experiments(task, method, values, seeds, device, preload_callback)
        except NotApplicable as error:
            incompatible_tasks[task] = error
    _report_incompatible_tasks(incompatible_tasks, experiments, are_protocols_named=bool(protocols))
    if all(experiment.skip_reason for experiment in experiments):
        first = experiments[0]
        raise NotApplicable(f"{first.method.name} cannot run on {first.task.dataset.name}. {first.skip_reason}")
    return [experiment for experiment in experiments if methods or not experiment.skip_reason]


def build_tasks(
    datasets: Sequence[str | Dataset | DataConfig] = (),
    protocols: Sequence[Any] = (),
    subjects: Subjects = None,
    options: Mapping[str, Any] | None = None,
    shots: int | Iterable[int] | None = None,
) -> list[Task]:
    """Return a task for each dataset and protocol. The parameters are those of `build_experiments`."""
    named_protocols = [find_protocol(protocol) for protocol in _remove_duplicates(protocols)]
    if shots is not None:
        named_protocols = _apply_shots(named_protocols or [find_protocol("calibration")], shots)
    subjects = DataConfig(subjects=subjects).subjects  # an iterator is consumed once
    tasks = []
    for source in _remove_duplicates(datasets or [DEFAULT_DATASET]):
        config = merge_data_config(source, subjects, options or {})
        tasks += _build_dataset_tasks(config, named_protocols)
    return tasks


def _build_dataset_tasks(config: DataConfig, named_protocols: Sequence[Protocol]) -> list[Task]:
    dataset = resolve_dataset(config)
    origin = config.dataset if isinstance(config.dataset, str) else ""
    subjects = dataset.select_subjects(config.subjects)
    training_data = resolve_training_data(config.train_dataset, dataset, subjects) if config.train_dataset else None
    default_names = ["subject-kfold"] if training_data else dataset.protocols
    tasks = []
    for protocol in named_protocols or map(find_protocol, default_names):
        if training_data:
            protocol = convert_to_cross_dataset_protocol(protocol, training_data, dataset, subjects)
        elif not dataset.causal_filter:
            protocol = convert_to_moabb_protocol(protocol)
        tasks.append(Task(dataset, protocol, subjects, origin, config.options, training_data))
    if config.classes:
        check_trials(config, tasks[0].load_trials().trials)
    return tasks


def _apply_shots(protocols: Sequence[Protocol], shots: int | Iterable[int]) -> list[Protocol]:
    if not any(protocol.shots for protocol in protocols):
        raise InputError(f"--shots is for the protocol calibration, got {', '.join(item.name for item in protocols)}.")
    return [set_shots(protocol, shots) if protocol.shots else protocol for protocol in protocols]


def merge_data_config(source: Any, subjects: Subjects, options: Mapping[str, Any]) -> DataConfig:
    """Return `source`, a dataset or a `DataConfig`, with `subjects` and `options`. Setting one twice is an error."""
    config = source if isinstance(source, DataConfig) else DataConfig(source)
    changes = {name: value for name, value in {**options, "subjects": subjects}.items() if value is not None}
    for name in changes:
        if getattr(config, name, None):
            raise InputError(f"{name} is given both in the DataConfig and as an argument. Give it once.")
    return replace(config, dataset=DEFAULT_DATASET if config.dataset is None else config.dataset, **changes)


def _report_incompatible_tasks(
    errors: Mapping[Task, NotApplicable], experiments: Sequence[Experiment], are_protocols_named: bool
) -> None:
    """A task is skipped if its dataset and its protocol each run in another task. Otherwise its error is raised."""
    for task, error in errors.items():
        is_protocol_unused = all(experiment.task.protocol.name != task.protocol.name for experiment in experiments)
        is_dataset_unused = all(experiment.task.dataset is not task.dataset for experiment in experiments)
        if is_dataset_unused or (are_protocols_named and is_protocol_unused):
            raise error
    for error in errors.values():
        logger.warning("Skipped: %s", error)


def _remove_duplicates(values: Iterable[Any]) -> list[Any]:
    """Strings and integers are compared by value, and other objects by identity."""
    by_key = {value if isinstance(value, str | Integral) else ("object", id(value)): value for value in values}
    return list(by_key.values())
