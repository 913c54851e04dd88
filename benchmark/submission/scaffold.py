"""`eegboard init`: the files of a new board."""

import json
import os
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard.benchmark.planning.request import build_tasks
from eegboard.benchmark.submission.board_config import BoardTaskConfig

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
PATH_BY_TEMPLATE = {
    "board.toml.jinja": "leaderboard/board.toml",
    "submissions.yml.jinja": ".github/workflows/submissions.yml",
    "site.yml.jinja": ".github/workflows/site.yml",
}
PLACEHOLDER_DATASET = "recordings"


def create_board(directory: Path, title: str, is_private: bool, task: BoardTaskConfig) -> list[Path]:
    """Write `leaderboard/board.toml`, the workflows, and lines for `.gitignore` and `.gitattributes`.

    Parameters
    ----------
    directory : Path
        The root of the lab's repository. It is created if necessary.
    title : str
    is_private : bool
        Whether the recordings and the result files stay out of the repository.
    task : BoardTaskConfig
        The official task, with paths that start from the current directory.

    Returns
    -------
    list of Path
        The files that were written.

    Raises
    ------
    InputError
        If one of the files exists, or the task is invalid. Nothing is written then.
    """
    for name in PATH_BY_TEMPLATE.values():
        if (directory / name).exists():
            raise InputError(f"{directory / name} exists. Edit it, or choose another directory.")
    task_tables = [_build_task_table(dataset, task, directory) for dataset in task.dataset]
    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        undefined=StrictUndefined,
        variable_start_string="<<",  # the workflows use braces
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    context = {
        "title": title,
        "is_private": is_private,
        "tasks": task_tables,
        "requirement": _get_eegboard_requirement(),
        "python_version": f"{sys.version_info.major}.{sys.version_info.minor}",
    }
    for template_name, name in PATH_BY_TEMPLATE.items():
        with open_atomic_file(directory / name) as file:
            file.write(environment.get_template(template_name).render(context).encode())
    ignored_paths = ["eegboard-out/", "__pycache__/"]
    if is_private:
        data_paths = [table["dataset"] for table in task_tables if not table["dataset"].startswith(("/", "..", "~"))]
        ignored_paths += ["/leaderboard/results/", *(f"/{path}" for path in data_paths)]
    else:
        ignored_paths.append("/site/")
    _append_lines(directory / ".gitignore", ignored_paths)
    _append_lines(directory / ".gitattributes", ["leaderboard/methods/** -text"])  # results hold a hash of the bytes
    return [directory / name for name in (*PATH_BY_TEMPLATE.values(), ".gitignore", ".gitattributes")]


def _build_task_table(dataset: str, task: BoardTaskConfig, directory: Path) -> dict[str, Any]:
    protocols = task.protocol or ["loso"]
    if dataset != PLACEHOLDER_DATASET or Path(dataset).exists():
        tasks = build_tasks([dataset], task.protocol, task.subjects, task.data_options)
        protocols = [built_task.protocol.name for built_task in tasks]
    if Path(dataset).exists():
        relative_path = Path(os.path.relpath(dataset, directory)).as_posix()
        dataset = dataset if Path(dataset).is_absolute() and relative_path.startswith("..") else relative_path
    table = {"dataset": dataset, **task.data_options, "protocol": protocols, "subjects": task.subjects}
    return {name: value for name, value in table.items() if value is not None} | {"seeds": task.seeds}


def _get_eegboard_requirement() -> str:
    """Return the requirement that installs this eegboard: its repository and commit, or "" if they are unknown."""
    package = distribution("eegboard")
    install_info = json.loads(package.read_text("direct_url.json") or "{}")
    if "vcs_info" in install_info and install_info["url"].startswith("https://"):
        return f"eegboard @ git+{install_info['url']}@{install_info['vcs_info']['commit_id']}"
    return ""


def _append_lines(path: Path, lines: list[str]) -> None:
    content = path.read_bytes() if path.exists() else b""
    if content and not content.endswith(b"\n"):
        content += b"\n"
    new_lines = [line.encode() + b"\n" for line in lines if line.encode() not in content.splitlines()]
    with open_atomic_file(path) as file:
        file.write(content + b"".join(new_lines))
