"""Conversion of a result of format 1 to format 2."""

import re
from typing import Any

from pydantic import TypeAdapter

from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.analysis.metrics import choose_ranking_metric
from eegboard.benchmark.results.array_serialization import Indices

FORMAT_1_TRAINER_MODULE = "eegboard.methods.training"
FORMAT_1_EMPTY_SUBJECT_NOTE = re.compile(r"Subject (.+) left out: no trials")
_INDICES_ADAPTER: TypeAdapter[Indices] = TypeAdapter(Indices)


def migrate_result(content: dict[str, Any]) -> dict[str, Any]:
    """Return the parsed JSON of a format 1 result as that of format 2. No key is dropped and no score changes.

    Raises
    ------
    ValueError
        If `content` lacks a key of format 1.
    """
    try:
        return content | {
            "format": 2,
            "versions": _infer_versions(content),
            "method": content["method"] | {"code_hash": _compute_user_code_hash(content["code"])},
            "task": _migrate_task(content["task"]),
        }
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it does not have the structure of format 1 ({type(error).__name__}: {error})") from error


def _infer_versions(content: dict[str, Any]) -> dict[str, int]:
    versions = {"dataset": 1, "preprocessing": 1, "protocol": 1, "method": 1}
    if FORMAT_1_TRAINER_MODULE in content["code"]:
        # Release 0.2.0 changed which epoch the trainer keeps.
        versions["trainer"] = 0 if content["environment"].get("eegboard") == "0.1.0" else 1
    return versions


def _compute_user_code_hash(module_hashes: dict[str, str]) -> str:
    user_hashes = sorted(value for name, value in module_hashes.items() if not name.startswith("eegboard."))
    return compute_hash(user_hashes) if user_hashes else ""


def _migrate_task(task: dict[str, Any]) -> dict[str, Any]:
    matches = [FORMAT_1_EMPTY_SUBJECT_NOTE.fullmatch(note) for note in task.get("left_out", [])]
    return task | {
        "ranking_metric": choose_ranking_metric(_INDICES_ADAPTER.validate_python(task["y"])),
        "empty_subjects": [match[1] for match in matches if match],
    }
