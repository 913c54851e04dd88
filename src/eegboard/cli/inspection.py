"""`eegboard inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from eegboard.cli import options
from eegboard.datasets.data_config import DataConfig

app = typer.Typer()


@app.command("inspect")
@options.add_data_options
def inspect_dataset(
    dataset: Annotated[str, typer.Argument(help="A name from `list`, moabb:NAME, a directory or a Python file.")],
    subjects: options.Subjects = None,
    out: Annotated[Path, typer.Option(help="The figure is written to inspect/ in this directory.", file_okay=False)] = (
        options.DEFAULT_OUT
    ),
    *,
    data_options: dict[str, Any],
) -> None:
    """List a dataset's recordings, channels, events and trials, and plot spectra and class averages."""
    from eegboard._utils.markdown import sanitize_line
    from eegboard.cli.inspection_report import iterate_report_lines

    for line in iterate_report_lines(DataConfig(dataset, subjects, **data_options), out / "inspect"):
        print(sanitize_line(line), flush=True)
