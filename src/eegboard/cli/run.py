"""`eegboard run`."""

import json
import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from eegboard.cli import options
from eegboard.datasets.data_config import DataConfig

app = typer.Typer()


@app.command("run")
@options.add_data_options
def run_methods(
    datasets: options.Datasets = None,
    protocols: options.Protocols = None,
    methods: options.Methods = None,
    subjects: options.Subjects = None,
    seeds: options.Seeds = "0",
    sets: options.Sets = None,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="[METHOD.]KEY=A,B", help="Give a row for each combination of values.")
    ] = None,
    tune: options.Tune = None,
    n_iter: options.IterationCount = None,
    shots: Annotated[
        str | None, typer.Option(metavar="K,...", help="Calibration trials for each class. Default: 0,5,10.")
    ] = None,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
    time_limit: Annotated[float | None, typer.Option(min=0, help="Seconds that one fold may take.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the folds on this Dask cluster.")
    ] = None,
    save_models: Annotated[bool, typer.Option("--save-models", help="Keep each fold's fitted model.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Run in this process, and write nothing.")] = False,
    fold: Annotated[str | None, typer.Option(metavar="NAME", help="Run this fold alone, and write nothing.")] = None,
    out: options.Out = options.DEFAULT_OUT,
    as_json: options.Json = False,
    *,
    data_options: dict[str, Any],
) -> None:
    """Train and score methods. With no option, run the simulated suite."""
    from eegboard.api import evaluate
    from eegboard.benchmark.planning.request import DEFAULT_DATASET
    from eegboard.cli.summary_tables import print_tables

    with redirect_stdout(sys.stderr):
        outputs = evaluate(
            [DataConfig(name, subjects, **data_options) for name in dict.fromkeys(datasets or [DEFAULT_DATASET])],
            protocols,
            methods,
            seeds=options.parse_seeds(seeds),
            settings=options.parse_settings(sets),
            jobs=jobs,
            device=device,
            time_limit=time_limit,
            scheduler=scheduler,
            out=out,
            shots=None if shots is None else options.parse_integers(shots, "--shots"),
            grid={key: options.split_values(text) for key, text in options.parse_settings(grid, "--grid").items()},
            tune=options.parse_settings(tune, "--tune"),
            n_iter=n_iter,
            save_models=save_models,
            debug=debug,
            fold=fold,
        )
    if as_json:
        print(json.dumps([output.summary() for output in outputs], indent=1))
    else:
        print_tables([output.result for output in outputs])
        index_path = out / "site" / "index.html"
        if index_path.exists() and any(output.path for output in outputs):
            print(f"Leaderboard: {index_path}")
    if any(output.result.status == "failed" for output in outputs):
        raise typer.Exit(1)
