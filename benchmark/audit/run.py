"""The audit of a task, and optionally of a method on it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from eegboard._utils.errors import InputError
from eegboard.benchmark.audit.ablations import run_ablations
from eegboard.benchmark.audit.features import ProbeData
from eegboard.benchmark.audit.probes import run_probes
from eegboard.benchmark.audit.record import Audit
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.experiment import Experiment
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.planning.task import Task
from eegboard.benchmark.results import store
from eegboard.datasets.data_config import DataConfig
from eegboard.methods.contract import Method, Settings

RUNS_DIRECTORY_NAME = "ablations"  # their results are kept apart from the leaderboard's


def audit_task(
    task: Task,
    output_directory: Path,
    methods: Sequence[tuple[Method, Settings]] = (),
    jobs: int | None = None,
    device: str = "auto",
) -> Audit:
    """Run the probes on `task` and the ablations of `methods`, and store the audit below `output_directory`.

    Parameters
    ----------
    task : Task
    output_directory : Path
    methods : sequence of (Method, mapping)
        Methods with their complete settings.
    jobs : int or None
        The number of folds to run at once.
    device : {"auto", "cpu", "cuda"}
    """
    if task.training_data:
        raise InputError("An audit examines one dataset, so it does not take --train-dataset.")
    config = (
        DataConfig(task.origin, task.subjects, **task.options)
        if task.origin
        else DataConfig(task.dataset, task.subjects)
    )
    data, info = ProbeData(task, config), task.prepare_trials().info
    probes, predictions = run_probes(data)
    audit = Audit(
        dataset=info.dataset,
        protocol=info.protocol,
        task_version=info.version,
        labels=info.labels,
        metric=info.ranking_metric,
        probes=probes,
    )
    path, ablations = audit.get_path(output_directory), {}
    with suppress(InputError):
        ablations = dict(store.read_record(Audit, path).ablations)
    for method, settings in methods:
        plan_experiment = partial(_plan_experiment, task, method, settings, device)
        run_all = partial(run_experiments, output_directory=output_directory / RUNS_DIRECTORY_NAME, jobs=jobs)
        changed_settings = [
            f"{key}={value}" for key, value in settings.items() if value != method.parameters[key].default
        ]
        ablations[" ".join([method.name, *changed_settings])] = run_ablations(
            data, plan_experiment, run_all, predictions.get("eog")
        )
    audit = audit.model_copy(update={"ablations": ablations})
    store.write_record(audit, path)
    return audit


def _plan_experiment(task: Task, method: Method, settings: Settings, device: str, config: DataConfig) -> Experiment:
    protocol: Any = task.protocol if task.dataset.causal_filter else task.protocol.name
    overrides = {key: value for key, value in settings.items() if value is not method.parameters[key].default}
    return build_experiments([config], [protocol], [method], settings=overrides, device=device)[-1]
