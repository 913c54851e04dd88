"""What a pull request changes on a board, compared with its base revision. Nothing here runs submitted code."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from eegboard._utils.errors import InputError
from eegboard._utils.git import resolve_base_ref, run_git
from eegboard.benchmark.results import store
from eegboard.benchmark.submission.board_config import BOARD_FILE_NAME
from eegboard.benchmark.submission.source import find_published_source, list_published_sources


@dataclass(frozen=True)
class BoardChanges:
    """The files of a board that differ from a base revision.

    Attributes
    ----------
    result_paths : list of Path
        The results that were added or modified.
    dependent_result_paths : list of Path
        The other results whose source was modified or removed.
    source_paths : list of Path
        The submissions that were added or modified.
    ownership_problems : dict of Path to str
        The files of other authors that were replaced or removed.
    """

    result_paths: list[Path]
    dependent_result_paths: list[Path]
    source_paths: list[Path]
    ownership_problems: dict[Path, str]


def find_board_changes(board_directory: Path, base_ref: str) -> BoardChanges:
    """Compare the working tree of `board_directory` with the point at which it branched from `base_ref`.

    A file's authors are those of the commits that changed it or, for a result of a submission, changed its source.

    Raises
    ------
    InputError
        If `board_directory` is not in a git repository, or `base_ref` names no commit.
    """
    base_commit = resolve_base_ref(board_directory, base_ref)
    base_commit = run_git(board_directory, "merge-base", base_commit, "HEAD").strip()
    pathspecs = ["--", "methods", "results", BOARD_FILE_NAME]

    def list_names(*arguments: str) -> list[str]:
        return list(filter(None, run_git(board_directory, *arguments, *pathspecs).split("\0")))

    diff_arguments = ["diff", "--name-only", "--no-renames", "--relative", "-z", base_commit]
    changed_names = list_names(*diff_arguments) + list_names("ls-files", "-z", "--others", "--exclude-standard")
    changed_paths = [board_directory / name for name in changed_names]
    changed_sources = {
        board_directory / _get_source_name(name) for name in changed_names if name.startswith("methods/")
    }
    result_paths, dependent_result_paths = [], []
    for path in sorted((board_directory / "results").rglob("*.json")):
        if path in changed_paths:
            result_paths.append(path)
        elif changed_sources:
            with suppress(InputError):
                origin = store.read_result(path, with_extras=False).method.origin
                if find_published_source(origin, board_directory) in changed_sources:
                    dependent_result_paths.append(path)

    current_authors = _find_authors(board_directory, f"{base_commit}..HEAD", ".")
    ownership_problems = {}
    for name in changed_names:
        previous_authors = _find_authors(
            board_directory, base_commit, _get_owning_name(board_directory, base_commit, name)
        )
        is_replaced = bool(run_git(board_directory, "ls-tree", base_commit, "--", _get_source_name(name)))
        if is_replaced and not (current_authors and current_authors <= previous_authors):
            author_names = ", ".join(sorted(previous_authors))
            action = "changes" if (board_directory / name).exists() else "removes"
            ownership_problems[board_directory / name] = (
                f"The pull request {action} the work of {author_names}. A maintainer must decide."
            )
    source_paths = [path for path in list_published_sources(board_directory) if path in changed_sources]
    return BoardChanges(result_paths, dependent_result_paths, source_paths, ownership_problems)


def _get_source_name(name: str) -> str:
    """A file in a submitted directory stands for that directory."""
    return "/".join(name.split("/")[:2]) if name.startswith("methods/") else name


def _get_owning_name(board_directory: Path, base_commit: str, name: str) -> str:
    """Return the path whose history tells the authors of `name`. The maintainer's rerun rewrites a result's file."""
    if name.startswith("results/"):
        with suppress(InputError, ValueError, LookupError, TypeError):
            origin = json.loads(run_git(board_directory, "show", f"{base_commit}:./{name}"))["method"]["origin"]
            if source_path := find_published_source(origin, board_directory):
                return f"methods/{source_path.name}"
    return _get_source_name(name)


def _find_authors(board_directory: Path, revision_range: str, name: str) -> set[str]:
    output = run_git(board_directory, "log", "--no-merges", "--format=%aE", revision_range, "--", name)
    return set(output.lower().split())
