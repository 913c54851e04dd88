"""`eegboard fit`, in Python."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eegboard._utils.errors import InputError
from eegboard._utils.terminal import configure_logging
from eegboard.benchmark.execution.job import Failure
from eegboard.benchmark.execution.runner import create_executor, log_failure
from eegboard.benchmark.planning.overview import log_data_overview
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.protocols.custom import select_validation_trials
from eegboard.benchmark.protocols.protocol import Fold, Protocol
from eegboard.benchmark.results.store import check_writable
from eegboard.datasets.trials import Trials
from eegboard.methods.contract import Settings


class FitError(RuntimeError):
    """The method raised an exception, or its model cannot be saved."""


def fit_model(
    dataset: Any,
    method: Any,
    path: str | Path,
    *,
    settings: Settings | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Path:
    """Train a method on all trials of a dataset, and save the model with its preprocessing.

    Parameters
    ----------
    dataset : str, path, Dataset or DataConfig
    method : str, path, callable, estimator or torch module
        Exactly one method.
    path : str or Path
        The file to write, which `load_model` reads.
    settings : mapping, optional
        Values of the method's settings. A value such as ``"0.001..0.1:log"`` is searched for.
    seed : int, default 0
    device : {"auto", "cpu", "cuda"}, default "auto"

    Returns
    -------
    Path

    Raises
    ------
    InputError
        If the input is invalid.
    FitError
        If the method fails.
    """
    configure_logging()
    path = Path(path)
    check_writable(path.parent)
    protocol = Protocol("all-trials", _split_all_trials, checks_leaks=False)
    experiments = build_experiments([dataset], [protocol], [method], seeds=[seed], settings=settings, device=device)
    if len(experiments) != 1:
        raise InputError(f"fit takes one method, got {', '.join(item.method.name for item in experiments)}.")
    log_data_overview(experiments)
    experiment = replace(experiments[0], saves_models=True)
    with closing(create_executor(jobs=1)) as executor:
        executor.open(1, experiment.prepared.cached.trials.X.nbytes, [experiment.device])
        output = executor.run_job(experiment.build_job(0))
    if isinstance(output, Failure):
        log_failure(experiment, 0, output)
        raise FitError(output.message)
    if output.serialized_model is None:
        raise FitError(f"The model of {experiment.method.name} cannot be pickled.")
    experiment.write_model(0, output.serialized_model, path)
    return path


def _split_all_trials(trials: Trials) -> list[Fold]:
    """Return one fold that trains on all trials. It scores them only to check the model's contract."""
    indices = np.arange(len(trials))
    train, validation = select_validation_trials(trials, indices, indices[:0])
    return [Fold.create_without_calibration("all", train, validation, indices)]
