"""`eegboard check`, `submit` and `verify`."""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from eegboard._utils.errors import InputError
from eegboard.cli import options

if TYPE_CHECKING:
    from eegboard.benchmark.submission.verify import VerificationReport, VerifyOptions
    from eegboard.methods.contract import InputSpec, Method, Settings

app = typer.Typer()
DEFAULT_BOARD_DIRECTORY = Path("leaderboard")
BoardDirectory = Annotated[
    Path, Option("--board", help="The directory of board.toml, results/ and methods/.", file_okay=False)
]
OutputDirectory = Annotated[Path, Option("--out", help="The directory for saved folds and mlflow.db.", file_okay=False)]
InstallDependencies = Annotated[
    bool, Option("--install-dependencies", help="Install the packages that a submission declares, if they are missing.")
]


@app.command("check")
@options.add_data_options
def check_methods(
    method: Annotated[str, Argument(help="A name from `list`, braindecode:NAME or a file.")],
    dataset: Annotated[str | None, Option(help="Borrow this dataset's channels, rate, length and classes.")] = None,
    subjects: Annotated[str | None, Option(help="The subjects of --dataset to read. Default: all.")] = None,
    sets: options.Sets = None,
    device: options.Device = "auto",
    *,
    data_options: dict[str, Any],
) -> None:
    """Test a method against the contract, on simulated trials."""
    from eegboard.benchmark.planning.request import build_tasks
    from eegboard.benchmark.submission.check import get_input_spec
    from eegboard.methods.registry import find_methods
    from eegboard.methods.settings import resolve_settings

    methods = find_methods(method)
    settings = resolve_settings(methods, options.parse_settings(sets))
    input_spec = get_input_spec(build_tasks([dataset], [], subjects, data_options)[0]) if dataset else None
    raise typer.Exit(0 if _print_checks(methods, settings, input_spec, device) else 1)


@app.command("submit")
@options.add_data_options
def submit_method(
    file: Annotated[str, Argument(help="A Python file, a MOABB pipeline, a directory, or a name from `list`.")],
    dataset: options.Datasets = None,
    protocol: options.Protocols = None,
    subjects: options.Subjects = None,
    seeds: Annotated[str | None, Option(help="Such as 0,1,2. Default: those in board.toml, or 0.")] = None,
    sets: options.Sets = None,
    author: Annotated[str | None, Option(help="Who made the method.")] = None,
    reference: Annotated[str | None, Option(help="Its paper or repository.")] = None,
    pretraining: Annotated[str | None, Option(help="The outside data that its weights have seen.")] = None,
    allow_replacement: Annotated[
        bool, Option("--replace", help="Replace the file's earlier version and its results.")
    ] = False,
    install_dependencies: InstallDependencies = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
    board_directory: BoardDirectory = DEFAULT_BOARD_DIRECTORY,
    output_directory: OutputDirectory = options.DEFAULT_OUT,
    *,
    data_options: dict[str, Any],
) -> None:
    """Check a method, run the board's tasks, add the results and print a summary for the pull request."""
    from eegboard.benchmark.execution.runner import create_executor
    from eegboard.benchmark.planning.request import build_experiments
    from eegboard.benchmark.submission import submit
    from eegboard.benchmark.submission.board import Board, Submission
    from eegboard.benchmark.submission.check import get_input_spec

    board = Board(board_directory, output_directory)
    seed_values = None if seeds is None else options.parse_seeds(seeds)
    settings = options.parse_settings(sets)
    declarations = {"author": author, "reference": reference, "pretraining": pretraining}
    declared_values = {name: value for name, value in declarations.items() if value is not None}
    is_official = board.config is not None and not (dataset or protocol or subjects or data_options)
    with redirect_stdout(sys.stderr):
        submission = submit.prepare_submission(file, board, declared_values, allow_replacement, install_dependencies)
        methods, results, audits = submission.methods, [], []
        if is_official and board.is_private and not submit.has_declared_data(board):
            if settings or declared_values or submission.source is None:
                raise InputError(
                    "Without the private recordings only a file is submitted, so it must hold the settings, the author "
                    "and the other declarations. The maintainer adds a built-in method to the baselines."
                )
            if not _print_checks(methods, None, None, device):
                raise typer.Exit(1)
            print("The recordings are private. The board's maintainer will compute the scores.")
        else:
            if is_official:
                experiments = submit.plan_declared_experiments(board, methods, settings, seed_values, device)
            else:
                experiments = build_experiments(
                    dataset or (), protocol or (), methods, subjects, seed_values or [0], settings, device, data_options
                )
            experiments = submit.mark_selected_settings(experiments, output_directory)
            applicable_experiments = [experiment for experiment in experiments if not experiment.skip_reason]
            for experiment in {item.method.name: item for item in reversed(applicable_experiments)}.values():
                if not _print_checks(
                    [experiment.method], [experiment.settings], get_input_spec(experiment.task), device
                ):
                    raise typer.Exit(1)
            submissions = dict.fromkeys(experiments, submission)
            if not is_official:
                submissions |= dict.fromkeys(submit.plan_control_experiments(experiments, device), Submission([]))
            results = board.compute_results(submissions, create_executor(jobs), is_verified=False)
            failures = [result for result in results if result.status == "failed"]
            if failures or not any(result.status == "ok" for result in results[: len(experiments)]):
                for result in failures or results[: len(experiments)]:
                    print(f"{result.method.name} on {result.task.dataset} / {result.task.protocol}: {result.error}")
                print("Nothing was put on the board.")
                raise typer.Exit(1)
            audits = submit.get_or_run_audits(applicable_experiments, board)
        paths = submit.publish_submission(submission, board, results)
    print(submit.format_summary(methods, results, paths, audits))


@app.command("verify")
def verify_board(
    results: Annotated[list[Path] | None, Argument(help="Files or directories. Default: the board's results.")] = None,
    retrain: Annotated[
        int, Option(min=0, metavar="FOLDS", help="Retrain this many folds of each result. This runs its code.")
    ] = 0,
    dataset: Annotated[list[str] | None, Option(help="The directory or Python file of a task's data.")] = None,
    no_data: Annotated[bool, Option("--no-data", help="Read no recordings: check each file by itself.")] = False,
    offline: Annotated[bool, Option("--offline", help="Download nothing, and name what was not checked.")] = False,
    base_ref: Annotated[
        str | None, Option(metavar="REF", help="Review a pull request: what changed since this git revision.")
    ] = None,
    with_checks: Annotated[
        bool, Option("--check-methods", help="With --base-ref, run `check` on changed methods. This runs their code.")
    ] = False,
    install_dependencies: InstallDependencies = False,
    board_directory: BoardDirectory = DEFAULT_BOARD_DIRECTORY,
) -> None:
    """Check result files against their predictions, their method's source and their task's trials and splits."""
    from eegboard._utils.markdown import sanitize_line
    from eegboard.benchmark.results import store
    from eegboard.benchmark.submission.verify import VerifyOptions, verify_results

    conflicts = {
        "--retrain needs the data, so it cannot be combined with --no-data.": retrain and no_data,
        "--install-dependencies downloads, so it cannot be combined with --offline.": install_dependencies and offline,
        "--base-ref selects the files itself. Name the board with --board.": base_ref is not None and results,
        "--check-methods needs --base-ref.": with_checks and base_ref is None,
    }
    for message, is_conflict in conflicts.items():
        if is_conflict:
            raise InputError(message)
    verify_options = VerifyOptions(dataset or (), not no_data, offline, retrain, install_dependencies)
    if base_ref is not None:
        reports = _review_pull_request(board_directory, base_ref, verify_options, with_checks)
    else:
        searched_paths = results or [board_directory / "results"]
        if not (paths := store.find_result_files(searched_paths)):
            raise InputError(f"There are no result files in {', '.join(map(str, searched_paths))}.")
        reports = verify_results(paths, verify_options)
    status_counts: Counter[str] = Counter()
    for report in reports:
        status_counts[report.status] += 1
        print(f"{report.status:<6}  {report.path}", flush=True)
        for message in report.messages:
            print(f"{'':<8}{sanitize_line(message)}")
    summary = (
        f"{status_counts['ok']} of {status_counts.total()} {'results' if base_ref is None else 'changes'} verified"
    )
    if no_data:
        summary += ", without their data"
    for status in ("out of date", "not comparable", "not checked"):
        if status_counts[status]:
            summary += f"; {status_counts[status]} {status}"
    print(f"{summary}.")
    raise typer.Exit(1 if status_counts["FAILED"] else 0)


def _review_pull_request(
    board_directory: Path, base_ref: str, verify_options: "VerifyOptions", with_checks: bool
) -> Iterator["VerificationReport"]:
    from eegboard.benchmark.submission.board import Board
    from eegboard.benchmark.submission.pull_request import find_board_changes
    from eegboard.benchmark.submission.source import read_source
    from eegboard.benchmark.submission.verify import VerificationReport, verify_results

    changes = find_board_changes(board_directory, base_ref)
    for path, message in changes.ownership_problems.items():
        yield VerificationReport(path, "FAILED", [message])
    yield from verify_results(changes.dependent_result_paths, verify_options)
    yield from verify_results(changes.result_paths, replace(verify_options, is_new_submission=True))
    for path in changes.source_paths if with_checks else ():
        report = VerificationReport(path)
        try:
            source = read_source(path)
            if verify_options.install_dependencies:
                source.install_dependencies()
            with tempfile.TemporaryDirectory() as directory:
                board = Board(board_directory, Path(directory))
                methods = board.load_submission(source, {}).methods
                # A method that comes with results was checked in the layout of its task, and is retrained above.
                has_results = any(result.method.origin == methods[0].origin for result in board.read_results().values())
                if not has_results and not _print_checks(methods, None, None, "cpu"):
                    report.add_messages("FAILED", "It does not pass `eegboard check`.")
        except InputError as error:
            report.add_messages("FAILED", str(error))
        yield report


def _print_checks(
    methods: "list[Method]", settings: "Sequence[Settings] | None", input_spec: "InputSpec | None", device: str
) -> bool:
    """Print the findings for each of `methods` with its `settings` or its defaults, and return whether all passed."""
    from eegboard.benchmark.submission.check import check_method
    from eegboard.methods.settings import resolve_settings

    has_passed = True
    for method, method_settings in zip(methods, settings or resolve_settings(methods, {}), strict=True):
        print(f"Checking {method.name} on simulated trials", flush=True)
        for finding in check_method(method, method_settings, input_spec, device):
            if finding.status == "failed":
                has_passed = False
                print(f"  FAILED   {finding.rule}\n{indent(finding.detail, ' ' * 11)}")
            elif finding.detail:
                print(f"  {finding.status:<9}{finding.rule}: {finding.detail}")
            else:
                print(f"  {finding.status:<9}{finding.rule}")
    return has_passed
