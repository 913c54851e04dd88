"""A board on disk, and the steps that `submit` and `rerun` share: load a submission, run it and publish its results."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from eegboard._utils.errors import InputError
from eegboard._utils.git import get_head_commit
from eegboard.benchmark.execution.runner import FoldExecutor, run_experiments
from eegboard.benchmark.planning.experiment import Experiment
from eegboard.benchmark.planning.request import build_tasks
from eegboard.benchmark.planning.task import Task
from eegboard.benchmark.results import store, tracking
from eegboard.benchmark.results.result import Provenance, Result
from eegboard.benchmark.submission.board_config import (
    BoardConfig,
    BoardTaskConfig,
    read_board_config,
    resolve_dataset_path,
)
from eegboard.benchmark.submission.redaction import remove_local_paths
from eegboard.benchmark.submission.source import SubmissionSource
from eegboard.methods.adapters.discovery import load_file_methods
from eegboard.methods.contract import Method
from eegboard.methods.registry import get_builtin_methods

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Submission:
    """Methods that share a source.

    Attributes
    ----------
    methods : list of Method
        Each has the origin under which the board lists it.
    source : SubmissionSource or None
        None for a method that is built in or installed.
    dependencies : dict of str to str
        The installed version of each declared dependency.
    """

    methods: list[Method]
    source: SubmissionSource | None = None
    dependencies: dict[str, str] = field(default_factory=dict)

    @property
    def source_hash(self) -> str:
        """The hash of `source`, or "" without one."""
        return self.source.source_hash if self.source else ""


@dataclass(frozen=True)
class Board:
    """A directory with `results`, `methods` and, optionally, `board.toml`.

    Attributes
    ----------
    directory : Path
    output_directory : Path
        The directory for saved folds, snapshots of submissions and `mlflow.db`.
    """

    directory: Path
    output_directory: Path

    @cached_property
    def config(self) -> BoardConfig | None:
        """The content of `board.toml`, or None if the board has none."""
        return read_board_config(self.directory)

    @property
    def is_private(self) -> bool:
        """Whether `board.toml` sets `private = true`."""
        return self.config is not None and self.config.private

    def read_results(self) -> dict[Path, Result]:
        """Return the published results, by path. An invalid file is logged and skipped."""
        results = {}
        for path in sorted((self.directory / "results").rglob("*.json")):
            try:
                results[path] = store.read_result(path, with_extras=False)
            except InputError as error:
                logger.warning("%s", error)
        return results

    def build_declared_tasks(self, task_config: BoardTaskConfig) -> list[Task]:
        """Return a task for each dataset and protocol of `task_config`."""
        datasets = [resolve_dataset_path(name, self.directory) for name in task_config.dataset]
        return build_tasks(
            datasets, task_config.protocol, task_config.subjects, task_config.data_options, task_config.shots
        )

    def load_submission(self, source: SubmissionSource, declarations: Mapping[str, str]) -> Submission:
        """Execute a snapshot of `source`, so that the bytes that run are those that are published.

        Parameters
        ----------
        source : SubmissionSource
        declarations : mapping of str to str
            Values of "author", "reference" and "pretraining" that override those in the source.

        Raises
        ------
        InputError
            If a dependency is not installed, the source cannot be loaded, or a method poses as a built-in method.
        """
        dependencies = source.get_dependency_versions()
        snapshot_path = source.write_snapshot(self.output_directory)
        try:
            methods = load_file_methods(snapshot_path)
        except InputError as error:
            raise InputError(str(error).replace(str(snapshot_path), source.name)) from error
        for method in methods:
            if method.name in get_builtin_methods():
                raise InputError(f"{source.name}: the name {method.name} is taken by eegboard itself. Rename it.")
            if method.control:
                raise InputError(
                    f"{source.name}: {method.name} declares control=True, which only built-in methods may."
                )
        fields = {**declarations, "origin": source.get_origin(self.directory)}
        return Submission([replace(method, **fields) for method in methods], source, dependencies)  # type: ignore[arg-type]

    def compute_results(
        self, submissions: Mapping[Experiment, Submission], executor: FoldExecutor, is_verified: bool
    ) -> list[Result]:
        """Run experiments, log them to MLflow, and return their results in the form in which they are published.

        Parameters
        ----------
        submissions : mapping of Experiment to Submission
            The experiments, each with the submission that its method belongs to.
        executor : FoldExecutor
            It is closed on return.
        is_verified : bool
            Whether the board's maintainer is computing them.
        """
        # `eegboard run` logs all results of its output directory with their labels, so private ones are kept apart.
        run_directory = self.output_directory / "private" if self.is_private else self.output_directory
        prepare_tracking = partial(tracking.prepare_client, self.output_directory)
        with closing(executor):
            outputs = run_experiments(
                list(submissions), run_directory, executor=executor, background_callback=prepare_tracking
            )
        commit = get_head_commit(self.directory.resolve().parent)
        results = []
        for (experiment, submission), output in zip(submissions.items(), outputs, strict=True):
            provenance = Provenance(
                source_hash=submission.source_hash,
                commit=commit,
                dependencies=submission.dependencies,
                verified=is_verified,
            )
            result = _make_portable(output.result, experiment).model_copy(update={"provenance": provenance})
            if output.path:
                store.write_result(result, output.path)
            results.append(result)
        paths = [output.path for output in outputs if output.path]
        tracking.log_results(paths, self.output_directory, is_private=self.is_private)
        return results

    def get_result_path(self, result: Result) -> Path:
        """Return the path at which `result` is published."""
        return store.get_result_path(self.directory / "results", result)

    def publish_result(self, result: Result) -> Path:
        """Write `result` without its curves and embeddings, and return its path."""
        path = self.get_result_path(result)
        store.write_result(result, path, with_extras=False)
        return path

    def remove_results(self, paths: Sequence[Path], reason: str) -> None:
        """Delete the result files at `paths`, and log `reason` for each."""
        for path in paths:
            path.unlink(missing_ok=True)
            path.with_suffix(store.EXTRAS_SUFFIX).unlink(missing_ok=True)
            logger.info("Removed %s: %s.", path, reason)


def _make_portable(result: Result, experiment: Experiment) -> Result:
    task, source_path = experiment.task, experiment.method.source
    data_files = [Path(path) for subject in task.subjects for path in task.dataset.files(subject)]
    return remove_local_paths(result, data_files, [source_path.parent] if source_path else [])
