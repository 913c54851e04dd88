import os
import random
from dataclasses import replace

import numpy as np

from eegboard.methods.training.stage_cache import StageCache


def test_random_state_after_stage_is_independent_of_reuse(tmp_path):
    def fit_stage(stages, size=3):
        random.seed(0)
        np.random.seed(0)
        arrays = stages.get_or_compute_arrays({"size": size}, lambda: {"w": np.random.rand(size) * random.random()})
        return [*arrays["w"], np.random.rand(), random.random()], len(stages.reused)

    values, _ = fit_stage(StageCache())
    assert [fit_stage(StageCache(tmp_path)) for _ in range(2)] == [(values, 0), (values, 1)]
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-40])
    assert fit_stage(StageCache(tmp_path)) == (values, 0)
    assert fit_stage(StageCache(tmp_path), size=4)[1] == 0


def test_stage_is_not_shared_with_other_trials_or_labels(tmp_path, training_set):
    def sum_first_class(train):
        return train.stages.get_or_compute_arrays({}, lambda: {"sum": train.X[train.y == "a"].sum()})["sum"]

    train = training_set(np.arange(4).reshape(4, 1, 1), list("aabb"), stages=StageCache(tmp_path))
    variants = [train, replace(train, y=train.y[::-1]), replace(train, X=2 * train.X), train]
    assert [sum_first_class(variant) for variant in variants] == [1, 5, 2, 1]
    assert len(train.stages.reused) == 1


def test_stage_is_recomputed_when_opened_file_changes(tmp_path):
    path = tmp_path / "size.txt"
    for size in (3, 4):
        path.write_text(str(size))
        os.utime(path, (0, 0))
        stages = StageCache(tmp_path / "stages")
        assert stages.get_or_compute_arrays({}, lambda: {"size": np.array(int(path.read_text()))})["size"] == size
