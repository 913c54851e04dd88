"""Results of format 1 open whole, and only a raised version makes a result out of date."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from eegboard.benchmark.results import store, versions
from eegboard.methods.registry import get_builtin_methods
from tests.helpers.runner import plan_experiment, run_in_process

ROOT = Path(__file__).parents[3]
FORMAT_1_PATH = ROOT / "tests/data/result-format-1.json"  # written by commit 8bcd2d3, and never to be rewritten


def is_subset(old_value, new_value):
    """Compare JSON values. Arrays are compared by type and shape, since zlib's output may change."""
    if isinstance(old_value, dict):
        return all(key in new_value and is_subset(value, new_value[key]) for key, value in old_value.items())
    if isinstance(old_value, list):
        return len(old_value) == len(new_value) and all(map(is_subset, old_value, new_value))
    return old_value == new_value or (" eA" in str(old_value) and old_value.split()[:2] == new_value.split()[:2])


def test_format_1_files_keep_every_key_and_score():
    for path in [FORMAT_1_PATH, *store.find_result_files([ROOT / "leaderboard/results"])]:
        content, result = json.loads(path.read_text(encoding="utf-8")), store.read_result(path)
        assert is_subset(content | {"format": 2}, json.loads(result.model_dump_json())), path
        assert result.summary() == pytest.approx(content["metrics"]), path


def test_format_1_arrays_survive_rewriting_as_format_2(tmp_path):
    store.write_result(store.read_result(FORMAT_1_PATH), tmp_path / "result.json")
    result = store.read_result(tmp_path / "result.json")
    assert result.test_indices.tolist() == list(range(32)) and result.y[:4].tolist() == [1, 3, 0, 2]
    assert result.task.subject.tolist() == [0] * 16 + [1] * 16
    assert result.scores[0] == pytest.approx([-2.534477, -0.838797, -0.822807, -2.624035], abs=1e-6)
    assert result.folds[0].embeddings[0] == pytest.approx([4.12, 2.938, 3.941], abs=2e-3)
    assert result.folds[0].anchors[0] == pytest.approx([3.14, 3.176, 3.441], abs=2e-3)
    assert result.metrics["accuracy"] == 21 / 32
    (tmp_path / "result.extras").unlink()
    np.testing.assert_array_equal(store.read_result(tmp_path / "result.json").scores, result.scores)


def test_result_is_out_of_date_only_if_version_that_it_used_was_raised(monkeypatch):
    result, methods = run_in_process(plan_experiment("chance")), get_builtin_methods()
    monkeypatch.setattr(versions, "TRAINER_VERSION", 99)
    monkeypatch.setitem(methods, "eegnet", replace(methods["eegnet"], version=99))
    assert versions.find_outdated_components(result) == []
    monkeypatch.setitem(methods, "chance", replace(methods["chance"], version=99))
    assert versions.find_outdated_components(result) == ["method"]
