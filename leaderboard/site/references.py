"""Links to methods' papers, and published figures beside the board's scores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote_plus

from pydantic import Field

from eegboard.benchmark.submission.task_config import TomlTable, read_toml_file
from eegboard.leaderboard.tables.rankings import TaskRanking
from eegboard.leaderboard.tables.rows import LeaderboardRow

PUBLISHED_PATH = Path(__file__).parents[1] / "published.toml"
LINK_PATTERNS = {
    r"(https?://[^\s<>\"]+)": "{}",
    r"\b(10\.\d{4,9}/[^\s<>\"]+)": "https://doi.org/{}",
    r"arXiv[: ]*(\d{4}\.\d{4,5})": "https://arxiv.org/abs/{}",
}
EQUIVALENT_PROTOCOLS = {"subject-kfold": "loso", "identify-same-day": "identify"}


class Publication(TomlTable):
    """One `[[source]]` table of a file of published figures.

    Attributes
    ----------
    name, protocol : str
        The publication, and how it obtained its figures.
    link : str or None
        An HTTP or HTTPS URL.
    difference, caution : str
        Why the board's scores differ, and any doubt about the figures.
    figures : list of tuple
        The dataset, the protocol, the method's name and the accuracy in percent of each figure.
    """

    name: str
    link: str | None = Field(None, pattern=r"^https?://")
    protocol: str = ""
    difference: str = ""
    caution: str = ""
    figures: list[tuple[str, str, str, str | float]]


class _MethodReference(TomlTable):
    labels: list[str] = Field(default_factory=list)
    paper: str = ""
    note: str = ""


class _ReferenceFile(TomlTable):
    method: dict[str, _MethodReference] = Field(default_factory=dict)
    source: list[Publication] = Field(default_factory=list)


@dataclass(frozen=True)
class PublishedFigure:
    """A published accuracy, and the board's nearest row if it has one.

    Attributes
    ----------
    dataset, protocol : str
        The nearest task of eegboard.
    label : str
        The method's name in the publication.
    percent : str or float
        The accuracy, as it was printed.
    """

    dataset: str
    protocol: str
    label: str
    percent: str | float
    ranking: TaskRanking | None
    row: LeaderboardRow | None


def read_publications(path: Path = PUBLISHED_PATH) -> list[Publication]:
    """Read a TOML file of published figures, by default eegboard's. Raises `InputError` if it is invalid."""
    return read_toml_file(_ReferenceFile, path).source


def get_paper_link(row: LeaderboardRow) -> tuple[str, str] | None:
    """Return the text and URL of a link to the paper of `row`, or to a search for it; None without a reference."""
    reference = row.method.reference
    if not reference:
        return None
    for pattern, url_template in LINK_PATTERNS.items():
        if match := re.search(pattern, reference, re.IGNORECASE):
            return "Paper", url_template.format(match[1].rstrip(".,;)"))
    if url := _get_method_reference(row).paper:
        return "Paper", url
    return "Search for the paper", f"https://scholar.google.com/scholar?q={quote_plus(reference, errors='replace')}"


def get_publication_note(row: LeaderboardRow) -> str:
    """Return the note in `published.toml` on the published results of the method of `row`, or ""."""
    return _get_method_reference(row).note


def find_published_figures(
    publications: Sequence[Publication],
    rankings: Sequence[TaskRanking],
    method_row: LeaderboardRow | None = None,
    only_these_tasks: bool = False,
) -> list[tuple[Publication, list[PublishedFigure]]]:
    """Pair published figures with the board's rows.

    Parameters
    ----------
    publications : sequence of Publication
    rankings : sequence of TaskRanking
        The tasks in which to look for rows.
    method_row : LeaderboardRow, optional
        Keep only the figures of this row's method.
    only_these_tasks : bool
        Keep only the figures whose nearest task is in `rankings`.

    Returns
    -------
    list of tuple
        Each publication that has such figures, with the list of them.
    """
    matches = []
    for publication in publications:
        figures = []
        for dataset, protocol, label, percent in publication.figures:
            if method_row is not None and not _matches_method(method_row, label):
                continue
            task_rankings = [ranking for ranking in rankings if _matches_task(ranking, dataset, protocol)]
            if task_rankings or not only_these_tasks:
                figures.append(PublishedFigure(dataset, protocol, label, percent, *_find_row(task_rankings, label)))
        if figures:
            matches.append((publication, figures))
    return matches


@cache
def _read_method_references() -> dict[str, _MethodReference]:
    return read_toml_file(_ReferenceFile, PUBLISHED_PATH).method


def _get_method_reference(row: LeaderboardRow) -> _MethodReference:
    """Return the entry of a built-in method in `published.toml`. A user's method of the same name has an empty one."""
    reference = _read_method_references().get(row.method.name)
    return reference if reference and row.method.name in row.origins else _MethodReference()


def _matches_method(row: LeaderboardRow, label: str) -> bool:
    """A figure names a method exactly as the board does, or by a label of a built-in method."""
    return label == row.base_name or label in _get_method_reference(row).labels


def _matches_task(ranking: TaskRanking, dataset: str, protocol: str) -> bool:
    task = ranking.task
    return task.dataset == dataset and protocol in (task.protocol, EQUIVALENT_PROTOCOLS.get(task.protocol))


def _find_row(rankings: Sequence[TaskRanking], label: str) -> tuple[TaskRanking | None, LeaderboardRow | None]:
    for ranking in sorted(rankings, key=lambda ranking: -len(ranking.task.subjects)):
        for row in ranking.ranks:
            if _matches_method(row, label):
                return ranking, row
    return None, None
