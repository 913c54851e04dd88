"""Result files become a static site, in a folder that may hold other files too."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from filelock import FileLock

from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard._utils.terminal import log_message
from eegboard.benchmark.results import store
from eegboard.leaderboard.site.pages import site_files
from eegboard.leaderboard.tables.rankings import rank_tasks
from eegboard.leaderboard.tables.summaries import read_summaries

OWN_FILES = ".eegboard-files"  # lists what the board wrote: all that it may replace or delete


def build_site(results: Iterable[Path], site: Path, strict: bool = False) -> Path:
    """Build the site from result files, results folders or output folders, and return its first page.

    A damaged file is named and left out. If `strict`, it is refused, as is a lack of results, and no page changes.
    """
    results = list(results)
    site.mkdir(parents=True, exist_ok=True)
    with FileLock(site / ".eegboard-lock"):  # held from the first read, so that the last build has every result
        own = _own_files(site)
        exported = {(site / name).resolve() for name in own if name.endswith(".json")}
        runs, damaged = read_summaries(
            file for file in store.find_result_files(results) if file.resolve() not in exported
        )
        if strict and (damaged or not runs):
            raise InputError("\n".join(damaged.values()) or f"No result file is in {', '.join(map(str, results))}.")
        for cause in damaged.values():
            log_message(f"Left off the leaderboard: {cause}")
        files = site_files(rank_tasks(runs), sorted(file.name for file in damaged))
        _replace(site, own, {name: text.encode(errors="replace") for name, text in files})
    return site / "index.html"


def _own_files(site: Path) -> set[str]:
    names = (site / OWN_FILES).read_text(encoding="utf-8").splitlines() if (site / OWN_FILES).exists() else []
    return {name for name in names if name and (site / name).resolve().is_relative_to(site.resolve())}


def _replace(site: Path, own: set[str], files: Mapping[str, bytes]) -> None:
    changed = [name for name in files if not (site / name).is_file() or (site / name).read_bytes() != files[name]]
    if foreign := [name for name in changed if name not in own and (site / name).exists()]:
        raise InputError(f"{site / foreign[0]} is not the leaderboard's own. Move it, or choose another folder.")
    _list(site, own | files.keys())  # first, so that an interrupted build still knows its files
    for name in changed:
        with open_atomic_file(site / name) as file:
            file.write(files[name])
    for name in own - files.keys():
        (site / name).unlink(missing_ok=True)
    _list(site, set(files))


def _list(site: Path, names: set[str]) -> None:
    with open_atomic_file(site / OWN_FILES) as file:
        file.write("".join(f"{name}\n" for name in sorted(names)).encode())
