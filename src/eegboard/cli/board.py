"""`eegboard board`, `compare` and `analyse`: views of result files."""

from pathlib import Path
from typing import Annotated

import typer

from eegboard._utils.errors import InputError
from eegboard.cli import options

app = typer.Typer()

PUBLISHED_RESULTS_DIRECTORY = Path("leaderboard/results")
REDIRECTED_OUTPUT_WIDTH = 120
ResultPaths = Annotated[
    list[Path] | None,
    typer.Argument(help="Result files, results directories or output directories.", show_default=False),
]


@app.command("board")
def build_board(
    results: ResultPaths = None,
    site: Annotated[Path, typer.Option(help="The directory for the pages.", file_okay=False)] = Path("site"),
) -> None:
    """Build the leaderboard's site, by default from leaderboard/results."""
    from eegboard.leaderboard.site.build import build_site

    if not results and not PUBLISHED_RESULTS_DIRECTORY.is_dir():
        raise InputError(
            f"There is no directory {PUBLISHED_RESULTS_DIRECTORY}. Run this command in a clone of eegboard, or name "
            f"your results, as in: eegboard board {options.DEFAULT_OUT}"
        )
    print(f"Leaderboard: {build_site(results or [PUBLISHED_RESULTS_DIRECTORY], site, strict=True)}")


@app.command("compare")
def print_comparisons(
    a: Annotated[
        str, typer.Argument(help="A method, with any settings that distinguish its variants: 'eegnet epochs=20'.")
    ],
    b: Annotated[str, typer.Argument(help="The method to compare it with.")],
    results: ResultPaths = None,
    out: Annotated[Path | None, typer.Option(help="An output directory of `run`, in addition to RESULTS.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Only this dataset.")] = None,
    protocol: Annotated[str | None, typer.Option(help="Only this protocol.")] = None,
    as_json: options.Json = False,
) -> None:
    """Compare two methods on each task that they share, by default in eegboard-out and leaderboard/results."""
    from rich.console import Console

    from eegboard.benchmark.results.store import find_result_files
    from eegboard.leaderboard.tables.comparison import compare_methods, print_comparison
    from eegboard.leaderboard.tables.exports import format_json
    from eegboard.leaderboard.tables.rankings import rank_tasks
    from eegboard.leaderboard.tables.summaries import read_summaries

    default_paths = [options.DEFAULT_OUT, PUBLISHED_RESULTS_DIRECTORY]
    provided_paths = list(results or [])
    if out:
        provided_paths.append(out)
    summaries, errors = read_summaries(find_result_files(provided_paths or filter(Path.is_dir, default_paths)))
    if errors:
        raise InputError("\n".join(errors.values()))
    searched_paths = " or ".join(map(str, provided_paths or default_paths))
    if not summaries:
        raise InputError(f"No result file is in {searched_paths}.")
    rankings = [
        ranking
        for ranking in rank_tasks(summaries)
        if dataset in (None, ranking.task.dataset, ranking.task.origin) and protocol in (None, ranking.task.protocol)
    ]
    if not rankings:
        raise InputError(f"No result file in {searched_paths} matches dataset={dataset!r} and protocol={protocol!r}.")
    comparisons = compare_methods(rankings, a, b)
    if as_json:
        print(format_json(comparisons), end="")
        return
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = REDIRECTED_OUTPUT_WIDTH
    for comparison in comparisons:
        print_comparison(comparison, console)


@app.command("analyse")
def print_embedding_analyses(
    results: Annotated[list[Path], typer.Argument(help="Result files of methods whose models have `embed`.")],
    figure: Annotated[
        Path, typer.Option(help="The .png, .svg or .pdf file for the heat maps.", dir_okay=False)
    ] = options.DEFAULT_OUT / "analysis.png",
    as_json: options.Json = False,
) -> None:
    """Show the distances between subjects in a model's embeddings, and each class's similarity to its anchor."""
    from eegboard.benchmark.results.store import find_result_files
    from eegboard.leaderboard.tables.embedding_report import analyse_embeddings, format_analysis
    from eegboard.leaderboard.tables.exports import format_json

    analyses = analyse_embeddings(find_result_files(results), figure)
    if as_json:
        print(format_json(analyses), end="")
    else:
        print(*map(format_analysis, analyses), f"Heat maps: {figure}", sep="\n")
