"""Rendering of the site's files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined

from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.audit.record import Audit
from eegboard.benchmark.results.store import make_slug
from eegboard.leaderboard.site import charts, descriptions, references
from eegboard.leaderboard.site.settings import SiteSettings
from eegboard.leaderboard.site.sources import find_method_source
from eegboard.leaderboard.tables import formatting
from eegboard.leaderboard.tables.exports import TaskExport, format_exports
from eegboard.leaderboard.tables.rankings import LANES, TaskRanking, select_overview_tasks, summarize_methods
from eegboard.leaderboard.tables.rows import LeaderboardRow

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
STATIC_FILE_NAMES = ("style.css", "board.js", "charts.js")


def render_site_files(
    rankings: Sequence[TaskRanking],
    settings: SiteSettings,
    invalid_file_names: Sequence[str],
    audits: Mapping[str, Audit],
) -> dict[str, bytes]:
    """Render every file of the site.

    Parameters
    ----------
    rankings : sequence of TaskRanking
        All tasks of the board.
    settings : SiteSettings
        The title, the published figures and the location of submitted sources.
    invalid_file_names : sequence of str
        The result files that could not be read, which the first page names.
    audits : mapping of str to Audit
        The tasks' audits, by task version.

    Returns
    -------
    dict of str to bytes
        The content of each file, by its path in the site.
    """
    files = {name: (TEMPLATE_DIRECTORY / name).read_bytes() for name in STATIC_FILE_NAMES}
    files[".nojekyll"] = b""  # GitHub Pages then serves the files unprocessed
    files["plotly.min.js"] = _read_plotly_script()
    files |= _render_exports(rankings)
    for ranking in rankings:
        files[f"tasks/{ranking.slug}.html"] = _render_page(
            "task",
            "../",
            ranking=ranking,
            audit=audits.get(ranking.task.version),
            shot_rankings=[other for other in rankings if other.task_key == ranking.task_key],
            published=references.find_published_figures(settings.publications, [ranking], only_these_tasks=True),
        )
    files |= _render_method_pages(rankings, settings)
    files["published.html"] = _render_page(
        "published", "", published=references.find_published_figures(settings.publications, rankings)
    )
    files["about.html"] = _render_page("about", "")
    files["index.html"] = _render_index(rankings, settings.title, invalid_file_names)
    return files


@lru_cache(maxsize=1024)
def get_method_slug(base_name: str) -> str:
    """Return the file stem of a method's page. A name that is not itself a slug gets a hash, to stay unique."""
    slug = make_slug(base_name)
    return slug if slug == base_name else f"{slug}--{compute_hash(base_name)[:8]}"


def _read_plotly_script() -> bytes:
    """Read the JavaScript bundle from the plotly package, without the cost of importing it."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("The site's charts need the package 'plotly'. Install it with: pip install plotly")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_bytes()


def _render_exports(rankings: Sequence[TaskRanking]) -> dict[str, bytes]:
    exports = [TaskExport(ranking) for ranking in rankings]
    exports_by_stem = {"leaderboard": exports} | {f"tasks/{export.ranking.slug}": [export] for export in exports}
    return {
        f"{stem}.{extension}": text.encode(errors="replace")
        for stem, stem_exports in exports_by_stem.items()
        for extension, text in format_exports(stem_exports).items()
    }


def _render_index(rankings: Sequence[TaskRanking], title: str, invalid_file_names: Sequence[str]) -> bytes:
    overview_rankings = select_overview_tasks(rankings)
    overviews = []
    for is_simulated in (False, True):
        for lane in LANES:
            lane_rankings = [
                ranking
                for ranking in overview_rankings
                if ranking.task.simulated == is_simulated and lane in ranking.rows_by_lane
            ]
            if lane_rankings:
                overviews.append((is_simulated, lane, lane_rankings, summarize_methods(lane_rankings, lane)))
    questions = descriptions.select_questions(rankings)
    chart_rankings = [question.ranking for question in questions if question.ranking]
    chart_rankings += [ranking for ranking in overview_rankings if ranking.scored_rows]
    return _render_page(
        "index",
        "",
        rows=[row for ranking in rankings for row in ranking.rows],
        board_title=title,
        rankings=overview_rankings,
        unofficial_rankings=[ranking for ranking in rankings if not ranking.is_in_overview],
        questions=questions,
        chart_ranking=min(chart_rankings, key=lambda ranking: ranking.task.simulated, default=None),
        overviews=overviews,
        invalid_file_names=invalid_file_names,
    )


def _render_method_pages(rankings: Sequence[TaskRanking], settings: SiteSettings) -> dict[str, bytes]:
    rows_by_method: dict[str, dict[TaskRanking, list[LeaderboardRow]]] = defaultdict(dict)
    for ranking in rankings:
        for row in ranking.rows:
            rows_by_method[row.base_name].setdefault(ranking, []).append(row)
    files = {}
    for name, rows_by_task in rows_by_method.items():
        slug = get_method_slug(name)
        rows = [row for task_rows in rows_by_task.values() for row in task_rows]
        # The page describes the newest code with the default settings, if there is such a row.
        main_row = max(rows, key=lambda row: (not row.code_qualifier, not row.method.changed, bool(row.origins)))
        source = find_method_source(main_row, settings.board_directories)
        if source:
            files[f"sources/{slug}.html"] = _render_page("source", "../", name=name, slug=slug, source=source)
            if source.download_name:
                files[f"sources/{slug}{Path(source.download_name).suffix}"] = source.files[source.download_name]
        files[f"methods/{slug}.html"] = _render_page(
            "method",
            "../",
            main_row=main_row,
            slug=slug,
            rows=rows,
            rows_by_task=rows_by_task,
            source=source,
            publication_note=references.get_publication_note(main_row),
            published=references.find_published_figures(settings.publications, rankings, main_row),
        )
    return files


def _render_page(template_name: str, root: str, **context: Any) -> bytes:
    """Render a template. `root` is the relative URL of the site's top directory."""
    return (
        _get_environment().get_template(f"{template_name}.html").render(root=root, **context).encode(errors="replace")
    )


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        bytecode_cache=FileSystemBytecodeCache(),  # compiling the templates takes longer than rendering a small site
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update({name: value for name, value in vars(formatting).items() if name.startswith("format_")})
    environment.globals.update(
        charts=charts,
        descriptions=descriptions,
        get_paper_link=references.get_paper_link,
        get_method_slug=get_method_slug,
        METRIC_HEADINGS=formatting.METRIC_HEADINGS,
        MISSING_VALUE=formatting.MISSING_VALUE,
    )
    return environment
