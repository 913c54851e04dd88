"""What the boards that hold the results declare about the site."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from eegboard.benchmark.submission.board_config import BoardConfig, find_board_directory, read_board_config
from eegboard.leaderboard.site.references import Publication, read_publications

DEFAULT_TITLE = "Which EEG decoder should I use?"


@dataclass(frozen=True)
class SiteSettings:
    """The settings of one build.

    Attributes
    ----------
    title : str
        The heading of the first page.
    board_directories : list of Path
        The directories whose `methods` directory may hold the source of submissions.
    config_by_result_path : dict of Path to BoardConfig
        The `board.toml` of each result file that lies on a declared board.
    publications : list of Publication
        The published figures to show.
    """

    title: str
    board_directories: list[Path]
    config_by_result_path: dict[Path, BoardConfig]
    publications: list[Publication]


def read_site_settings(result_paths: Iterable[Path]) -> SiteSettings:
    """Read the `board.toml` of each board that holds one of `result_paths`. The first gives the title and references.

    Raises
    ------
    InputError
        If a `board.toml`, or the references that it names, are invalid.
    """
    directory_by_path = {path: directory for path in result_paths if (directory := find_board_directory(path))}
    directories = sorted(set(directory_by_path.values()))
    configs = {directory: config for directory in directories if (config := read_board_config(directory))}
    config_by_path = {path: configs[directory] for path, directory in directory_by_path.items() if directory in configs}
    if not configs:
        return SiteSettings(DEFAULT_TITLE, directories, config_by_path, read_publications())
    directory, config = next(iter(configs.items()))
    publications = read_publications(directory / config.references) if config.references else []
    return SiteSettings(config.title, directories, config_by_path, publications)
