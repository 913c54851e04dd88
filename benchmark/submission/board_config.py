"""The model of `board.toml`. Building the site imports this module, so it reads no data and imports no method."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from eegboard._utils.errors import InputError
from eegboard.benchmark.results.result import TaskInfo
from eegboard.benchmark.submission.task_config import CountList, NameList, TaskConfig, TomlTable, read_toml_file
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.dataset import Dataset

BOARD_FILE_NAME = "board.toml"


class BoardTaskConfig(TaskConfig):
    """One `[[task]]` table.

    Attributes
    ----------
    seeds : list of int
    baselines : list of str or None
        The methods that the maintainer runs on this task, in place of the board's baselines.
    single_seed : list of str
        The methods that run only the first of `seeds`, because they are slow or draw no random number.
    """

    seeds: CountList = Field(default_factory=lambda: [0], min_length=1)
    baselines: NameList | None = None
    single_seed: NameList = Field(default_factory=list)

    def get_seeds(self, method_name: str) -> list[int]:
        """Return the seeds with which a method runs on this task."""
        return self.seeds[:1] if method_name in self.single_seed else self.seeds

    def find_dataset(self, task: TaskInfo) -> str | None:
        """Return the declared dataset that has the name of the dataset of `task`, or None."""
        return next((name for name in self.dataset if Path(name).name == Path(task.origin).name), None)

    def is_matching(self, task: TaskInfo) -> bool:
        """Return whether `task` has the declared dataset, options, protocol and subjects. No data is read."""
        declared_options = DataConfig(**self.data_options).options
        if self.find_dataset(task) is None or _remove_directories(declared_options) != _remove_directories(
            task.options
        ):
            return False
        if self.protocol and task.protocol not in self.protocol:
            return False
        if self.shots and task.max_shots not in (None, max(self.shots)):
            return False
        subjects = task.subjects + task.empty_subjects
        if self.subjects is None:
            return len(subjects) >= task.dataset_subjects
        try:
            selection = Dataset(task.dataset, subjects, lambda _: (), lambda _: ()).select_subjects(self.subjects)
        except InputError:
            return False
        return len(selection) == len(subjects)


class BoardConfig(TomlTable):
    """The content of `board.toml`.

    Attributes
    ----------
    title : str
    private : bool
        Whether the site and MLflow must hold no label, per-trial score or subject's name.
    baselines : list of str
        The methods that the maintainer runs on each task.
    references : str or None
        A TOML file of published figures, relative to the board's directory.
    task : list of BoardTaskConfig
        The official tasks.
    """

    title: str = "Leaderboard"
    private: bool = False
    baselines: NameList = Field(default_factory=list)
    references: str | None = None
    task: list[BoardTaskConfig] = Field(min_length=1)

    def find_task_config(self, task: TaskInfo) -> BoardTaskConfig | None:
        """Return the table that declares `task`, or None if it is not an official task."""
        return next((task_config for task_config in self.task if task_config.is_matching(task)), None)


def read_board_config(board_directory: Path) -> BoardConfig | None:
    """Return the content of the directory's `board.toml`, or None if it has none. Raises `InputError` if invalid."""
    path = board_directory / BOARD_FILE_NAME
    return read_toml_file(BoardConfig, path) if path.exists() else None


def find_board_directory(result_path: Path) -> Path | None:
    """Return BOARD for a file at BOARD/results/DATASET/PROTOCOL/FILE or less deep in `results`, and otherwise None."""
    return next((parent.parent for parent in result_path.resolve().parents[:3] if parent.name == "results"), None)


def resolve_dataset_path(name: str, board_directory: Path) -> str:
    """Return the value of `--dataset` for a declared dataset. A relative path starts from the board's parent."""
    path = board_directory.resolve().parent / Path(name).expanduser()
    if not path.exists():
        return name
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else str(path)


def _remove_directories(options: Mapping[str, Any]) -> dict[str, Any]:
    """A published result holds only the name of a path that leaves the repository."""
    return {name: Path(value).name if isinstance(value, str) else value for name, value in options.items()}
