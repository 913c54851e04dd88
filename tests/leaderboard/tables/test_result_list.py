import numpy as np
import pytest
from scipy import stats

from eegboard import InputError
from eegboard.benchmark.results.result import Result
from eegboard.leaderboard.tables.result_list import ResultList, load_results
from tests.helpers.result_factory import ACCURACIES, NOISE, make_fake_result, make_variant, write_fake_result

BASELINE_ACCURACIES = ACCURACIES - 0.1 + 3 * NOISE


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("output")
    for seed, losses in enumerate(([3, 2, 1], [5, 4])):
        fold = {"curves": {"train_loss": losses, "validation_loss": losses}}
        write_fake_result(directory / "results", "net", ACCURACIES, seed=seed, fold=fold)
    write_fake_result(directory / "results", "net", ACCURACIES - NOISE, method=make_variant(epochs=2))
    write_fake_result(directory / "results", "lda $x_$", BASELINE_ACCURACIES)
    write_fake_result(directory / "results", "broken", ACCURACIES, status="failed", error="Error", folds=[])
    return load_results(str(directory))


def test_load_results_returns_a_list_of_results(results):
    assert isinstance(results, list) and len(results) == 5 and isinstance(results[0], Result)


def test_load_results_rejects_directory_without_results(tmp_path):
    with pytest.raises(InputError, match="No result file"):
        load_results(tmp_path)


def test_frame_has_a_row_for_each_result(results):
    frame = results.to_frame()
    assert frame["seed"].tolist() == [result.seed for result in results]
    accuracies = frame.groupby("method")["accuracy"].mean()
    assert accuracies["net"] == pytest.approx(0.82) and np.isnan(accuracies["broken"])
    assert "net epochs=2" in accuracies and "<table" in results._repr_html_() and "net epochs=2" in repr(results)


def test_predictions_reproduce_subject_scores(results):
    predictions = results.get_predictions()
    keys = ["method", "seed", "subject"]
    predictions["correct"] = predictions["label"] == predictions["predicted"]
    expected_scores = results.get_subject_scores().set_index(keys)["accuracy"].sort_index()
    assert predictions.groupby(keys)["correct"].mean().tolist() == pytest.approx(expected_scores.tolist())
    highest_columns = predictions[["score_class_0", "score_class_1"]].idxmax(axis="columns")
    assert (highest_columns == "score_" + predictions["predicted"]).all()
    assert predictions[["session", "run", "onset"]].isna().all(axis=None)


def test_predictions_have_session_run_and_onset_of_each_test_trial():
    task = {"sessions": ["a", "b"], "session": np.array([0, 0, 1, 1]), "runs": ["1"], "run": np.zeros(4, int)}
    task["onset"] = np.array([0.5, 1.5, 2.5, 3.5])
    result = make_fake_result("net", [1, 1], trials=2, task=task, fold={"test": np.array([1, 0])})
    columns = ResultList([result]).get_predictions()[["session", "run", "onset"]]
    assert columns.to_numpy().tolist() == [["a", "1", 1.5], ["a", "1", 0.5], ["b", "1", 2.5], ["b", "1", 3.5]]


def test_select_filters_by_row_name_and_task(results):
    assert [result.seed for result in results.select("net", dataset="toy")] == [0, 1]
    with pytest.raises(InputError, match="protocol='pooled'"):
        results.select(protocol="pooled")


def test_subclass_provides_results_through_get_results(results):
    class WrappedList(ResultList):
        def get_results(self):
            return [item["result"] for item in self]

    wrapped_results = WrappedList({"result": result} for result in results)
    assert wrapped_results.to_frame().equals(results.to_frame())
    assert isinstance(wrapped_results.select("net"), WrappedList)


def test_score_plot_shows_chosen_rows_and_metric(results, tmp_path):
    figure = results.plot_scores(["lda $x_$", "net"], metric="kappa")
    (axes,) = figure.axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["lda $x_$", "net"]
    assert axes.collections[0].get_offsets()[:, 0].tolist() == pytest.approx(2 * BASELINE_ACCURACIES - 1)
    figure.savefig(tmp_path / "scores.png")


def test_paired_plot_has_a_point_for_each_subject(results):
    points = results.plot_paired("net", "lda $x_$").axes[0].collections[0].get_offsets()
    assert np.asarray(points) == pytest.approx(100 * np.c_[BASELINE_ACCURACIES, ACCURACIES])


def test_confusion_plot_is_normalized_by_true_class(results):
    matrix = np.asarray(results.plot_confusion("net").axes[0].images[0].get_array())
    assert matrix.sum(axis=1) == pytest.approx([1, 1]) and matrix.trace() / 2 == pytest.approx(0.82)


def test_learning_curve_averages_the_folds_that_reached_each_epoch(results):
    (axes,) = results.plot_learning_curves(curves="train_loss").axes
    assert [line.get_ydata().tolist() for line in axes.lines] == [[4, 3, 1]]


def test_calibration_curve_is_ordered_by_shots():
    results = ResultList(make_fake_result("net", ACCURACIES - 0.1 + shots / 100, shots=shots) for shots in (10, 0, 5))
    (line,) = results.plot_calibration_curves().axes[0].lines
    assert line.get_xydata() == pytest.approx(np.array([[0, 72], [5, 77], [10, 82]]))


def test_latex_table_has_mean_sd_and_corrected_tests(results):
    latex = results.to_latex(["net epochs=2", "lda $x_$"], reference="net")
    corrected_p_value = 2 * stats.ttest_rel(BASELINE_ACCURACIES, ACCURACIES).pvalue
    (baseline_line,) = [line for line in latex.splitlines() if line.startswith(r"lda \$x\_\$")]
    assert baseline_line.endswith(rf"& {corrected_p_value:.3f} \\")
    assert rf"net & 82.0 $\pm$ {100 * ACCURACIES.std(ddof=1):.1f} & -- & --" in latex


@pytest.mark.parametrize(
    ("method_name", "arguments", "message"),
    [
        ("plot_scores", {"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ("plot_scores", {"methods": "nett"}, "Did you mean 'net'"),
        ("plot_confusion", {"methods": "broken"}, "No finished result"),
        ("plot_paired", {"method_a": "net", "method_b": "broken"}, "not two rows"),
        ("plot_learning_curves", {"methods": "lda $x_$"}, "No selected result has curves"),
        ("plot_calibration_curves", {}, "No result has calibration trials"),
        ("to_latex", {"reference": "broken"}, "has no finished result"),
    ],
)
def test_invalid_selection_is_rejected(results, method_name, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(results, method_name)(**arguments)
