"""`eegboard list`."""

import json
from enum import StrEnum
from typing import Annotated, Any

import typer

from eegboard.cli import options

app = typer.Typer()
Rows = list[dict[str, Any]]


class Category(StrEnum):
    """What `eegboard list` can show alone."""

    DATASETS = "datasets"
    PROTOCOLS = "protocols"
    METHODS = "methods"


@app.command("list")
def list_builtins(
    category: Annotated[
        Category | None, typer.Argument(help="Show these alone. Datasets then come with their sizes on disk.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show the datasets, protocols and methods."""
    from eegboard.benchmark.protocols import PROTOCOLS

    rows_by_category = {
        Category.DATASETS: _describe_datasets(with_storage=category is Category.DATASETS),
        Category.PROTOCOLS: [{"name": name, "description": item.description} for name, item in PROTOCOLS.items()],
        Category.METHODS: _describe_methods(),
    }
    if as_json:
        print(json.dumps(rows_by_category[category] if category else rows_by_category, indent=1, default=str))
        return
    for listed_category in [category] if category else Category:
        print(listed_category.capitalize())
        for row in rows_by_category[listed_category]:
            print(f"  {row['name']:<24}{row['description']}")
            if "bytes_on_disk" in row:
                print(f"  {'':<24}{_format_size(row)}")
    print("Also: --dataset moabb:NAME, DIR or FILE.py; --method braindecode:NAME or FILE. --json adds the settings.")


def _describe_datasets(with_storage: bool) -> Rows:
    from eegboard.datasets.builtin.storage import measure_stored_files
    from eegboard.datasets.registry import DATASETS

    rows: Rows = []
    for name, dataset in DATASETS.items():
        row = {
            "name": name,
            "description": dataset.description,
            "subjects": len(dataset.subjects),
            "simulated": dataset.simulated,
            "paradigm": dataset.paradigm,
            "trial_seconds": round(dataset.window[1] - dataset.window[0], 3),
        }
        if with_storage:
            row["directory"], row["bytes_on_disk"] = measure_stored_files(name) or (None, 0)
        rows.append(row)
    return rows


def _describe_methods() -> Rows:
    from eegboard.methods.registry import get_builtin_methods, get_plugin_entry_points

    rows: Rows = []
    for name, method in get_builtin_methods().items():
        settings = {key: parameter.default for key, parameter in method.parameters.items()}
        rows.append({"name": name, "description": method.description, "settings": settings})
    for name, entry_point in get_plugin_entry_points().items():
        rows.append({"name": name, "description": f"Installed: {entry_point.value}"})
    return rows


def _format_size(row: dict[str, Any]) -> str:
    from rich.filesize import decimal

    size = f"{row['subjects']} subjects, trials of {row['trial_seconds']:g} s"
    if row["directory"] is None:
        return f"{size}; needs no files"
    if not row["bytes_on_disk"]:
        return f"{size}; not on disk"
    return f"{size}; {decimal(row['bytes_on_disk'])} in {row['directory']}"
