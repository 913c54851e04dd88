"""Resolution of a `DataConfig` to a `Dataset`."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from eegboard._utils.code.user_modules import load_python_file
from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard.datasets import sim_things
from eegboard.datasets.builtin import eegmat, eegmmi, moabb_adapter, muse_p300, ssvep_exo, things
from eegboard.datasets.data_config import DataConfig, format_flag
from eegboard.datasets.dataset import Dataset, choose_default_protocols
from eegboard.datasets.naming import get_event_key
from eegboard.datasets.paradigms import PARADIGMS
from eegboard.datasets.simulated import motor
from eegboard.datasets.trials import Trials, get_unique_values

MODULES = (motor, sim_things, eegmmi, moabb_adapter, eegmat, ssvep_exo, muse_p300, things)
DATASETS = {dataset.name: dataset for module in MODULES for dataset in module.DATASETS}

COMMON_OPTIONS = ("window", "band", "pick_channels", "drop_channels", "train_dataset", "moabb_compatible")
MOABB_OPTIONS = (*COMMON_OPTIONS, "classes", "unit")
IN_MEMORY_OPTIONS = (*MOABB_OPTIONS, "paradigm", "session_order")
MIN_SUBJECT_COUNTS = {"loso": 2, "calibration": 2, "subject-kfold": 5}
# MOABB's windows, in seconds after the cue, for the built-in datasets whose default window differs from it.
MOABB_WINDOWS = {"eegmmi": (0.0, 3.0), "bcic-2b": (0.0, 4.5), "ssvep-exo": (2.0, 4.0)}


def resolve_dataset(config: DataConfig) -> Dataset:
    """Return the dataset that `config` specifies, with its options applied.

    Parameters
    ----------
    config : DataConfig
        `config.dataset` is a built-in name, ``"moabb:NAME"``, a directory, a Python file or a `Dataset`.

    Returns
    -------
    Dataset
        Its `subjects` are all subjects, and its `protocols` suit `config.subjects`. Options that change the trials
        are recorded in its `options`, and so change its version.

    Raises
    ------
    InputError
        If the dataset or a subject does not exist, or an option does not apply to the dataset.
    """
    source = config.dataset
    if not isinstance(source, str | Dataset):
        raise InputError(f"dataset must be a name, a path or an eegboard.Dataset, got {type(source).__name__}.")
    if isinstance(source, str) and is_directory_source(source):
        from eegboard.datasets.io.directory import build_directory_dataset

        dataset = build_directory_dataset(Path(source).expanduser(), config)
    elif isinstance(source, str) and source.startswith("moabb:"):
        check_options(config, MOABB_OPTIONS, source)
        dataset = moabb_adapter.build_moabb_dataset(source.removeprefix("moabb:"), config)
    else:
        dataset = source if isinstance(source, Dataset) else _load_declared_dataset(source)
        check_options(config, COMMON_OPTIONS, dataset.name)
    return apply_common_options(dataset, config)


def is_directory_source(name: str) -> bool:
    """Return whether `--dataset name` means a directory of recordings, or a single recording."""
    path = Path(name).expanduser()
    if not name or name in DATASETS:
        return False
    if path.is_file() and path.suffix != ".py":
        from eegboard.datasets.io.layout import is_recording

        return is_recording(path)
    return path.is_dir()


def check_options(config: DataConfig, supported_options: Collection[str], dataset_name: str) -> None:
    """Raise `InputError` if `config` sets an option that is not among `supported_options`."""
    for name in config.options:
        if name not in supported_options:
            sources = "a directory or moabb:NAME" if name in MOABB_OPTIONS else "a directory"
            raise InputError(f"{format_flag(name)} is for {sources}, and {dataset_name} declares its own.")


def apply_common_options(dataset: Dataset, config: DataConfig) -> Dataset:
    """Return `dataset` with the band, window and channels of `config`, and protocols that suit its subjects."""
    changes: dict[str, Any] = {}
    if config.moabb_compatible:
        changes.update(band=PARADIGMS[dataset.paradigm].moabb_band, causal_filter=False)
        for prefix, window in MOABB_WINDOWS.items():
            if dataset.name in DATASETS and dataset.name.startswith(prefix):
                changes["window"] = window
    for name in ("window", "band", "pick_channels", "drop_channels"):
        if getattr(config, name):
            changes[name] = getattr(config, name)
    if changes:
        changes["options"] = {**dataset.options, **changes}
    if "window" in changes and dataset.epoch_start is None:
        changes["epoch_start"] = dataset.window[0]
    protocols = _filter_protocols(dataset, len(dataset.select_subjects(config.subjects)))
    if protocols != tuple(dataset.protocols):
        changes["protocols"] = protocols
    return replace(dataset, **changes) if changes else dataset


def check_trials(config: DataConfig, trials: Trials) -> None:
    """Raise `InputError` if a class in `config.classes` has no trial.

    Parameters
    ----------
    config : DataConfig
    trials : Trials
        The trials of all selected subjects.
    """
    label_keys = {get_event_key(label) for label in get_unique_values(trials.label)}
    source = config.dataset if isinstance(config.dataset, str) else "The dataset"
    for class_name in config.class_by_event.values():
        if get_event_key(class_name) not in label_keys:
            raise InputError(" ".join([f"{source} has no trial of the class {class_name!r}.", *trials.notes[:2]]))


def _load_declared_dataset(name: str) -> Dataset:
    if name in DATASETS:
        return DATASETS[name]
    path = Path(name).expanduser()
    if name.endswith(".py"):
        datasets = {value for value in vars(load_python_file(path)).values() if isinstance(value, Dataset)}
        if len(datasets) != 1:
            raise InputError(f"{name} must define one eegboard.Dataset, and it defines {len(datasets)}.")
        return datasets.pop()
    if path.is_file():
        raise InputError(f"{name} is neither a recording nor a Python file. Give --dataset a directory of recordings.")
    if len(path.parts) > 1:
        raise InputError(f"There is no file or directory {name}.")
    raise build_unknown_name_error("dataset", name, DATASETS)


def _filter_protocols(dataset: Dataset, subject_count: int) -> tuple[str, ...]:
    """Return the dataset's default protocols that can run on `subject_count` subjects, or a substitute."""
    protocols = []
    for protocol in dataset.protocols:
        if protocol == "subject-kfold" and subject_count < MIN_SUBJECT_COUNTS[protocol]:
            protocol = "loso"
        if subject_count >= MIN_SUBJECT_COUNTS.get(protocol, 1) and protocol not in protocols:
            protocols.append(protocol)
    return tuple(protocols) or choose_default_protocols([1] * subject_count, dataset.paradigm)
