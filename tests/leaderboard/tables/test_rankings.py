from pathlib import Path

import numpy as np
import pytest

from eegboard.benchmark.results.store import find_result_files
from eegboard.leaderboard.tables.rankings import rank_tasks, select_overview_tasks, summarize_methods
from eegboard.leaderboard.tables.summaries import read_summaries, summarize_result
from tests.helpers.result_factory import ACCURACIES, CONTROL, NOISE, make_fake_result, make_variant


def rank_results(*results):
    return rank_tasks(map(summarize_result, results))


def get_ranks(ranking):
    return {row.name: ranking.ranks.get(row) for row in ranking.rows}


def get_notes(ranking):
    return {row.name: ranking.get_notes(row) for row in ranking.rows}


def get_ranked_statistics(rankings):
    return {
        (ranking.slug, row.name): (
            rank, ranking.rank_ranges.get(row), ranking.get_corrected_p_value(row), ranking.get_notes(row),
            str(ranking.get_leader_difference(row)),
        )
        for ranking in rankings
        for row, rank in ranking.ranks.items()
    }  # fmt: skip


def test_rank_is_position_by_score_within_a_lane():
    (ranking,) = rank_results(
        make_fake_result("a", ACCURACIES),
        make_fake_result("b", ACCURACIES - NOISE),
        make_fake_result("tied", (ACCURACIES - NOISE)[::-1]),
        make_fake_result("c", ACCURACIES - 0.1 + NOISE),
        make_fake_result("adapts", ACCURACIES - 0.1, method={"lane": "adaptive"}),
        make_fake_result("eye-channels", ACCURACIES - 0.1, method=CONTROL),
    )
    assert get_ranks(ranking) == {"a": 1, "b": 2, "tied": 2, "c": 4, "adapts": 1, "eye-channels": None}
    assert "does not beat eye-channels" in get_notes(ranking)["c"]
    assert get_notes(ranking)["a"] == []


def test_variants_change_no_rank_or_test_of_another_row():
    results = [make_fake_result(name, ACCURACIES - index * NOISE - index / 50) for index, name in enumerate("abc")]
    variants = [
        make_fake_result("c", ACCURACIES + 0.05, method=make_variant(prior="text")),
        make_fake_result("b", ACCURACIES - NOISE, method=make_variant(distill=False)),
    ]
    (ranking,) = rank_results(*results, *variants)
    assert get_ranked_statistics([ranking]) == get_ranked_statistics(rank_results(*results))
    assert list(get_ranks(ranking)) == ["a", "b", "b distill=False", "c", "c prior=text"]


def test_method_without_default_row_is_ranked_by_its_first_variant():
    (ranking,) = rank_results(
        make_fake_result("net", ACCURACIES - 0.1, day=1, method=make_variant(epochs=2)),
        make_fake_result("net", ACCURACIES, day=2, method=make_variant(epochs=1)),
    )
    assert get_ranks(ranking) == {"net epochs=2": 1, "net epochs=1": None}


def test_published_tasks_have_one_leader_and_ignore_ablations():
    summaries, errors = read_summaries(find_result_files([Path(__file__).parents[3] / "leaderboard/results"]))
    rankings = rank_tasks(summaries)
    assert rankings and not errors
    for ranking in rankings:
        for lane, leader in ranking.leaders.items():
            first_rows = [row for row in ranking.get_ranked_rows(lane) if ranking.ranks[row] == 1]
            assert [row.score for row in first_rows] == pytest.approx([leader.score] * len(first_rows))
    default_summaries = [
        summary for summary in summaries if summary.method.name != "eva-net" or not summary.method.changed
    ]
    assert get_ranked_statistics(rankings) == get_ranked_statistics(rank_tasks(default_summaries))


def test_rows_are_tested_against_true_chance_level_and_not_the_random_control():
    (ranking,) = rank_results(
        make_fake_result("guesses", 0.5 + NOISE),
        make_fake_result("learns", 0.6 + NOISE),
        make_fake_result("chance", 0.4 - NOISE, method=CONTROL),
    )
    assert get_notes(ranking) == {"learns": [], "guesses": ["does not beat chance"], "chance": ["control"]}


def test_predicting_the_larger_group_of_subjects_does_not_beat_chance():
    task = {"ranking_metric": "balanced_accuracy", "y": np.repeat([0] * 32 + [1] * 8, 100)}
    (ranking,) = rank_results(make_fake_result("constant", [1.0] * 40, y=np.zeros(100, dtype=int), task=task))
    assert ranking.rows[0].score == pytest.approx(0.5)
    assert (ranking.chance_level, get_notes(ranking)) == (0.5, {"constant": ["does not beat chance"]})


def test_predicting_the_most_frequent_class_does_not_beat_chance():
    (ranking,) = rank_results(make_fake_result("constant", [0.58] * 8, y=(np.arange(100) >= 58).astype(int)))
    assert (ranking.chance_level, get_notes(ranking)) == (0.58, {"constant": ["does not beat chance"]})


def test_two_subjects_are_too_few_to_deny_a_gain():
    (ranking,) = rank_results(make_fake_result("good", [0.9, 0.7]), make_fake_result("bad", [0.4, 0.5]))
    expected_notes = {"good": ["too few subjects to show that it beats chance"], "bad": ["does not beat chance"]}
    assert get_notes(ranking) == expected_notes
    assert ranking.rank_ranges == {}


@pytest.mark.parametrize("metric", ["balanced_accuracy", "auc"])
def test_task_is_ranked_by_its_declared_metric(metric):
    y = (np.arange(100) >= 90).astype(int)
    (ranking,) = rank_results(
        make_fake_result("constant", [0.9] * 4, y=y, task={"ranking_metric": metric}),
        make_fake_result("perfect", [1.0] * 4, y=y, task={"ranking_metric": metric}),
    )
    perfect_row, constant_row = ranking.rows
    assert (perfect_row.score, ranking.chance_level) == (1, 0.5)
    assert constant_row.score == constant_row.estimates[metric].mean < 0.7


def test_results_on_replaced_priors_are_neither_pooled_nor_ranked_together():
    rankings = rank_results(
        *(make_fake_result("ridge", ACCURACIES, seed=seed, task={"version": "priors-a"}) for seed in (1, 2)),
        make_fake_result("ridge", ACCURACIES - 0.3, task={"version": "b-priors"}),
        make_fake_result("twin", ACCURACIES - 0.3, task={"version": "b-priors"}),
    )
    ranks = {ranking.labels[0]: get_ranks(ranking) for ranking in rankings}
    assert ranks == {"version priors": {"ridge": 1}, "version b-prio": {"ridge": 1, "twin": 1}}


def test_each_number_of_shots_is_ranked_separately_and_counts_once_in_the_overview():
    rankings = rank_results(*(make_fake_result("net", ACCURACIES, shots=shots) for shots in (10, 0, 5)))
    assert [ranking.labels for ranking in rankings] == [["0 shots"], ["5 shots"], ["10 shots"]]
    assert [ranking.shots for ranking in select_overview_tasks(rankings)] == [5]


def test_failed_seeds_are_labelled_and_not_scored():
    (ranking,) = rank_results(
        make_fake_result("broken", ACCURACIES, status="failed", folds=[]),
        make_fake_result("flaky", ACCURACIES, status="failed", folds=[]),
        make_fake_result("flaky", ACCURACIES, seed=1),
    )
    assert get_ranks(ranking) == {"flaky": 1, "broken": None}
    assert get_notes(ranking) == {"flaky": ["1 of 2 seeds failed"], "broken": ["failed"]}


def test_outdated_row_is_labelled_only_beside_current_rows():
    outdated_result = make_fake_result("old", ACCURACIES, versions={"trainer": 0})
    (ranking,) = rank_results(outdated_result, make_fake_result("new", ACCURACIES, code={"eegboard.x": "edited"}))
    assert (ranking.is_outdated, get_notes(ranking)) == (False, {"new": [], "old": ["out of date"]})
    (ranking,) = rank_results(outdated_result)
    assert (ranking.is_outdated, get_notes(ranking)) == (True, {"old": []})


def test_win_rate_does_not_reward_running_only_easy_tasks():
    results = [
        make_fake_result(name, [accuracy] * 2, task={"dataset": dataset})
        for dataset in ("easy", "hard", "harder")
        for name, accuracy in (("good", 0.8), ("poor", 0.6))
    ]
    results += [make_fake_result("selective", [0.9] * 2, task={"dataset": dataset}) for dataset in ("easy", "solo")]
    summaries = summarize_methods(rank_results(*results), "inductive")
    win_rates = [(summary.first_row.name, summary.win_rate) for summary in summaries]
    assert win_rates == [("good", 0.75), ("selective", 0.5), ("poor", 0)]
