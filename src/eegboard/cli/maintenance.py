"""`eegboard init` and `rerun`: the commands of a board's maintainer."""

import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from eegboard.cli import options
from eegboard.cli.submit import DEFAULT_BOARD_DIRECTORY, BoardDirectory, InstallDependencies, OutputDirectory

app = typer.Typer()


@app.command("init")
@options.add_data_options
def initialize_board(
    directory: Annotated[Path, Argument(metavar="DIR", help="The root of the lab's repository.", file_okay=False)],
    dataset: options.Datasets = None,
    protocol: options.Protocols = None,
    subjects: options.Subjects = None,
    seeds: options.Seeds = "0",
    title: Annotated[str | None, Option(help="The board's title. Default: the name of DIR.")] = None,
    is_private: Annotated[
        bool, Option("--private", help="Keep labels, per-trial scores and subjects' names out of what is published.")
    ] = False,
    *,
    data_options: dict[str, Any],
) -> None:
    """Write a board.toml and GitHub workflows for a board on your own recordings."""
    from eegboard.benchmark.submission.board_config import BoardTaskConfig
    from eegboard.benchmark.submission.scaffold import PLACEHOLDER_DATASET, create_board
    from eegboard.datasets.data_config import DataConfig

    task = BoardTaskConfig(
        dataset=dataset or [PLACEHOLDER_DATASET],
        protocol=protocol or [],
        subjects=subjects,
        seeds=options.parse_seeds(seeds),
        data_options=DataConfig(**data_options).options,
    )
    for path in create_board(directory, title or directory.resolve().name, is_private, task):
        print(f"Wrote {path}")
    print(f"Review the tasks in board.toml, then run `eegboard rerun` in {directory}.")


@app.command("rerun")
def rerun_board(
    method: Annotated[list[str] | None, Option(help="Only this method, by its name or its file's name.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the work and estimate its cost. Train nothing.")] = False,
    install_dependencies: InstallDependencies = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
    time_limit: Annotated[float | None, Option(min=0, help="Seconds that one fold may take.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run the folds on this Dask cluster.")] = None,
    board_directory: BoardDirectory = DEFAULT_BOARD_DIRECTORY,
    output_directory: OutputDirectory = options.DEFAULT_OUT,
    site: Annotated[Path, Option(help="The directory for the pages.", file_okay=False)] = Path("site"),
) -> None:
    """Train what the board lacks, holds out of date or holds self-reported, and build the site. Runs submitted code."""
    from eegboard._utils.markdown import sanitize_line
    from eegboard.benchmark.execution.runner import create_executor
    from eegboard.benchmark.submission.board import Board
    from eegboard.benchmark.submission.rerun import execute_rerun, format_rerun_plan, plan_rerun
    from eegboard.leaderboard.site.build import build_site

    board = Board(board_directory, output_directory)
    with closing(create_executor(jobs, time_limit, scheduler)) as executor:
        with redirect_stdout(sys.stderr):
            device = executor.resolve_device(device) if scheduler else device
            plan = plan_rerun(board, method or [], device, install_dependencies and not dry_run)
        print(format_rerun_plan(plan, list(board.read_results().values())), flush=True)
        with redirect_stdout(sys.stderr):
            results = [] if dry_run else execute_rerun(board, plan, executor)
    failures = plan.errors + [
        f"{result.method.name} on {result.task.dataset} / {result.task.protocol}, seed {result.seed}: {result.error}"
        for result in results
        if result.status == "failed"
    ]
    for message in failures:
        print(f"FAILED  {sanitize_line(message)}")
    if not dry_run and (board_directory / "results").is_dir():
        print(f"Leaderboard: {build_site([board_directory / 'results'], site)}")
    raise typer.Exit(1 if failures else 0)
