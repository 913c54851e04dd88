"""`eegboard submit`: the board's `results` gets a method's scores, and its `methods` gets the source."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from eegboard._utils import markdown
from eegboard._utils.code.code_dependencies import collect_code_dependencies
from eegboard._utils.code.user_modules import unwrap_function
from eegboard._utils.errors import InputError, NotApplicable
from eegboard.benchmark.audit.record import Audit, read_audits
from eegboard.benchmark.audit.run import audit_task
from eegboard.benchmark.planning.experiment import Experiment, plan_experiments
from eegboard.benchmark.planning.variants import resolve_search_settings
from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import Result
from eegboard.benchmark.submission.board import Board, Submission
from eegboard.benchmark.submission.board_config import resolve_dataset_path
from eegboard.benchmark.submission.source import (
    METHOD_SUFFIXES,
    SubmissionSource,
    find_published_source,
    read_source,
    read_submitted_source,
)
from eegboard.datasets.registry import DATASETS
from eegboard.methods.contract import Method, Settings
from eegboard.methods.registry import find_methods, get_builtin_methods
from eegboard.methods.settings import resolve_settings

SUMMARY_METRICS = {"accuracy": "Accuracy", "f1": "F1", "kappa": "Kappa", "auc": "AUC"}
SELECTION_NOTE = "settings chosen after several were scored on this dataset"


def prepare_submission(
    name: str, board: Board, declarations: Mapping[str, str], allow_replacement: bool, install_dependencies: bool
) -> Submission:
    """Load what is submitted, and refuse it if it could not be published.

    Parameters
    ----------
    name : str
        A file, a directory, or the name of a built-in or installed method.
    board : Board
    declarations : mapping of str to str
        Values of "author", "reference" and "pretraining" that override those of the methods.
    allow_replacement : bool
        Whether the board may hold another source of the same name.
    install_dependencies : bool
        Whether to install the declared dependencies that are missing.

    Returns
    -------
    Submission

    Raises
    ------
    InputError
    """
    path = Path(name)
    is_path = name not in get_builtin_methods() and (path.exists() or name.lower().endswith(METHOD_SUFFIXES))
    if named_methods := _find_builtin_methods(path) if is_path else find_methods(name):
        return Submission([replace(method, **declarations) for method in named_methods])  # type: ignore[arg-type]
    source = read_submitted_source(path, board.directory)
    if path.suffix == ".py":
        _check_self_contained(path)
    published_path = board.directory / "methods" / source.name
    if _differs_from_published_source(source, board) and not allow_replacement:
        raise InputError(
            f"{published_path} holds another method. Rename your file, or add --replace if this is its new version."
        )
    if install_dependencies:
        source.install_dependencies()
    submission = board.load_submission(source, declarations)
    method_names = {method.name for method in submission.methods}
    for result in board.read_results().values():
        is_same_source = find_published_source(result.method.origin, board.directory) == published_path
        if result.method.name in method_names and not is_same_source:
            raise InputError(f"{name}: the name {result.method.name} is taken by {result.method.origin}. Rename it.")
    return submission


def has_declared_data(board: Board) -> bool:
    """Return whether this machine can read the datasets of all declared tasks. An entrant of a private board cannot."""
    names = [name for task_config in (board.config.task if board.config else []) for name in task_config.dataset]
    return all(
        name in DATASETS or name.startswith("moabb:") or Path(resolve_dataset_path(name, board.directory)).exists()
        for name in names
    )


def plan_declared_experiments(
    board: Board, methods: Sequence[Method], settings: Settings, seeds: Sequence[int] | None, device: str
) -> list[Experiment]:
    """Return the experiments of `methods` on the board's declared tasks, with `seeds` or else the declared seeds."""
    assert board.config is not None
    method_settings = resolve_search_settings(methods, settings)
    experiments = []
    for task_config in board.config.task:
        for task in board.build_declared_tasks(task_config):
            for method, values in zip(methods, method_settings, strict=True):
                method_seeds = seeds or task_config.get_seeds(method.name)
                experiments += plan_experiments(task, method, values, method_seeds, device)
    if all(experiment.skip_reason for experiment in experiments):
        raise NotApplicable(f"{methods[0].name} applies to none of the board's tasks. {experiments[0].skip_reason}")
    return experiments


def plan_control_experiments(experiments: Sequence[Experiment], device: str) -> list[Experiment]:
    """Return the experiments of the controls that apply, on each task and seed of `experiments`."""
    method_names = {experiment.method.name for experiment in experiments}
    controls = [method for name, method in get_builtin_methods().items() if method.control and name not in method_names]
    task_seeds = [(experiment.task, experiment.seed) for experiment in experiments if not experiment.skip_reason]
    control_experiments = []
    for task, seed in dict.fromkeys(task_seeds):
        for control, settings in zip(controls, resolve_settings(controls, {}), strict=True):
            control_experiments += plan_experiments(task, control, settings, [seed], device)
    return [experiment for experiment in control_experiments if not experiment.skip_reason]


def mark_selected_settings(experiments: Sequence[Experiment], output_directory: Path) -> list[Experiment]:
    """Add `SELECTION_NOTE` to each experiment whose method has several settings' results in `output_directory`.

    A row that was picked from a grid has seen the test scores.
    """
    marked_experiments = []
    for experiment in experiments:
        dataset_directory = experiment.get_result_path(output_directory / "results").parents[1]
        tried_settings = [(experiment.info.settings, experiment.info.parameters)]
        for path in dataset_directory.glob(f"*/{store.make_slug(experiment.method.name)}-*.json"):
            with suppress(InputError):
                result = store.read_result(path, with_extras=False)
                if result.status == "ok" and result.method.name == experiment.method.name:
                    tried_settings.append((result.method.settings, result.method.parameters))
        if any(settings != tried_settings[0] for settings in tried_settings):
            experiment = replace(experiment, note="; ".join(filter(None, [experiment.note, SELECTION_NOTE])))
        marked_experiments.append(experiment)
    return marked_experiments


def get_or_run_audits(experiments: Sequence[Experiment], board: Board) -> list[Audit]:
    """Return the audit of each task of `experiments`: the board's, an earlier one of this machine, or a new one."""
    stored_audits = read_audits([board.output_directory, board.directory])
    tasks = {item.prepared.info.version: item.task for item in experiments if not item.task.training_data}
    return [stored_audits.get(version) or audit_task(task, board.output_directory) for version, task in tasks.items()]


def publish_submission(submission: Submission, board: Board, results: Sequence[Result]) -> list[Path]:
    """Write the source and the complete results, and remove the results of an earlier source of the same name.

    A published result stays as it is if it is up to date and either verified or a control's.

    Returns
    -------
    list of Path
        The files that were written.
    """
    published_results = board.read_results()
    source, source_paths, outdated_paths = submission.source, [], []
    if source and _differs_from_published_source(source, board):
        source_path = board.directory / "methods" / source.name
        outdated_paths = [
            path
            for path, result in published_results.items()
            if find_published_source(result.method.origin, board.directory) == source_path
        ]
    result_paths = []
    for result in results:
        path = board.get_result_path(result)
        previous_result = None if path in outdated_paths else published_results.get(path)
        if result.status == "ok" and not (previous_result and _is_retained(previous_result, result)):
            result_paths.append(board.publish_result(result))
    if source:
        source_paths = source.write_files(board.directory / "methods")
    board.remove_results([path for path in outdated_paths if path not in result_paths], "it is of the earlier version")
    return source_paths if board.is_private else source_paths + result_paths


def format_summary(
    methods: Sequence[Method], results: Sequence[Result], paths: Sequence[Path], audits: Sequence[Audit] = ()
) -> str:
    """Return Markdown for the pull request: the methods' declarations, the scores, the audits and the files."""
    sections = []
    for method in methods:
        declarations = {
            "Author": method.author or "not given",
            "Reference": method.reference or "not given",
            "Pretraining data": method.pretraining or "none declared",
            "Lane": "adaptive" if method.adapts else "inductive",
        }
        sections += [f"## {markdown.escape_text(method.name)}", markdown.escape_text(method.description)]
        sections.append("\n".join(f"- {name}: {markdown.escape_text(value)}" for name, value in declarations.items()))
    if results:
        header = ["Task", "Method", "Seed", *SUMMARY_METRICS.values(), "CPU s", "Notes"]
        sections.append(markdown.format_table(header, map(_format_result_row, results)))
        sections.append("These scores are self-reported until the board's maintainer has rerun the method.")
    for audit in audits:
        rows = [
            (probe.probe, probe.score, probe.chance, probe.message if probe.detected else "no")
            for probe in audit.probes
            if probe.score is not None
        ]
        if rows:
            sections.append(markdown.escape_text(f"Audit of {audit.dataset} / {audit.protocol}:"))
            sections.append(markdown.format_table(["Probe", "Balanced accuracy", "Chance", "Detected"], rows))
    if paths:
        relative_paths = [path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path for path in paths]
        sections += ["Files to commit:", "\n".join(f"- {markdown.escape_text(path)}" for path in relative_paths)]
    return "\n\n".join(filter(None, sections))


def _format_result_row(result: Result) -> list[object]:
    notes = [*result.task.labels, *result.method.labels, result.error]
    if result.shots is not None:
        notes.insert(0, f"shots={result.shots}")
    if result.method.control:
        notes.append("control")
    return [
        f"{result.task.dataset} / {result.task.protocol}",
        result.method.name,
        result.seed,
        *(result.metrics.get(name) for name in SUMMARY_METRICS),
        f"{result.compute_cost().cpu_seconds:.1f}",
        "; ".join(filter(None, notes)),
    ]


def _is_retained(previous_result: Result, result: Result) -> bool:
    is_current = previous_result.status == "ok" and previous_result.versions == result.versions
    return is_current and (previous_result.is_verified or result.method.control)


def _differs_from_published_source(source: SubmissionSource, board: Board) -> bool:
    published_path = board.directory / "methods" / source.name
    return published_path.exists() and read_source(published_path).source_hash != source.source_hash


def _check_self_contained(path: Path) -> None:
    module_names = [name for name in collect_code_dependencies(path).user_files if name.split(".")[-1] != path.stem]
    if module_names:
        raise InputError(
            f"{path} imports {module_names[0]} from beside it. Submit one file that holds all code, or a directory."
        )


def _find_builtin_methods(path: Path) -> list[Method]:
    """Return the built-in methods that the file at `path` defines. They need no copy on the board."""
    return [
        method
        for method in get_builtin_methods().values()
        if Path(inspect.getfile(unwrap_function(method.fit))).resolve() == path.resolve()
    ]
