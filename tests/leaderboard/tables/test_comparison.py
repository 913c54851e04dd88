import json
from itertools import count

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

from eegboard import InputError
from eegboard.cli import app
from tests.helpers.result_factory import ACCURACIES, NOISE, make_variant, write_fake_result


@pytest.fixture
def add_result(tmp_path):
    indices = count()
    return lambda *arguments, **options: write_fake_result(tmp_path / str(next(indices)), *arguments, **options)


@pytest.fixture
def run_compare(tmp_path):
    def invoke_command(*arguments):
        output = CliRunner().invoke(app, ["compare", *arguments, str(tmp_path)], catch_exceptions=False).stdout
        return json.loads(output) if "--json" in arguments else " ".join(output.split())

    return invoke_command


def test_compare_reports_paired_statistics_and_costs(add_result, run_compare):
    text_accuracies = ACCURACIES - 0.1 + 2 * NOISE
    add_result("audio", ACCURACIES, method={"prior_widths": {"audio": 512}}, seconds=10)
    add_result("text", text_accuracies, method={"prior_widths": {"text": 768}}, seconds=20)
    (comparison,) = run_compare("audio", "text", "--json")
    expected = stats.ttest_rel(ACCURACIES, text_accuracies)
    accuracy = comparison["metrics"]["accuracy"]
    assert list(accuracy["gain"].values()) == pytest.approx([0.29 / 3, *expected.confidence_interval()])
    assert accuracy["p"] == comparison["p_holm"] == pytest.approx(expected.pvalue)
    assert [subject["gain"] for subject in comparison["subjects"]] == pytest.approx(ACCURACIES - text_accuracies)
    assert [item["gain"] for item in comparison["classes"]] == pytest.approx([29 / 300, 29 / 300])
    assert comparison["code_difference"] is None
    output = run_compare("text", "audio")
    for text in ("B beats A", "behind on 6", "Rank 2 1", "width text 768 audio 512", "Training time 1.8 min 54 s"):
        assert text in output


def test_compare_reports_changed_default_and_code_before_the_gain(add_result, run_compare):
    old_method = {"settings": {"unused": False, "channels": 1}, "changed": ["unused"], "code_hash": "a"}
    new_method = {"settings": {"unused": True, "channels": 14}, "code_hash": "b"}
    add_result("mine", ACCURACIES - 0.2 + NOISE, day=1, method=old_method)
    add_result("mine", ACCURACIES, day=2, method=new_method)
    preamble = run_compare("mine", "mine unused=false").partition("Gain of A")[0]
    for text in ("ran on different code", "A is newer", "channels: 14 in A, 1 in B", "unused: true in A, false in B"):
        assert text in preamble


def test_compare_pairs_old_and_new_code_the_same_way_on_every_task(add_result, run_compare):
    for dataset in ("x", "y", "z"):
        add_result("mine", ACCURACIES, day=1, method={"code_hash": "b"}, task={"dataset": dataset})
        add_result("mine", ACCURACIES - 0.5, day=2, method={"code_hash": "a"}, task={"dataset": dataset})
    with pytest.raises(InputError, match="Other rows of this method: 'mine code=older-"):
        run_compare("mine", "mine")
    comparisons = run_compare("mine", "mine code=older", "--json")
    assert [item["metrics"]["accuracy"]["gain"]["mean"] for item in comparisons] == pytest.approx([-0.5] * 3)
    assert all("A is newer" in item["code_difference"] for item in comparisons)


def test_compare_gives_no_test_for_one_subject(add_result, run_compare):
    add_result("ridge", [0.9])
    add_result("other", [0.5])
    (comparison,) = run_compare("ridge", "other", "--json")
    assert comparison["p_holm"] is None
    assert all(values["p"] is None and values["gain"]["low"] is None for values in comparison["metrics"].values())
    output = run_compare("ridge", "other")
    assert "One subject gives no interval and no test" in output and "noise" not in output


def test_compare_gives_no_kappa_interval_or_test_in_identification(add_result, run_compare):
    subjects = [f"class_{index}" for index in range(20)]
    task = {"target": "subject", "subjects": subjects, "subject": np.arange(100) % 20}
    add_result("a", [0.5], classes=20, task=task)
    add_result("b", [0.45], classes=20, task=task)
    metrics = run_compare("a", "b", "--json")[0]["metrics"]
    assert metrics["accuracy"]["p"] is not None and metrics["kappa"]["gain"]["mean"] > 0
    assert (metrics["kappa"]["p"], metrics["kappa"]["gain"]["low"], metrics["kappa"]["a"]["low"]) == (None, None, None)


@pytest.mark.parametrize(
    ("query", "expected_name"),
    [
        ("net", "net"),
        ("net prior=video", "net"),
        ("net prior=text", "net prior=text"),
        ("net,distill=false,prior=text", "net prior=text distill=False"),
        ("mine.py", "mine epochs=3"),
    ],
)
def test_query_selects_the_variant_with_fewest_other_changes(add_result, run_compare, query, expected_name):
    for changed_settings in ({}, {"prior": "text"}, {"prior": "text", "distill": False}):
        add_result("net", ACCURACIES, method=make_variant(**changed_settings))
    add_result("mine", ACCURACIES, method=make_variant(epochs=3) | {"origin": "mine.py"})
    add_result("other", ACCURACIES)
    assert run_compare(query, "other", "--json")[0]["a"]["method"] == expected_name


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("net", "matches several variants"),
        ("net prior=audio", "matches no variant"),
        ("othr", "Did you mean 'other'"),
        ("other", "both name"),
        ("elsewhere", "have not finished a task on the same trials"),
    ],
)
def test_compare_rejects_rows_that_it_cannot_pair(add_result, run_compare, query, message):
    add_result("net", ACCURACIES, method=make_variant(prior="text"))
    add_result("net", ACCURACIES, method=make_variant(prior="random"))
    add_result("other", ACCURACIES)
    add_result("elsewhere", ACCURACIES, task={"version": "v2"})
    with pytest.raises(InputError, match=message):
        run_compare(query, "other")
