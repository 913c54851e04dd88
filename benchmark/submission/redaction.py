"""Removal from a result of what must not be published: local paths and, on a private board, names and messages."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.results.result import Result

# The directories of an absolute path, up to the slash before its last component.
ABSOLUTE_DIRECTORY_PATTERN = re.compile(r"(?<![\w.:/)-])/(?:[^\s/:'\"]+/)+")
PRIVATE_ERROR = "The error message is withheld, because the board is private."


def remove_local_paths(result: Result, data_files: Sequence[Path], local_directories: Iterable[Path] = ()) -> Result:
    """Return `result` without the paths that describe the author's machine.

    Parameters
    ----------
    result : Result
    data_files : sequence of Path
        The files of the task. A note keeps a file's path from the dataset's directory, which identifies it.
    local_directories : iterable of Path
        Further directories to remove from the notes and from the error message.

    Returns
    -------
    Result
    """
    task, method = result.task, result.method
    origin_path = Path(task.origin).expanduser()
    directories = [*local_directories, Path.cwd()]
    if task.origin and origin_path.is_dir():
        directories += [origin_path.parent, origin_path.absolute().parent, origin_path.resolve().parent]
    elif data_files:
        common_directory = Path(os.path.commonpath([path.absolute().parent for path in data_files]))
        directories += (
            [common_directory.parent, common_directory] if len(task.subjects) > 1 else [common_directory.parent]
        )
    prefixes = sorted({f"{directory}/" for directory in directories if directory.name}, key=len, reverse=True)

    def remove_directories(text: str) -> str:
        for prefix in prefixes:
            text = re.sub(rf"(?<![\w./-]){re.escape(prefix)}", "", text)
        return ABSOLUTE_DIRECTORY_PATTERN.sub("", text)

    task_updates = {
        "origin": _shorten_paths(task.origin),
        "options": _shorten_paths(task.options),
        "left_out": [remove_directories(note) for note in task.left_out],
    }
    method_updates = {"settings": _shorten_paths(method.settings), "parameters": _shorten_paths(method.parameters)}
    return result.model_copy(
        update={
            "task": task.model_copy(update=task_updates),
            "method": method.model_copy(update=method_updates),
            "error": remove_directories(result.error),
        }
    )


def anonymize_result(result: Result) -> Result:
    """Return `result` with numbered subjects, classes and folds, and with no text that could quote the data.

    The subjects and classes are reordered, in the same way for all results of a task. The metrics do not change. The
    returned object still holds per-trial arrays, so only values that are derived from it may be published.
    """
    task = result.task
    salt = compute_hash(task.y, task.subject)  # unknown to a reader of the site
    subject_order = np.argsort([compute_hash(salt, subject) for subject in task.subjects])
    subject_aliases = {task.subjects[index]: f"anonymous-{rank + 1}" for rank, index in enumerate(subject_order)}
    if task.target == "subject":
        class_order = np.argsort([compute_hash(salt, name) for name in task.classes])
        classes = [subject_aliases[task.classes[index]] for index in class_order]
    else:
        class_order = np.arange(len(task.classes))
        classes = [f"class-{index + 1}" for index in class_order]
    task_updates = {
        "origin": "",
        "options": {},
        "left_out": [],
        "sessions": [f"session-{index + 1}" for index in range(len(task.sessions))],
        "runs": [f"run-{index + 1}" for index in range(len(task.runs))],
        "classes": classes,
        "subjects": list(subject_aliases.values()),
        "empty_subjects": [f"empty-{index + 1}" for index in range(len(task.empty_subjects))],
        "y": np.append(np.argsort(class_order), -1)[task.y],
        "subject": np.argsort(subject_order)[task.subject],
    }
    folds = [
        fold.model_copy(
            update={"name": str(index + 1), "scores": fold.scores[:, class_order], "curves": {}, "best_params": {}}
        )
        for index, fold in enumerate(result.folds)
    ]
    method = result.method.model_copy(update={"input_files": {}, "note": "" if result.code else result.method.note})
    fields: dict[str, Any] = {name: getattr(result, name) for name in Result.model_fields}  # without cached values
    fields.update(task=task.model_copy(update=task_updates), method=method, folds=folds)
    fields["error"] = PRIVATE_ERROR if result.error else ""
    return Result.model_construct(**fields)


def _shorten_paths(value: Any) -> Any:
    """Make each path in a JSON value relative to the current directory or, if it lies outside, keep only its name."""
    if isinstance(value, dict):
        return {key: _shorten_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shorten_paths(item) for item in value]
    if not isinstance(value, str) or not (Path(value).is_absolute() or value.startswith(("../", "~/"))):
        return value
    path = Path(os.path.normpath(Path(value).expanduser().absolute()))
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name
