import shlex

import pytest
from scipy import stats

from eegboard.benchmark.results.result import Provenance
from eegboard.leaderboard.tables.row_names import build_rows
from eegboard.leaderboard.tables.summaries import summarize_result
from tests.helpers.result_factory import ACCURACIES, make_fake_result, make_variant


def build_fake_rows(*results):
    return build_rows(map(summarize_result, results))


def get_scores(*results):
    """Return each row's score by dataset and name, and check that the order of the results does not matter."""
    scores, reversed_scores = (
        {(row.task.dataset, row.name): round(row.score, 2) for row in build_fake_rows(*ordered_results)}
        for ordered_results in (results, results[::-1])
    )
    assert scores == reversed_scores
    return scores


def make_user_result(accuracy, day, dataset="toy", seed=0, code=None, versions=None, **method):
    method = {"origin": "mine.py", "code_hash": "a"} | method
    options = {"task": {"dataset": dataset}, "code": code or {}, "versions": versions or {}}
    return make_fake_result("mine", [accuracy] * 2, day=day, seed=seed, method=method, **options)


def test_seeds_are_pooled_and_interval_is_over_subjects():
    results = [make_fake_result("net", ACCURACIES), make_fake_result("net", ACCURACIES - 0.1, seed=1, seconds=3)]
    (row,) = build_fake_rows(*results)
    expected_interval = stats.ttest_1samp(ACCURACIES - 0.05, 0).confidence_interval()
    assert row.estimates["accuracy"] == pytest.approx((0.77, *expected_interval))
    assert row.cost["cpu_seconds"] == 12


def test_repeated_seed_counts_once_and_newer_result_wins():
    results = [make_user_result(0.6, None), make_user_result(0.8, 3), make_user_result(0.7, 2)]
    assert get_scores(*results) == {("toy", "mine"): 0.8}


def test_same_code_is_one_row_from_file_python_and_submit():
    origins = ["mine.py", "", "leaderboard/methods/mine.py"]
    (row,) = build_fake_rows(*(make_user_result(0.8, 1, seed=seed, origin=origins[seed]) for seed in range(3)))
    assert (row.name, len(row.summaries)) == ("mine", 3)


@pytest.mark.parametrize(
    "edit",
    [
        {"code_hash": "b"},
        {"behavior_hash": "b"},
        {"input_files": {"config.json": "b"}},
        {"input_files": {"other.json": "a"}},
        {"settings": {"channels": 1}},
        {"versions": {"method": 2, "trainer": 1}},
        {"versions": {"method": 1, "trainer": 2}},
    ],
)
def test_seeds_from_before_an_edit_are_not_pooled_with_new_seeds(edit):
    fields = {"input_files": {"config.json": "a"}, "versions": {"method": 1, "trainer": 1}}
    old_results = [make_user_result(0.9, 1, seed=seed, **fields) for seed in (1, 2)]
    scores = get_scores(*old_results, make_user_result(0.5, 2, **fields | edit))
    assert scores.pop(("toy", "mine")) == 0.5
    (((_, old_name), old_score),) = scores.items()
    assert old_name.startswith("mine code=older-") and old_score == 0.9


def test_name_means_the_same_code_on_every_task():
    old_results = [make_user_result(0.9, None, dataset) for dataset in ("x", "y", "only-old")]
    new_results = [make_user_result(0.1, 2, dataset, code_hash="b") for dataset in ("x", "y")]
    scores = get_scores(*old_results, *new_results)
    (old_name,) = {name for (_, name), score in scores.items() if score == 0.9}
    assert {name for (_, name), score in scores.items() if score == 0.1} == {"mine"}
    assert "older" in old_name and ("only-old", old_name) in scores


def test_undated_revisions_do_not_claim_an_order():
    names = [name for _, name in get_scores(make_user_result(0.9, None), make_user_result(0.1, None, code_hash="b"))]
    assert len(set(names)) == 2 and not any("older" in name for name in names)


def test_input_files_separate_tasks_only_if_one_file_has_two_hashes():
    result_x = make_user_result(0.9, 1, "x", input_files={"x.npy": "a", "shared.npy": "a"})
    result_y = make_user_result(0.8, 2, "y", input_files={"y.npy": "b", "shared.npy": "a"})
    assert set(get_scores(result_x, result_y)) == {("x", "mine"), ("y", "mine")}
    result_z = make_user_result(0.7, 3, "z", input_files={"shared.npy": "b"})
    names = dict(get_scores(result_x, result_y, result_z).keys())
    assert names["z"] == "mine" and names["x"] == names["y"] and "older" in names["x"]


def test_setting_that_names_a_file_is_not_an_edit_of_the_code():
    default_result = make_user_result(0.9, 1, code={"mine": "1"})
    variant_fields = make_variant(prior="text.npz") | {"code_hash": "b", "code": {"mine": "1"}}
    names = {name for _, name in get_scores(default_result, make_user_result(0.8, 2, **variant_fields))}
    assert names == {"mine", "mine prior=text.npz"}
    edited_result = make_user_result(0.9, 3, code_hash="c", code={"mine": "2"})
    scores = get_scores(make_user_result(0.8, 2, **variant_fields), edited_result)
    assert [name for _, name in scores if "older" in name and "text.npz" in name]


def test_pipelines_are_named_by_the_parameters_that_differ():
    results = [
        make_user_result(0.5, day, origin="", code_hash=str(day), parameters={"estimator": "oas"} | parameters)
        for day, parameters in enumerate([{}, {"metric": "euclid"}, {"metric": "logeuclid"}], 1)
    ]
    assert {name for _, name in get_scores(*results)} == {"mine", "mine metric=euclid", "mine metric=logeuclid"}


def test_edited_function_in_a_pipeline_is_marked_older():
    old_result = make_user_result(0.9, 1, origin="", parameters={"func": "<lambda>#aaaaaa"})
    new_result = make_user_result(0.5, 2, origin="", parameters={"func": "<lambda>#bbbbbb"})
    scores = get_scores(old_result, new_result)
    assert {score: "older" in name for (_, name), score in scores.items()} == {0.9: True, 0.5: False}


def test_different_files_with_one_method_name_are_named_by_file():
    results = [
        make_user_result(0.9, 1, origin="mine", code_hash=""),
        make_user_result(0.8, 2, origin="a/mine.py"),
        make_user_result(0.7, 3, origin="./b/mine.py", code_hash="b"),
    ]
    assert {name for _, name in get_scores(*results)} == {"mine", "mine file=a/mine.py", "mine file=b/mine.py"}


def test_row_is_verified_only_if_every_seed_is():
    def get_verification(*provenances):
        results = [make_fake_result("net", [1], seed=seed, provenance=value) for seed, value in enumerate(provenances)]
        return build_fake_rows(*results)[0].verification

    verified = Provenance(verified=True)
    assert get_verification(None) is None
    assert get_verification(verified, verified) == "verified"
    assert get_verification(verified, Provenance()) == get_verification(verified, None) == "self-reported"


def test_command_has_every_option_shots_and_setting():
    options = {"classes": ["a b", "c"], "window": [-0.5, 2], "band": [1, 30], "pick_channels": ["C3", "C4"]}
    options |= {"unit": "uV", "moabb_compatible": True}
    task = {"origin": "my data", "dataset_subjects": 9, "options": options, "empty_subjects": ["7"]}
    result = make_fake_result(
        "net", ACCURACIES, task=task, shots=0, method=make_variant(prior="$(x); y", distill=False)
    )
    assert shlex.split(build_fake_rows(result)[0].build_command()) == [
        "eegboard", "run", "--dataset", "my data", "--protocol", "loso", "--method", "net", "--classes", "a b,c",
        "--window", "-0.5", "2", "--band", "1", "30", "--pick-channels", "C3,C4", "--unit", "uV", "--moabb-compatible",
        "--subjects", "1-7", "--shots", "0", "--seeds", "0", "--set", "net.prior=$(x); y", "--set", "net.distill=false",
    ]  # fmt: skip
