"""`eegboard regress`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from eegboard.cli import options

app = typer.Typer()


@app.command("regress")
def run_gate(
    base_ref: Annotated[
        str | None, Option(metavar="REF", help="Compare per-trial scores with this git revision, exactly.")
    ] = None,
    baseline: Annotated[
        Path, Option(metavar="DIR", help="The directory of suite.toml and scores.json.", file_okay=False)
    ] = Path("baseline"),
    update: Annotated[bool, Option("--update", help="Record a new baseline.")] = False,
    seeds: Annotated[str | None, Option(help="Default: 0; with --update, 0,1,2,3,4.")] = None,
    junit: Annotated[Path | None, Option(help="Also write the verdicts here, as JUnit XML.", dir_okay=False)] = None,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Retrain a suite, and compare its scores with a git revision or the stored baseline. Prints Markdown."""
    from eegboard._utils.files import open_atomic_file
    from eegboard.benchmark.regression import report, run_regression_suite

    def write_junit(content: bytes) -> None:
        if junit:
            with open_atomic_file(junit) as file:
                file.write(content)

    write_junit(report.format_junit_error("The gate did not finish."))  # remains if the process is killed
    try:
        seed_values = None if seeds is None else options.parse_seeds(seeds)
        verdicts = run_regression_suite(
            baseline, base_ref=base_ref, update=update, seeds=seed_values, jobs=jobs, device=device
        )
    except Exception as error:
        write_junit(report.format_junit_error(str(error)))
        raise
    write_junit(report.format_junit(verdicts))
    reference_name = "base" if base_ref is not None else "previous" if update else "baseline"
    print(report.format_markdown(verdicts, reference_name))
    raise typer.Exit(0 if all(verdict.passed for verdict in verdicts) else 1)
