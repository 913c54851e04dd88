"""The part of a result that the board needs. It holds no per-trial array, so thousands fit in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.analysis.metrics import Values, compute_confusion_matrices
from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import Cost, MethodInfo, Provenance, Result, TaskInfo
from eegboard.benchmark.results.versions import find_outdated_components
from eegboard.benchmark.submission.board_config import BoardConfig, find_board_directory
from eegboard.benchmark.submission.redaction import anonymize_result
from eegboard.benchmark.submission.source import has_changed_source

EARLIEST_TIME = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, eq=False)
class ResultSummary:
    """The fields of a `Result` other than its folds, and the values that are derived from the folds.

    Attributes
    ----------
    task : TaskInfo
        The task, with None in place of each per-trial array.
    task_key : str
        Only results that share this key and `shots` are comparable.
    module_hashes : tuple of str
        The sorted hashes of the user's modules.
    outdated_components : list of str
        The components whose declared version has been raised since the result was computed, and "source" if
        the submitted source has changed.
    by_subject : dict of str to ndarray of shape (n_subjects,)
        Each metric for each subject; empty unless `status` is "ok".
    confusion_counts : ndarray of shape (n_classes, n_classes) or None
        Trial counts by true and predicted class; None unless `status` is "ok".
    is_official : bool or None
        Whether the `board.toml` of the result's board declares its task; None if there is no such file.
    """

    task: TaskInfo
    task_key: str
    method: MethodInfo
    seed: int
    shots: int | None
    status: str
    error: str
    created: datetime | None
    versions: dict[str, int]
    revision: str
    module_hashes: tuple[str, ...]
    provenance: Provenance | None
    environment: dict[str, str]
    outdated_components: list[str]
    cost: Cost
    training_seconds: float
    by_subject: dict[str, Values]
    confusion_counts: NDArray[np.int32] | None
    is_official: bool | None = None

    @property
    def timestamp(self) -> datetime:
        """`created`, with an undated result counted as the oldest."""
        return self.created or EARLIEST_TIME


def read_summaries(
    paths: Iterable[Path], board_configs: Mapping[Path, BoardConfig] | None = None
) -> tuple[list[ResultSummary], dict[Path, str]]:
    """Read and summarize result files.

    Parameters
    ----------
    paths : iterable of Path
        Result files.
    board_configs : mapping of Path to BoardConfig, optional
        The `board.toml` of each path that lies on a declared board. Results of a private board are anonymized.

    Returns
    -------
    summaries : list of ResultSummary
        One for each valid file.
    errors : dict of Path to str
        The error message for each other file.
    """
    summaries = []
    errors = {}
    for path in paths:
        try:
            result = store.read_record(Result, path)
            board_config = board_configs.get(path) if board_configs else None
            summary = _summarize_board_result(result, board_config) if board_config else summarize_result(result)
            if has_changed_source(result, find_board_directory(path)):
                summary = replace(summary, outdated_components=[*summary.outdated_components, "source"])
            summaries.append(summary)
        except InputError as error:
            errors[path] = str(error)
        except (ValueError, LookupError) as error:
            errors[path] = f"{path} is not a valid result file: {error}."
    return summaries, errors


def summarize_result(result: Result) -> ResultSummary:
    """Compute the metrics of `result`, and drop its per-trial arrays."""
    task = result.task
    cost = result.compute_cost()
    prediction_seconds = sum(fold.cost.predict_ms_per_trial * len(fold.test) for fold in result.folds) / 1000
    by_subject = {}
    confusion_counts = None
    if result.status == "ok":
        by_subject = result.by_subject
        y = result.y
        confusion_counts = compute_confusion_matrices(y, result.scores, np.zeros_like(y))[0].astype(np.int32)
    array_fields = [name for name, value in task if isinstance(value, np.ndarray)]
    # `dataset_subjects` is left out, because a subject that is added outside the selection does not change the task.
    task_fields = [task.dataset, task.protocol, task.version, task.subjects, task.classes, task.simulated, task.note]
    user_module_hashes = [value for name, value in result.code.items() if not name.startswith("eegboard.")]
    return ResultSummary(
        task=task.model_copy(update=dict.fromkeys(array_fields)),
        task_key=compute_hash(task_fields, task.ranking_metric, task.extra_metrics),
        method=result.method,
        seed=result.seed,
        shots=result.shots,
        status=result.status,
        error=result.error,
        created=result.created,
        versions=result.versions,
        revision=result.revision,
        module_hashes=tuple(sorted(user_module_hashes)),
        provenance=result.provenance,
        environment=result.environment,
        outdated_components=find_outdated_components(result),
        cost=cost,
        training_seconds=max(cost.wall_seconds - prediction_seconds, 0),
        by_subject=by_subject,
        confusion_counts=confusion_counts,
    )


def _summarize_board_result(result: Result, board_config: BoardConfig) -> ResultSummary:
    return replace(
        summarize_result(anonymize_result(result) if board_config.private else result),
        outdated_components=find_outdated_components(result),
        provenance=result.provenance or Provenance(),  # on a declared board, only a rerun is not self-reported
        is_official=board_config.find_task_config(result.task) is not None,
    )
