"""Results with chosen accuracies, for the leaderboard's tests and its benchmark."""

from datetime import UTC, datetime

import numpy as np

from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import Cost, FoldResult, MethodInfo, Result, TaskInfo

ACCURACIES = np.array([0.80, 0.90, 0.70, 0.85, 0.75, 0.92])
NOISE = np.array([0.02, -0.02, 0.01, -0.01, 0.02, -0.01])
CONTROL = {"control": True}


def make_fake_result(name, accuracies, *, classes=2, trials=100, y=None, seed=0, seconds=1.0, day=None, **overrides):
    """Return a LOSO result in which each subject's first trials are correct, and the others predict the next class.

    `day` sets `created` to that day of January 2026. The dictionaries `task`, `method` and `fold` override fields of
    the task, the method and the first fold. Other keywords override fields of the result.
    """
    subjects = [str(index + 1) for index in range(len(accuracies))]
    if y is None:
        y = np.arange(trials) % classes
    task_fields = {
        "dataset": "toy", "protocol": "loso", "version": "v1", "origin": "toy", "target": "label",
        "classes": [f"class_{index}" for index in range(classes)], "subjects": subjects,
        "dataset_subjects": len(subjects), "folds": len(subjects), "simulated": False,
        "y": np.tile(y, len(subjects)), "subject": np.repeat(np.arange(len(subjects)), trials),
    } | overrides.pop("task", {})  # fmt: skip
    method_fields = {"name": name, "origin": name, "settings": {}, "lane": "inductive"} | overrides.pop("method", {})
    cost = Cost(
        wall_seconds=seconds, cpu_seconds=seconds, gpu_seconds=None, peak_memory_mb=300, parameters=2610,
        predict_ms_per_trial=seconds,
    )  # fmt: skip
    generator = np.random.default_rng(seed)
    folds = []
    for index, accuracy in enumerate(accuracies):
        is_wrong = np.arange(trials) >= round(accuracy * trials)
        scores = (np.eye(classes)[(y + is_wrong) % classes] + generator.random((trials, classes))) / 2
        test_indices = index * trials + np.arange(trials)
        fold_fields = {"name": subjects[index], "identity": "", "cost": cost, "test": test_indices, "scores": scores}
        folds.append(FoldResult(**fold_fields | overrides.pop("fold", {})))
    fields = {"status": "ok", "identity": "", "environment": {"python": "3.11.7"}, "versions": {}, "folds": folds}
    if day is not None:
        fields["created"] = datetime(2026, 1, day, tzinfo=UTC)
    return Result(seed=seed, method=MethodInfo(**method_fields), task=TaskInfo(**task_fields), **fields | overrides)


def write_fake_result(directory, name, accuracies, **options):
    """Write `make_fake_result(name, accuracies, **options)` below `directory`, and return its path."""
    result = make_fake_result(name, accuracies, **options)
    path = store.get_result_path(directory, result)
    store.write_result(result, path)
    return path


def make_variant(**changed_settings):
    """Return the `method` fields of a method with two default settings and `changed_settings`."""
    return {"settings": {"prior": "video", "distill": True} | changed_settings, "changed": list(changed_settings)}
