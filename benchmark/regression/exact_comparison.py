"""The exact gate: the per-trial scores of the working tree against those of a git revision, on one machine."""

import json
import logging
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import cpu_count

from eegboard._utils.errors import InputError
from eegboard.benchmark.regression.execution import (
    Checkout,
    RunOutput,
    SuiteRow,
    build_suite_rows,
    format_row_name,
    read_suite_log,
    read_suite_outputs,
    start_suite,
)
from eegboard.benchmark.regression.revision import ExportedRevision, export_revision
from eegboard.benchmark.regression.suite import SuiteRun, read_suite_runs
from eegboard.benchmark.regression.verdict import (
    RegressionCheckResult,
    ScoreComparison,
    apply_limits,
    compute_subject_drops,
    get_gate_metrics,
    get_subject_accuracies,
)
from eegboard.benchmark.results.result import Result
from eegboard.methods.registry import get_builtin_methods

PACKAGE_DIRECTORY = Path("src", "eegboard")  # in a clone of eegboard
logger = logging.getLogger(__name__)


def compare_with_revision(
    runs: Sequence[SuiteRun],
    suite_path: Path | None,
    revision: str,
    temporary_directory: Path,
    seed: int,
    jobs: int | None,
    device: str,
) -> list[RegressionCheckResult]:
    """Execute `runs` from `revision` and from the working tree, and compare their per-trial scores.

    Parameters
    ----------
    runs : sequence of SuiteRun
        The suite of the working tree.
    suite_path : Path or None
        The file that lists `runs`. None for the built-in suite.
    revision : str
        The name of a git commit.
    temporary_directory : Path
    seed : int
    jobs : int or None
        The number of folds that both sides together compute at once. None for one on each core.
    device : str

    Returns
    -------
    list of RegressionCheckResult
        A verdict for each row of the working tree, and for each row that only the revision has.
    """
    method_files = [Path(method) for run in runs for method in run.methods if Path(method).is_file()]
    export = export_revision(revision, temporary_directory / "export", method_files)
    base_checkout, current_checkout = _build_checkouts(export)
    if suite_path is None and current_checkout.package_directory is None:
        raise InputError("There is no suite.toml, and the built-in suite applies only in a clone of eegboard.")
    listed_base_runs = _read_base_runs(export, suite_path)
    base_runs = [_build_base_run(run, export, listed_base_runs, runs) for run in runs]

    job_count = jobs or cpu_count()
    sides = [(runs, current_checkout, "current"), (base_runs, base_checkout, "base")]
    logger.info("Running the suite from the working tree and from %s.", revision)
    with ExitStack() as stack:
        processes = []
        for side_runs, checkout, name in sides:
            context = start_suite(
                side_runs, checkout, temporary_directory / name, [seed], max(1, job_count // 2), device
            )
            processes.append(stack.enter_context(context))
            if job_count == 1:
                processes[-1].wait()
        processes[0].wait()
        rows = build_suite_rows(runs, read_suite_outputs(runs, temporary_directory / "current"))
        if any(row.error for row in rows):
            logger.info("%s", read_suite_log(temporary_directory / "current"))
        processes[1].wait()
    base_outputs = read_suite_outputs(base_runs, temporary_directory / "base", is_base=True)

    verdicts = []
    for run_index, base_output in enumerate(base_outputs):
        run_rows = [row for row in rows if row.run_index == run_index]
        verdicts += _compare_run(run_rows, base_output)
    if suite_path is None:
        return verdicts + _find_removed_builtins(base_checkout, rows)
    return verdicts + _find_removed_runs(listed_base_runs, [*runs, *base_runs])


def compare_results(name: str, result: Result, base_result: Result) -> RegressionCheckResult:
    """Return the verdict on `result`. Test trials, labels and scores are compared, and identities are not.

    Parameters
    ----------
    name : str
        The name of the row.
    result : Result
        The complete result of the working tree.
    base_result : Result
        The result of the base revision, with any status.

    Returns
    -------
    RegressionCheckResult
    """
    raised_versions = ", ".join(
        f"{component} {base_result.versions[component]} to {version}"
        for component, version in result.versions.items()
        if version > base_result.versions.get(component, version)
    )
    verdict = _build_scored_verdict(name, result, base_result)
    if base_result.status != "ok":
        verdict = replace(verdict, status="base failed", detail=f"In the base revision: {base_result.error}")
    elif difference := _describe_difference(result, base_result):
        subject_drops = compute_subject_drops(result, get_subject_accuracies(base_result))
        verdict = replace(verdict, status="changed", detail=difference, subject_drops=subject_drops)
    if not raised_versions:
        return verdict
    detail = f"{verdict.detail} Version raised: {raised_versions}.".strip()
    return replace(verdict, status="identical" if verdict.status == "identical" else "version raised", detail=detail)


def _build_scored_verdict(name: str, result: Result, base_result: Result | None) -> RegressionCheckResult:
    summary = result.summary()
    base_summary = base_result.summary() if base_result else {}
    scores = {
        metric: ScoreComparison(score, base_summary.get(metric))
        for metric in get_gate_metrics(result)
        if (score := summary[metric]) is not None
    }
    return RegressionCheckResult(name, "identical", scores=scores, seconds=result.compute_cost().wall_seconds)


def _describe_difference(result: Result, base_result: Result) -> str:
    if not np.array_equal(result.test_indices, base_result.test_indices):
        return f"The test trials differ: {len(result.y)} now, {len(base_result.y)} in the base revision."
    if result.task.classes != base_result.task.classes or not np.array_equal(result.y, base_result.y):
        return "The labels of the test trials differ."
    if not np.array_equal(_get_test_subjects(result), _get_test_subjects(base_result)):
        return "The subjects of the test trials differ."
    differences = np.abs(result.scores.astype(np.float64) - base_result.scores).max(axis=1)
    if not differences.any():
        return ""
    changed_prediction_count = np.count_nonzero(result.scores.argmax(axis=1) != base_result.scores.argmax(axis=1))
    return (
        f"The scores of {np.count_nonzero(differences)} of {len(differences)} trials differ, by up to "
        f"{differences.max():.2g}; {changed_prediction_count} predictions changed."
    )


def _get_test_subjects(result: Result) -> np.ndarray:
    return np.array(result.task.subjects)[result.task.subject[result.test_indices]]


def _compare_run(rows: list[SuiteRow], base_output: RunOutput) -> list[RegressionCheckResult]:
    base_result_by_row, unmatched_results = _match_results(rows, base_output.results)
    verdicts = []
    for row in rows:
        if row.error:
            verdicts.append(RegressionCheckResult(row.name, "failed", row.error))
            continue
        result = row.results[0]
        if row.name in base_result_by_row:
            verdict = compare_results(row.name, result, base_result_by_row[row.name])
        elif base_output.error:
            detail = f"In the base revision: {base_output.error}"
            verdict = replace(_build_scored_verdict(row.name, result, None), status="base failed", detail=detail)
        else:
            detail = "The base revision does not have this dataset, protocol, method or option."
            verdict = replace(_build_scored_verdict(row.name, result, None), status="added", detail=detail)
        verdicts.append(apply_limits(verdict, result, row.run.limits))
    if not any(row.error for row in rows):
        detail = "The run gives this row in the base revision, and not in the working tree."
        verdicts += [RegressionCheckResult(format_row_name(result), "missing", detail) for result in unmatched_results]
    return verdicts


def _match_results(rows: list[SuiteRow], base_results: list[Result]) -> tuple[dict[str, Result], list[Result]]:
    """Pair the rows of a run with base results: by file and method name, by name alone, then by file alone."""
    key_functions = (
        lambda method: (method.origin, method.name),
        lambda method: method.name,  # the file was moved
        lambda method: Path(method.origin).name,  # the method was renamed
    )
    result_by_row: dict[str, Result] = {}
    unmatched_results = list(base_results)
    for get_key in key_functions:
        for row in rows:
            if not row.results or row.name in result_by_row:
                continue
            result = row.results[0]
            for index, base_result in enumerate(unmatched_results):
                is_same_task = (base_result.task.protocol, base_result.shots) == (result.task.protocol, result.shots)
                if is_same_task and get_key(base_result.method) == get_key(result.method):
                    result_by_row[row.name] = unmatched_results.pop(index)
                    break
    return result_by_row, [result for result in unmatched_results if result.status == "ok"]


def _build_checkouts(export: ExportedRevision) -> tuple[Checkout, Checkout]:
    """Return the checkouts of the base revision and of the working tree."""
    base_directory = export.translate_path(Path.cwd())
    base_directory.mkdir(parents=True, exist_ok=True)
    base_package = export.export_directory / PACKAGE_DIRECTORY
    current_package = export.root_directory / PACKAGE_DIRECTORY
    if not (current_package / "__init__.py").is_file():
        return Checkout(base_directory, export.build_search_path(), is_base=True), Checkout(Path.cwd())
    base_search_path = [base_package.parent, *export.build_search_path()]
    return (
        Checkout(base_directory, base_search_path, base_package, is_base=True),
        Checkout(Path.cwd(), [current_package.parent], current_package),
    )


def _read_base_runs(export: ExportedRevision, suite_path: Path | None) -> list[SuiteRun]:
    if suite_path is not None and export.translate_path(suite_path).is_file():
        with suppress(InputError):  # the change under test may be the repair of this file
            return read_suite_runs(export.translate_path(suite_path))
    return []


def _build_base_run(
    run: SuiteRun, export: ExportedRevision, listed_base_runs: list[SuiteRun], current_runs: Sequence[SuiteRun]
) -> SuiteRun:
    """Return `run` with the paths of the base revision, and without the files that the revision does not have."""

    def is_added_path(name: str) -> bool:
        return Path(name).exists() and not export.translate_path(Path(name)).exists()

    methods = [method for method in run.methods if not is_added_path(method)]
    if len(methods) < len(run.methods):  # a file that was moved is listed under its previous path in the revision
        current_methods = {method for current_run in current_runs for method in current_run.methods}
        for base_run in listed_base_runs:
            if base_run.options == run.options:
                methods += [method for method in base_run.methods if method not in current_methods | set(methods)]
    dataset = export.translate_value(run.dataset)
    if run.generator is None and is_added_path(run.dataset):
        if Path(run.dataset).is_dir():  # recordings are not code, so the revision may read those of the working tree
            dataset = str(Path(run.dataset).absolute())
        else:
            methods = []
    return replace(
        run,
        dataset=dataset,
        methods=export.translate_value(methods),
        data_options=export.translate_value(run.data_options),
        settings=export.translate_value(run.settings),
    )


def _find_removed_runs(listed_base_runs: list[SuiteRun], executed_runs: list[SuiteRun]) -> list[RegressionCheckResult]:
    def get_descriptions(runs: list[SuiteRun]) -> list[str]:
        descriptions = []
        for run in runs:
            options = run.arguments | run.data_options | run.settings
            suffix = "".join(f" {key}={value}" for key, value in sorted(options.items()))
            for protocol in run.protocols or ["default protocols"]:
                descriptions += [f"{run.dataset} / {protocol} / {method}{suffix}" for method in run.methods]
        return descriptions

    executed_descriptions = get_descriptions(executed_runs)
    return [
        RegressionCheckResult(description, "removed", "Only the suite.toml of the base revision lists this run.")
        for description in get_descriptions(listed_base_runs)
        if description not in executed_descriptions
    ]


def _find_removed_builtins(base_checkout: Checkout, rows: list[SuiteRow]) -> list[RegressionCheckResult]:
    command = [sys.executable, "-P", "-m", "eegboard", "list", "--json"]
    process = subprocess.run(command, env=base_checkout.build_environment(), capture_output=True, check=True)
    listing = json.loads(process.stdout)
    current_names = {name for row in rows for name in [*row.run.methods, *row.run.protocols]}
    current_names |= {result.task.protocol for row in rows for result in row.results}
    current_names |= get_builtin_methods().keys()  # the suite omits those that need pretrained weights
    return [
        RegressionCheckResult(item["name"], "removed", f"It is among the {kind} of the base revision only.")
        for kind in ("methods", "protocols")
        for item in listing[kind]
        if item["name"] not in current_names and not item["description"].startswith("Installed:")
    ]
