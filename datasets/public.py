"""`load_trials`, the public entry point for reading data."""

from dataclasses import replace
from typing import Any

import numpy as np

from eegboard._utils.errors import build_unknown_name_error
from eegboard.datasets.cache.data_identity import compute_data_identity
from eegboard.datasets.cache.trial_cache import load_cached_trials
from eegboard.datasets.data_config import DataConfig, get_option_names
from eegboard.datasets.registry import check_trials, resolve_dataset
from eegboard.datasets.trials import Trials


def load_trials(dataset: Any, subjects: Any = None, **options: Any) -> Trials:
    """Read, screen, filter and cut the trials of a dataset, as a run does.

    No protocol is involved, so one short recording or a single class is sufficient. The trials are kept in the cache
    that runs use, and the returned array is a copy.

    Parameters
    ----------
    dataset : str, path, Dataset or DataConfig
        A built-in name, ``"moabb:NAME"``, a directory of recordings, a Python file, a `Dataset` or a `DataConfig`.
    subjects : str or iterable, optional
        Subjects, such as ``"1-8,15"`` or ``[1, 2]``. Default: all.
    **options
        Fields of `DataConfig`, such as `classes`, `window` and `unit`.

    Returns
    -------
    Trials
        `X` has shape (n_trials, n_channels, n_times) and is in µV. Each subject's sessions are in chronological order.

    Raises
    ------
    InputError
        If the data or an option is invalid, or no trial remains.
    """
    for name in options:
        if name not in get_option_names():
            raise build_unknown_name_error("option", name, get_option_names())
    config = dataset if isinstance(dataset, DataConfig) else DataConfig(dataset)
    config = replace(config, subjects=config.subjects if subjects is None else subjects, **options)
    resolved = resolve_dataset(config)
    selected_subjects = resolved.select_subjects(config.subjects)
    cached = load_cached_trials(
        resolved, selected_subjects, compute_data_identity(resolved, selected_subjects).cache_key
    )
    trials = replace(cached.trials, X=cached.signals.read_rows(np.arange(len(cached.trials))))
    check_trials(config, trials)
    return trials
