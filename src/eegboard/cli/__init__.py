"""The command line. A command imports what it needs when it runs, so that `--help` stays quick.

Exit status: 0 for success; 1 if a method, a check or a gate failed; 2 if the input was refused.
"""

import io
import sys
from typing import Annotated

import typer

from eegboard._utils.errors import InputError
from eegboard.cli import audit, board, cache, features, inspection, listing, maintenance, models, regress, run, submit

app = typer.Typer(
    help="A benchmark and leaderboard for EEG decoding.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (run, listing, inspection, audit, models, submit, board, maintenance, regress, cache):
    app.add_typer(module.app)
app.add_typer(features.app, name="features")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"eegboard {version('eegboard')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    from eegboard._utils.terminal import configure_logging

    configure_logging()


def main() -> None:
    """Run the command that `sys.argv` names."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # the terminal's encoding may lack a character such as µ
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
