"""`eegboard cache`."""

import shutil
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from eegboard.cli import options

app = typer.Typer()

# Only these subdirectories are deleted, since EEGBOARD_CACHE and --out may name directories that hold other files.
SHARED_CONTENTS = {
    "trials": "preprocessed trials and per-trial transforms",
    "features": "outputs of `eegboard features`",
    "mlflow": "an empty MLflow database",
}
OUTPUT_CONTENTS = {"folds": "finished folds", "stages": "shared stages of fits, and searches"}


class CacheAction(StrEnum):
    """What `eegboard cache` does."""

    SHOW = "show"
    CLEAR = "clear"


@app.command("cache")
def manage_cache(
    action: Annotated[CacheAction, typer.Argument(help="show or clear.")] = CacheAction.SHOW,
    out: Annotated[
        Path | None, typer.Option(help="Take this output directory's folds and stages, not the shared cache.")
    ] = None,
) -> None:
    """Show or clear what is stored to save time. Recordings, results and saved models are never deleted."""
    from rich.filesize import decimal

    from eegboard._utils.files import get_cache_directory

    root_directory, contents = (out, OUTPUT_CONTENTS) if out else (get_cache_directory(), SHARED_CONTENTS)
    print(f"{'Cleared' if action is CacheAction.CLEAR else 'Stored'} in {root_directory}:")
    for name, description in contents.items():
        directory = root_directory / name
        byte_count = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
        if action is CacheAction.CLEAR and directory.is_dir():
            shutil.rmtree(directory)
        print(f"  {name:<10}{decimal(byte_count):>10}  {description}")
    if out is None:
        print(f"Finished folds are in each output directory, as in: eegboard cache --out {options.DEFAULT_OUT}")
