"""`eegboard regress`, in Python."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from eegboard._utils.errors import InputError
from eegboard.benchmark.regression import stored_baseline
from eegboard.benchmark.regression.exact_comparison import compare_with_revision
from eegboard.benchmark.regression.execution import (
    Checkout,
    SuiteRow,
    build_suite_rows,
    read_suite_log,
    read_suite_outputs,
    start_suite,
)
from eegboard.benchmark.regression.suite import SUITE_FILE_NAME, SuiteRun, build_builtin_runs, read_suite_runs
from eegboard.benchmark.regression.verdict import RegressionCheckResult
from eegboard.benchmark.results import store

BASELINE_FILE_NAME = "scores.json"
DEFAULT_UPDATE_SEEDS = (0, 1, 2, 3, 4)
logger = logging.getLogger(__name__)


def run_regression_suite(
    baseline: str | Path = "baseline",
    *,
    base_ref: str | None = None,
    update: bool = False,
    seeds: Iterable[int] | None = None,
    jobs: int | None = None,
    device: str = "auto",
) -> list[RegressionCheckResult]:
    """Retrain a suite of runs, and compare its scores with a git revision or with the stored baseline.

    Parameters
    ----------
    baseline : str or Path
        The directory of `suite.toml` and `scores.json`. Without `suite.toml`, the built-in suite runs.
    base_ref : str, optional
        A git revision. The suite then also runs from that revision, and per-trial scores must be identical.
    update : bool
        Whether to record `scores.json` again. Nothing is written if a row fails or violates a limit.
    seeds : iterable of int, optional
        One seed for a comparison, by default 0. At least three with `update`, by default 0 to 4.
    jobs : int, optional
        The number of folds to compute at once. By default, one on each core.
    device : {"auto", "cpu", "cuda"}
        With `base_ref`, "auto" means the CPU, because some GPU kernels are not deterministic.

    Returns
    -------
    list of RegressionCheckResult
        A verdict for each row. The gate passes if `passed` is true for all of them.

    Raises
    ------
    InputError
        If the suite, the baseline, the revision or an argument is invalid.

    Examples
    --------
    >>> verdicts = run_regression_suite(base_ref="origin/main")  # doctest: +SKIP
    >>> assert [verdict for verdict in verdicts if not verdict.passed] == []  # doctest: +SKIP
    """
    if update and base_ref is not None:
        raise InputError("--update records the stored baseline, and cannot be combined with --base-ref.")
    selected_seeds = _select_seeds(seeds, update)
    suite_path, baseline_path = Path(baseline, SUITE_FILE_NAME), Path(baseline, BASELINE_FILE_NAME)
    if base_ref is None and not update and not baseline_path.is_file():
        raise InputError(
            f"There is no baseline {baseline_path}. Compare with a git revision by --base-ref, or record one with "
            f"--update: of the runs that {suite_path} lists or, without that file, of the built-in methods."
        )
    with tempfile.TemporaryDirectory(prefix="eegboard-gate-") as directory_name:
        directory = Path(directory_name).resolve()
        is_builtin = not suite_path.exists()
        runs = build_builtin_runs(directory) if is_builtin else read_suite_runs(suite_path)
        if base_ref is not None:
            device = "cpu" if device == "auto" else device
            listing_path = None if is_builtin else suite_path
            return compare_with_revision(runs, listing_path, base_ref, directory, selected_seeds[0], jobs, device)
        previous_baseline = _read_baseline(baseline_path, is_required=not update)
        rows = execute_suite(runs, directory / "current", selected_seeds, jobs, device, use_trial_cache=not is_builtin)
    if previous_baseline is not None and not update:
        return stored_baseline.compare_with_baseline(previous_baseline, rows)
    return _update_baseline(rows, previous_baseline, baseline_path)


def execute_suite(
    runs: Sequence[SuiteRun],
    directory: Path,
    seeds: Sequence[int],
    jobs: int | None,
    device: str,
    use_trial_cache: bool = False,
) -> list[SuiteRow]:
    """Execute `runs` from the current directory, and return their rows. The parameters are those of `start_suite`."""
    logger.info("Running the suite with seeds %s.", ", ".join(map(str, seeds)))
    with start_suite(runs, Checkout(Path.cwd()), directory, seeds, jobs, device, use_trial_cache) as process:
        process.wait()
    rows = build_suite_rows(runs, read_suite_outputs(runs, directory))
    if any(row.error for row in rows):
        logger.info("%s", read_suite_log(directory))
    return rows


def _select_seeds(seeds: Iterable[int] | None, update: bool) -> list[int]:
    if seeds is None:
        return list(DEFAULT_UPDATE_SEEDS) if update else [0]
    unique_seeds = list(dict.fromkeys(map(int, seeds)))
    if update and len(unique_seeds) < stored_baseline.MIN_SEED_COUNT:
        raise InputError(
            f"--update takes at least {stored_baseline.MIN_SEED_COUNT} seeds to measure noise, got {unique_seeds}."
        )
    if not update and len(unique_seeds) != 1:
        raise InputError(f"A comparison takes one seed, got {unique_seeds}.")
    return unique_seeds


def _read_baseline(path: Path, is_required: bool) -> stored_baseline.Baseline | None:
    try:
        return store.read_record(stored_baseline.Baseline, path)
    except InputError:
        if is_required:
            raise
        return None


def _update_baseline(
    rows: list[SuiteRow], previous_baseline: stored_baseline.Baseline | None, path: Path
) -> list[RegressionCheckResult]:
    verdicts = [RegressionCheckResult(row.name, "failed", row.error) for row in rows if row.error]
    if not verdicts:
        baseline = stored_baseline.record_baseline(rows)
        verdicts = stored_baseline.describe_update(baseline, previous_baseline, rows)
        if all(verdict.passed for verdict in verdicts):
            store.write_record(baseline, path)
            logger.info("Recorded %d rows over %d seeds in %s.", len(baseline.rows), len(baseline.seeds), path)
            return verdicts
    logger.warning("No baseline was recorded, because a row failed.")
    return verdicts
