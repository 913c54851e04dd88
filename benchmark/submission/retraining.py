"""Retraining of some of a result's folds in a worker, to detect predictions that its method does not make."""

import random
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np

from eegboard._utils.errors import InputError
from eegboard.benchmark.execution.job import Failure
from eegboard.benchmark.execution.runner import create_executor
from eegboard.benchmark.execution.scoring import LOWEST_SCORE
from eegboard.benchmark.planning.experiment import Experiment, plan_experiments
from eegboard.benchmark.planning.task import Task
from eegboard.benchmark.planning.variants import resolve_search_settings
from eegboard.benchmark.results.environment import get_environment_info
from eegboard.benchmark.results.result import FoldResult, Result
from eegboard.benchmark.submission.board import Board, Submission
from eegboard.benchmark.submission.source import find_published_source, read_source
from eegboard.methods.registry import find_methods

DECLARED_FIELDS = ("lane", "band", "rate", "trains_on_candidates", "changed")
SCORE_TOLERANCE = 1e-4  # relative to a score, and to the range of all scores


def retrain_folds(
    result: Result, board_directory: Path | None, task: Task, fold_count: int, install_dependencies: bool
) -> tuple[Literal["ok", "not comparable"], str]:
    """Retrain folds that are drawn at random, and compare their scores with those of `result`.

    Parameters
    ----------
    result : Result
    board_directory : Path or None
        The board whose `methods` holds the source.
    task : Task
        The task of `result`, rebuilt from the recordings.
    fold_count : int
    install_dependencies : bool
        Whether to install the declared dependencies that are missing.

    Returns
    -------
    status : {"ok", "not comparable"}
        "not comparable" if the scores differ and so does the environment.
    message : str

    Raises
    ------
    InputError
        If the method cannot be retrained, contradicts the result, or gives other scores in the same environment.
    """
    fold_indices = sorted(random.SystemRandom().sample(range(len(result.folds)), min(fold_count, len(result.folds))))
    with tempfile.TemporaryDirectory(prefix="eegboard-verify-") as directory:
        submission = _load_submission(result, board_directory, Path(directory), install_dependencies)
        experiment = _plan_experiment(result, submission, task)
        retrained_folds = _run_folds(experiment, fold_indices)
    stated_scores = np.concatenate([result.folds[index].scores for index in fold_indices])
    retrained_scores = np.concatenate([fold.scores for fold in retrained_folds])
    tolerance = SCORE_TOLERANCE * np.ptp(retrained_scores[retrained_scores > LOWEST_SCORE])
    is_equal = np.isclose(stated_scores, retrained_scores, rtol=SCORE_TOLERANCE, atol=tolerance).all(axis=1)
    is_equal &= stated_scores.argmax(axis=1) == retrained_scores.argmax(axis=1)
    action = (
        f"Retraining {'fold' if len(fold_indices) == 1 else 'folds'} {', '.join(fold.name for fold in retrained_folds)}"
    )
    if is_equal.all():
        return "ok", f"{action} gives its scores."
    y = result.task.y[np.concatenate([fold.test for fold in retrained_folds])]
    stated_accuracy = np.mean(stated_scores.argmax(axis=1) == y)
    retrained_accuracy = np.mean(retrained_scores.argmax(axis=1) == y)
    message = (
        f"{action} gives other scores for {np.count_nonzero(~is_equal)} of {len(y)} trials: it states an accuracy of "
        f"{stated_accuracy:.3f} there, and retraining gives {retrained_accuracy:.3f} "
        f"({retrained_accuracy - stated_accuracy:+.3f})."
    )
    if difference := _describe_environment_difference(result, submission):
        return "not comparable", f"{message} {difference} Only `eegboard rerun` can establish its scores."
    raise InputError(message)


def _load_submission(
    result: Result, board_directory: Path | None, output_directory: Path, install_dependencies: bool
) -> Submission:
    origin = result.method.origin
    if not origin:
        raise InputError("Its method was passed to `evaluate`, so it cannot be retrained. Submit it as a file.")
    source_path = board_directory and find_published_source(origin, board_directory)
    if board_directory is None or source_path is None or not source_path.exists():
        return Submission(find_methods(origin))
    source = read_source(source_path)
    if install_dependencies:
        source.install_dependencies()
    return Board(board_directory, output_directory).load_submission(source, {})


def _plan_experiment(result: Result, submission: Submission, task: Task) -> Experiment:
    info = result.method
    method = next((method for method in submission.methods if method.name == info.name), None)
    if method is None:
        raise InputError(f"{info.origin} does not define {info.name}.")
    (settings,) = resolve_search_settings([method], {name: info.settings.get(name) for name in info.changed})
    device = "auto" if "gpu" in result.environment else "cpu"
    experiments = plan_experiments(task, method, settings, [result.seed], device)
    experiment = next((experiment for experiment in experiments if experiment.shots == result.shots), experiments[0])
    if experiment.skip_reason:
        raise InputError(f"Its method does not apply to its task. {experiment.skip_reason}")
    for name in DECLARED_FIELDS:
        if getattr(experiment.info, name) != getattr(info, name):
            raise InputError(f"Its method.{name} is not what the method declares.")
    return experiment


def _run_folds(experiment: Experiment, fold_indices: list[int]) -> list[FoldResult]:
    folds = []
    with closing(create_executor(jobs=1)) as executor:
        executor.open(len(fold_indices), experiment.prepared.cached.trials.X.nbytes, [experiment.device])
        for index in fold_indices:
            output = executor.run_job(experiment.build_job(index))
            if isinstance(output, Failure):
                raise InputError(f"It cannot be retrained: {output.message}")
            folds.append(output)
    return folds


def _describe_environment_difference(result: Result, submission: Submission) -> str:
    if "gpu" in result.environment:
        return "It was computed on a GPU, whose results can vary from run to run."
    stated_environment = result.environment | (result.provenance.dependencies if result.provenance else {})
    for name, value in (get_environment_info() | submission.dependencies).items():
        if stated_environment.get(name) != value:
            return f"It states {name} {stated_environment.get(name)!r}, and this machine has {value!r}."
    return ""
