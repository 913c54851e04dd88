"""`eegboard run`, in Python."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eegboard._utils.errors import InputError
from eegboard._utils.terminal import configure_logging
from eegboard.benchmark.execution.debugging import run_without_saving
from eegboard.benchmark.execution.device import resolve_device
from eegboard.benchmark.execution.runner import ExperimentOutput, create_executor, run_experiments
from eegboard.benchmark.planning.overview import log_data_overview
from eegboard.benchmark.planning.request import build_experiments, build_tasks, merge_data_config
from eegboard.benchmark.planning.variants import add_search_ranges
from eegboard.benchmark.protocols import find_protocol, set_shots, split_trials
from eegboard.benchmark.protocols.protocol import Fold
from eegboard.benchmark.results import store, tracking
from eegboard.benchmark.results.result import Result
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.io import in_memory
from eegboard.datasets.trials import Trials
from eegboard.leaderboard.site.build import build_site
from eegboard.leaderboard.tables.result_list import ResultList
from eegboard.methods.contract import Settings


class OutputList(ResultList[ExperimentOutput]):
    """The outputs of `evaluate`, with the tables and figures of `ResultList`."""

    def get_results(self) -> list[Result]:
        """Return the `Result` of each output."""
        return [output.result for output in self]


def evaluate(
    dataset: Any = None,
    protocol: Any = None,
    method: Any = None,
    *,
    subjects: str | Iterable[str | int] | None = None,
    seeds: Iterable[int] = (0,),
    settings: Settings | None = None,
    jobs: int | None = None,
    device: str = "auto",
    time_limit: float | None = None,
    scheduler: str | None = None,
    classes: str | Sequence[str] | None = None,
    window: tuple[float, float] | None = None,
    unit: str | None = None,
    table: Any = None,
    sfreq: float | None = None,
    channels: Sequence[str] | None = None,
    name: str = "own-data",
    out: str | Path = "eegboard-out",
    shots: int | Iterable[int] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    tune: Mapping[str, Any] | None = None,
    n_iter: int | None = None,
    save_models: bool = False,
    debug: bool = False,
    fold: str | int | None = None,
) -> OutputList:
    """Run methods on tasks, save the results, log them to MLflow and rebuild the site.

    Parameters
    ----------
    dataset : str, path, Dataset, DataConfig, mne.Epochs, ndarray or list, optional
        One dataset or several. Data in memory is MNE Epochs (one object, a list, or a mapping from subjects), or an
        array of shape (n_trials, n_channels, n_times) in µV. A `DataConfig` holds any of these with all data options.
        The default is the simulated ``"sim-motor"``.
    protocol : str, Protocol or list, optional
        The default is the dataset's usual protocols.
    method : str, path, callable, estimator, torch module or list, optional
        The default is a set of baselines.
    subjects : str or iterable, optional
        Such as ``"1-8,15"`` or ``[1, 2]``. The default is all.
    seeds : iterable of int, default (0,)
    settings : mapping, optional
        Values of the methods' settings, by KEY or METHOD.KEY.
    jobs : int, optional
        The number of folds to run at once. The default is one for each core.
    device : {"auto", "cpu", "cuda"}, default "auto"
    time_limit : float, optional
        The seconds that one fold may take.
    scheduler : str, optional
        The address of a Dask scheduler to run the folds on.
    classes, window, unit : optional
        The same as those fields of `DataConfig`.
    table : DataFrame or mapping, optional
        For data in memory, a row for each trial with the columns label, subject, session, run and trial. Only an
        array needs label. For Epochs, the default is their metadata.
    sfreq : float, optional
        The sampling rate of an array, in Hz.
    channels : sequence of str, optional
        The channel names of an array.
    name : str, default "own-data"
        What the results call data in memory.
    out : str or path, default "eegboard-out"
        The output directory.
    shots : int or iterable of int, optional
        The numbers of calibration trials for each class, under the protocol ``"calibration"``.
    grid : mapping, optional
        Several values for some settings. Each combination gives a result.
    tune : mapping, optional
        A range for some settings, as ``(low, high)``, ``(low, high, "log")`` or ``"LOW..HIGH:log"``. They are searched
        inside each fold, on its training trials alone. Integer bounds give integers.
    n_iter : int, optional
        The number of candidates in each fold's search. The default is 20.
    save_models : bool, default False
        Whether to keep each fold's model, for `Result.load_model`.
    debug : bool, default False
        Whether to run in this process, where breakpoints work and exceptions propagate. Nothing is written.
    fold : str or int, optional
        The name of the only fold to run. Nothing is written.

    Returns
    -------
    OutputList
        An `ExperimentOutput` for each task, method, set of settings and seed, with tables and figures of them all.

    Raises
    ------
    InputError
        If the input is invalid. It is raised before any training.
    """
    configure_logging()
    output_directory = Path(out)
    options = {"classes": classes, "window": window, "unit": unit}
    sources = [dataset] if _is_in_memory(dataset) else _convert_to_list(dataset) or [None]
    configs = [merge_data_config(source, subjects, options) for source in sources]
    configs = [_load_in_memory_data(config, table, sfreq, channels, name) for config in configs]
    with closing(create_executor(jobs, time_limit, scheduler)) as executor:
        experiments = build_experiments(
            configs,
            _convert_to_list(protocol),
            _convert_to_list(method),
            seeds=seeds,
            settings=add_search_ranges(settings or {}, tune or {}, n_iter),
            shots=shots,
            grid=grid,
            device=device,
            device_resolver=executor.resolve_device if scheduler else resolve_device,
            preload_callback=executor.preload_libraries,
        )
        log_data_overview(experiments)
        if debug or fold is not None:
            return OutputList(run_without_saving(experiments, None if debug else executor, fold))
        if save_models:
            if any(experiment.shots for experiment in experiments):
                raise InputError(
                    "--save-models cannot be used with calibration, which scores a model for each subject."
                )
            experiments = [replace(experiment, saves_models=True) for experiment in experiments]
        prepare_tracking = partial(tracking.prepare_client, output_directory)
        outputs = run_experiments(
            experiments, output_directory, executor=executor, background_callback=prepare_tracking
        )
    if (output_directory / "results").is_dir():
        tracking.log_results(store.find_result_files([output_directory]), output_directory)
        build_site([output_directory], output_directory / "site")
    return OutputList(outputs)


def make_folds(
    dataset: Any, protocol: Any = None, *, shots: int | Iterable[int] | None = None, **options: Any
) -> list[Fold]:
    """Return the folds that a run uses, checked for leaks.

    Parameters
    ----------
    dataset : Trials, str, path, Dataset or DataConfig
        Trials, or what `load_trials` reads.
    protocol : str, Protocol or scikit-learn splitter, optional
        The default is the dataset's first usual protocol. It is required for `Trials`.
    shots : int or iterable of int, optional
        The calibration sizes. The largest decides which trials are reserved.
    **options
        Fields of `DataConfig`, such as `subjects`.

    Returns
    -------
    list of Fold
        Their `train`, `calibration` and `test` are indices into the trials of `load_trials` or, for a protocol that
        reshapes trials, such as identification, into the reshaped trials.
    """
    if not isinstance(dataset, Trials):
        config = merge_data_config(dataset, options.pop("subjects", None), options)
        return build_tasks([config], _convert_to_list(protocol), shots=shots)[0].prepare_trials().folds
    if protocol is None or options:
        raise InputError("For Trials, give a protocol and no data options.")
    protocol = find_protocol(protocol) if shots is None else set_shots(find_protocol(protocol), shots)
    return split_trials(protocol, protocol.prepare(dataset) if protocol.prepare else dataset)


def _is_in_memory(dataset: Any) -> bool:
    return isinstance(dataset, np.ndarray) or in_memory.is_epochs(dataset)


def _load_in_memory_data(
    config: DataConfig, table: Any, sfreq: float | None, channels: Sequence[str] | None, name: str
) -> DataConfig:
    """Return `config` with an array or Epochs converted to a `Dataset`, to which its options have been applied."""
    data = config.dataset
    if isinstance(data, np.ndarray):
        return DataConfig(in_memory.build_array_dataset(data, table, sfreq, channels, config, name), config.subjects)
    if in_memory.is_epochs(data):
        return DataConfig(in_memory.build_epochs_dataset(data, table, config, name), config.subjects)
    if not isinstance(data, str | Dataset):
        raise InputError("A dataset is a name, a path, an eegboard.Dataset, MNE Epochs, or an array with table=...")
    if table is not None or sfreq is not None or channels is not None:
        raise InputError("table, sfreq and channels describe data in memory, and this dataset has its own.")
    return config


def _convert_to_list(value: Any) -> list[Any]:
    if value is None:
        return []
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, Path) else item for item in values]
