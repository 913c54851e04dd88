"""Runs that write nothing: in the caller's process, or of a single fold."""

import pickle
from collections.abc import Sequence
from dataclasses import replace

from eegboard._utils.code.source_importer import register_module_sources
from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard._utils.serialization import serialize_object
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.execution.job import Failure, FoldJob
from eegboard.benchmark.execution.runner import ExperimentOutput, FoldExecutor, log_failure
from eegboard.benchmark.planning.experiment import Experiment
from eegboard.benchmark.results.result import FoldResult


def run_without_saving(
    experiments: Sequence[Experiment], executor: FoldExecutor | None, fold_name: str | int | None
) -> list[ExperimentOutput]:
    """Run folds one after another, without reading or writing stored folds and results.

    Parameters
    ----------
    experiments : sequence of Experiment
    executor : FoldExecutor or None
        If it is None, folds run in this process, and a method's exception propagates.
    fold_name : str, int or None
        The only fold to run, or None for all.
    """
    if fold_name is not None:
        experiments = [_select_fold(experiment, str(fold_name)) for experiment in experiments]
    if executor:
        data_bytes = max(experiment.prepared.cached.trials.X.nbytes for experiment in experiments)
        executor.open(1, data_bytes, [experiment.device for experiment in experiments])
    return [_run_experiment(experiment, executor) for experiment in experiments]


def _select_fold(experiment: Experiment, fold_name: str) -> Experiment:
    prepared = experiment.prepared
    folds = {fold.name: fold for fold in prepared.folds}
    if fold_name not in folds:
        error = build_unknown_name_error("fold", fold_name, folds)
        raise InputError(f"{prepared.info.dataset} / {prepared.info.protocol}: {error}")
    note = "; ".join(filter(None, [prepared.info.note, f"fold {fold_name} only"]))
    info = prepared.info.model_copy(update={"folds": 1, "note": note})
    return replace(experiment, prepared=replace(prepared, folds=[folds[fold_name]], info=info))


def _run_experiment(experiment: Experiment, executor: FoldExecutor | None) -> ExperimentOutput:
    if experiment.skip_reason:
        return ExperimentOutput(experiment.build_result("not applicable", [], experiment.skip_reason), 0, None)
    folds: list[FoldResult] = []
    for index in range(len(experiment.prepared.folds)):
        job = experiment.build_job(index)
        output = executor.run_job(job) if executor else _run_in_process(job)
        if isinstance(output, Failure):
            log_failure(experiment, index, output)
            return ExperimentOutput(experiment.build_result(output.status, folds, output.message), len(folds), None)
        folds.append(output)
    return ExperimentOutput(experiment.build_result("ok", folds), len(folds), None)


def _run_in_process(job: FoldJob) -> FoldResult:
    if job.method.source:  # execute the file afresh, as a worker does
        payload = serialize_object((job.method, job.settings))
        register_module_sources(job.code.sources)
        method, settings = pickle.loads(payload)
        job = replace(job, method=method, settings=settings)
    return run_fold(job)
