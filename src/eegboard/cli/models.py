"""`eegboard fit` and `predict`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from eegboard.cli import options
from eegboard.datasets.data_config import DataConfig

app = typer.Typer()


@app.command("fit")
@options.add_data_options
def fit_final_model(
    dataset: Annotated[str, Option(help="A name from `list`, moabb:NAME, a directory or a Python file.")],
    method: Annotated[str, Option(help="A name from `list`, braindecode:NAME or a file.")],
    subjects: options.Subjects = None,
    sets: options.Sets = None,
    tune: options.Tune = None,
    n_iter: options.IterationCount = None,
    seed: Annotated[int, Option(min=0, help="The seed of the training.")] = 0,
    device: options.Device = "auto",
    out: Annotated[
        Path, Option(help="The model's file or, without a suffix, a directory for final.model.")
    ] = options.DEFAULT_OUT,
    *,
    data_options: dict[str, Any],
) -> None:
    """Train a method on all trials, and save the model with its preprocessing."""
    from eegboard.benchmark.planning.variants import add_search_ranges
    from eegboard.final_model import FitError, fit_model

    settings = add_search_ranges(options.parse_settings(sets), options.parse_settings(tune, "--tune"), n_iter)
    path = out / "final.model" if out.is_dir() or not out.suffix else out
    try:
        with redirect_stdout(sys.stderr):
            fit_model(
                DataConfig(dataset, subjects, **data_options), method, path, settings=settings, seed=seed, device=device
            )
    except FitError as error:
        print(f"No model was saved. {error}", file=sys.stderr)
        raise typer.Exit(1) from None
    print(f"Model: {path}")


@app.command("predict")
@options.add_data_options
def apply_saved_model(
    model_path: Annotated[Path, Argument(metavar="MODEL", help="A file that `fit` wrote. Loading it may run code.")],
    dataset: Annotated[str, Argument(help="A recording, a directory or a name from `list`.")],
    subjects: options.Subjects = None,
    score: Annotated[bool, Option("--score", help="Print metrics in place of predictions.")] = False,
    *,
    data_options: dict[str, Any],
) -> None:
    """Apply a saved model to new recordings. Prints a JSON list with an object for each trial."""
    import math

    from eegboard.benchmark.results.saved_model import load_model

    with redirect_stdout(sys.stderr):
        model = load_model(model_path)
        trials = model.load_trials(dataset, subjects, **data_options)
        if score:
            rows: list[dict[str, Any]] = [dict(model.score(trials))]
        else:
            scores = model.predict_proba(trials)
            columns = {name: getattr(trials, name) for name in ("subject", "session", "run", "onset", "label")}
            columns["predicted"] = model.classes_[scores.argmax(axis=1)]
            columns |= {f"score_{name}": column for name, column in zip(model.classes_, scores.T, strict=True)}
            rows = [{name: column[index].item() for name, column in columns.items()} for index in range(len(trials))]
    for row in rows:
        row.update({name: None for name, value in row.items() if isinstance(value, float) and math.isnan(value)})
    print(json.dumps(rows, indent=1))
