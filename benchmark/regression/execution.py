"""Execution of a suite in a subprocess, and the naming of its rows."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from eegboard._utils.errors import InputError
from eegboard._utils.files import get_cache_directory
from eegboard.benchmark.regression.suite import SuiteRun
from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import Result

DRIVER_PATH = Path(__file__).with_name("driver.py")


@dataclass(frozen=True)
class Checkout:
    """The code that executes a suite.

    Attributes
    ----------
    working_directory : Path
        The directory from which relative paths start.
    search_path : list of Path
        Directories that are searched for modules before those of `PYTHONPATH`.
    package_directory : Path or None
        The directory from which eegboard must be imported. None for the installed package.
    is_base : bool
        Whether this is an earlier revision, which may lack names that the suite uses.
    """

    working_directory: Path
    search_path: list[Path] = field(default_factory=list)
    package_directory: Path | None = None
    is_base: bool = False

    def build_environment(self) -> dict[str, str]:
        """Return the environment variables of a process that runs this code."""
        inherited_path = [
            Path(entry).absolute() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
        ]
        environment = dict(os.environ)
        environment["PYTHONPATH"] = os.pathsep.join(map(str, [*self.search_path, *inherited_path]))
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
        environment.pop("MLFLOW_TRACKING_URI", None)  # the gate's runs are temporary
        return environment


@dataclass(frozen=True)
class RunOutput:
    """The results of one `SuiteRun`, or the error that prevented them.

    Attributes
    ----------
    results : list of Result
    unknown_names : list of str
        The names in the run that the base revision does not have.
    error : str
    """

    results: list[Result]
    unknown_names: list[str]
    error: str


@dataclass(frozen=True)
class SuiteRow:
    """One method on one task of a suite.

    Attributes
    ----------
    name : str
        Unique within the suite.
    run_index : int
    run : SuiteRun
    results : list of Result
        One for each seed. Empty if the run could not start.
    error : str
        Why the row has no scores. Empty if all its results are complete.
    """

    name: str
    run_index: int
    run: SuiteRun
    results: list[Result]
    error: str


@contextmanager
def start_suite(
    runs: Sequence[SuiteRun],
    checkout: Checkout,
    directory: Path,
    seeds: Sequence[int],
    jobs: int | None,
    device: str,
    use_trial_cache: bool = False,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a process that executes `runs` with no saved folds. It is killed if it outlives the context.

    Parameters
    ----------
    runs : sequence of SuiteRun
    checkout : Checkout
    directory : Path
        A directory that does not exist yet, for the files that `read_suite_outputs` reads.
    seeds, jobs, device
        As for `eegboard.evaluate`.
    use_trial_cache : bool
        Whether cached trials may be used. Otherwise all recordings are read and preprocessed again.
    """
    directory.mkdir()
    plan = {
        "runs": [vars(run) | {"limits": None} for run in runs],
        "package_directory": checkout.package_directory,
        "is_base": checkout.is_base,
        "seeds": list(seeds),
        "jobs": jobs,
        "device": device,
    }
    (directory / "plan.json").write_text(json.dumps(plan, default=str), encoding="utf-8")
    environment = checkout.build_environment()
    environment["EEGBOARD_CACHE"] = str(get_cache_directory() if use_trial_cache else _create_empty_cache(directory))
    command = [sys.executable, "-P", str(DRIVER_PATH), str(directory)]
    with (directory / "log.txt").open("wb") as log_file:
        process = subprocess.Popen(
            command, cwd=checkout.working_directory, env=environment, stdout=log_file, stderr=subprocess.STDOUT
        )
    with process:
        try:
            yield process
        finally:
            process.kill()


def read_suite_outputs(runs: Sequence[SuiteRun], directory: Path, is_base: bool = False) -> list[RunOutput]:
    """Return the output of each of `runs`, from the `directory` of a process of `start_suite` that has ended.

    Raises
    ------
    InputError
        If the process crashed or, unless `is_base`, a run was refused for a cause other than its methods.
    """
    if not (directory / "report.json").exists():
        log_tail = read_suite_log(directory)[-2000:]
        raise InputError(f"The {'base revision' if is_base else 'working tree'} could not run the suite:\n{log_tail}")
    outputs = []
    for run, report in zip(runs, json.loads((directory / "report.json").read_text(encoding="utf-8")), strict=True):
        error = report["error"]
        if report["error_type"] == "InputError" and not is_base and not _is_caused_by_method_file(error, run):
            raise InputError(error)
        if report["error_type"] not in ("", "InputError", "NotApplicable"):
            error = f"{report['error_type']}: {error}"
        results = [store.read_result(directory / name, with_extras=False) for name in report["results"]]
        outputs.append(RunOutput(results, report["unknown_names"], error))
    return outputs


def read_suite_log(directory: Path) -> str:
    """Return all that the process of `start_suite` printed."""
    return (directory / "log.txt").read_text(encoding="utf-8", errors="replace")


def build_suite_rows(runs: Sequence[SuiteRun], outputs: Sequence[RunOutput]) -> list[SuiteRow]:
    """Group results into rows. Each listed method and protocol has a row, even if it produced no result."""
    rows = []
    for run_index, (run, output) in enumerate(zip(runs, outputs, strict=True)):
        results_by_row = defaultdict(list)
        for result in output.results:
            results_by_row[format_row_name(result), result.method.origin].append(result)
        for (name, _), results in results_by_row.items():
            errors = [result.error or result.status for result in results if result.status != "ok"]
            rows.append(SuiteRow(name, run_index, run, results, errors[0] if errors else ""))
        if not output.results:
            protocols = ", ".join(run.protocols) or "default protocols"
            rows += [
                SuiteRow(f"{run.dataset} / {protocols} / {method}", run_index, run, [], output.error)
                for method in run.methods
            ]
            continue
        executed_protocols = {result.task.protocol for result in output.results}
        for protocol in run.protocols:
            if protocol not in executed_protocols:
                error = f"The protocol {protocol} does not apply to {run.dataset}."
                rows.append(SuiteRow(f"{run.dataset} / {protocol}", run_index, run, [], error))
    return _make_names_unique(rows)


def format_row_name(result: Result) -> str:
    """Return "DATASET / PROTOCOL / METHOD", followed by the changed settings and the number of calibration trials."""
    parts = [f"{result.task.dataset} / {result.task.protocol} / {result.method.name}"]
    parts += [f"{name}={result.method.settings[name]}" for name in result.method.changed]
    if result.shots is not None:
        parts.append(f"shots={result.shots}")
    return " ".join(parts)


def _make_names_unique(rows: list[SuiteRow]) -> list[SuiteRow]:
    """Append to each name that several rows share the options in which those rows differ."""
    unique_rows: dict[str, SuiteRow] = {}
    for row in rows:
        options = _get_row_options(row)
        other_options = [_get_row_options(other) for other in rows if other.name == row.name]
        differences = [
            f"{key}={_format_option(value)}"
            for key, value in options.items()
            if any(other.get(key) != value for other in other_options)
        ]
        name = f"{row.name} ({', '.join(differences)})" if differences else row.name
        if name in unique_rows:
            name = f"{name} (run {row.run_index + 1})"
        unique_rows[name] = replace(row, name=name)
    return list(unique_rows.values())


def _get_row_options(row: SuiteRow) -> Mapping[str, Any]:
    return row.run.options | {"method": row.results[0].method.origin if row.results else ""}


def _format_option(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _is_caused_by_method_file(error: str, run: SuiteRun) -> bool:
    return any(Path(method).is_file() and Path(method).name in error for method in run.methods)


def _create_empty_cache(directory: Path) -> Path:
    """Return a cache without trials. It shares the template of MLflow's database, which takes seconds to create."""
    cache_directory = directory / "cache"
    cache_directory.mkdir()
    with suppress(OSError):
        (get_cache_directory() / "mlflow").mkdir(parents=True, exist_ok=True)
        (cache_directory / "mlflow").symlink_to(get_cache_directory() / "mlflow")
    return cache_directory
