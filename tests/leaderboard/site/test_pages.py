import html
import re

import pytest

from eegboard.benchmark.results.result import Provenance
from eegboard.leaderboard.site.build import build_site
from eegboard.leaderboard.site.charts import find_pareto_front
from tests.helpers.result_factory import ACCURACIES, NOISE, write_fake_result


@pytest.fixture
def results(tmp_path):
    return tmp_path / "board/results"


@pytest.fixture
def read_page(results, tmp_path):
    def build_and_read(pattern, as_text=True):
        build_site([results], tmp_path / "site")
        markup = min((tmp_path / "site").glob(pattern)).read_text()
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split()) if as_text else markup

    return build_and_read


def test_first_page_answers_each_question(results, read_page):
    for protocol, options, runner_up_accuracies in [
        ("loso", {}, ACCURACIES - 0.3),
        ("subject-kfold", {}, ACCURACIES - 0.1 + NOISE),
        ("calibration", {"shots": 5}, ACCURACIES - 0.01 + 2 * NOISE),
    ]:
        task = {"protocol": protocol, "dataset": "eegmmi-lr", "origin": "eegmmi-lr"}
        write_fake_result(results, "best", ACCURACIES, task=task, **options)
        write_fake_result(results, "second", runner_up_accuracies, task=task, **options)
    text = read_page("index.html")
    assert (
        "A new person best leads with 82.0 % accuracy, 9.8 points ahead of second. That lead is more than noise" in text
    )
    assert "A new day or session This board has no results" in text
    assert "0.7 points ahead of second. That lead is within noise" in text
    assert "imagined left or right hand" in text


def test_simulated_tasks_do_not_count_on_real_recordings(results, read_page):
    for dataset in ("real", "sim-a", "sim-b"):
        task = {"dataset": dataset, "simulated": dataset != "real"}
        write_fake_result(results, "a", ACCURACIES, task=task)
        write_fake_result(results, "b", ACCURACIES + (0.05 if task["simulated"] else -0.05), task=task)
    assert re.findall(r"\b([ab]) (\d+) \d of \d task", read_page("index.html")) == [
        ("a", "100"), ("b", "0"), ("b", "100"), ("a", "0"),
    ]  # fmt: skip


def test_outdated_board_says_so_once_on_each_page(results, read_page):
    for name in "abc":
        write_fake_result(results, name, ACCURACIES, versions={"trainer": 0})
    for pattern in ("index.html", "tasks/*.html", "methods/a.html"):
        assert read_page(pattern).count("out of date") == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("accuracies", [[1.0], [0.0, 0.0]])
def test_smallest_boards_contain_no_nan(results, tmp_path, accuracies):
    for name in ("a", "b"):
        write_fake_result(results, name, accuracies, seconds=0)
    write_fake_result(results, "c", accuracies, classes=50, task={"dataset": "wide", "extra_metrics": ["top5", "eer"]})
    build_site([results], tmp_path / "site")
    for path in (tmp_path / "site").rglob("*.*"):
        if path.suffix != ".js":
            assert not re.search(rb"\bnan\b", path.read_bytes(), re.IGNORECASE), path


def test_published_figure_is_beside_our_score_with_a_reason(results, read_page):
    write_fake_result(results, "eva-net", ACCURACIES, task={"dataset": "eegmmi", "protocol": "subject-kfold"})
    for pattern in ("methods/eva-net.html", "tasks/*.html"):
        text = read_page(pattern)
        assert "72.30 82.0" in text and "Why ours differs" in text and "TCFormer" not in text


def test_method_page_names_weak_subjects_errors_and_environments(results, read_page):
    for seed, python_version in enumerate(["3.11", "3.11", "3.13"]):
        write_fake_result(results, "net", [0.9, 0.4, 0.5, 0.3], seed=seed, environment={"python": python_version})
    write_fake_result(results, "net", [0] * 4, seed=3, status="failed", error="ZeroDivisionError", environment={})
    text = read_page("methods/net.html")
    assert "Subjects below chance 2, 4 " in text and "ZeroDivisionError" in text
    assert re.findall(r"python (3\.\d+)", text) == ["3.11", "3.13"]


def test_submitted_method_page_has_source_paper_and_runnable_command(results, read_page, tmp_path):
    method = {"origin": "board/methods/mine.py", "author": "Ada", "reference": "Ada 2026, doi 10.1234/abc.5."}
    write_fake_result(
        results, "mine", ACCURACIES, day=3, method=method, provenance=Provenance(), versions={"method": 4}
    )
    (tmp_path / "board/methods").mkdir()
    (tmp_path / "board/methods/mine.py").write_text("assert 1 < 2")
    text = read_page("methods/mine.html")
    for expected in ("Author Ada", "Version 4", "2026-01-03", "Self-reported", "--method ./mine.py"):
        assert expected in text
    markup = read_page("methods/mine.html", as_text=False)
    assert 'href="https://doi.org/10.1234/abc.5"' in markup and 'href="../sources/mine.py" download="mine.py"' in markup
    assert (tmp_path / "site/sources/mine.py").read_text() == "assert 1 < 2"
    assert "assert 1 < 2" in read_page("sources/mine.html")


def test_submitted_directory_has_all_its_files_on_the_source_page(results, read_page, tmp_path):
    write_fake_result(results, "mine", ACCURACIES, method={"origin": "board/methods/mine/method.py"})
    (tmp_path / "board/methods/mine").mkdir(parents=True)
    for name in ("method", "layers"):
        (tmp_path / f"board/methods/mine/{name}.py").write_text(f"{name} = 1")
    assert "mine/layers.py layers = 1 mine/method.py method = 1" in read_page("sources/mine.html")


def test_source_outside_the_board_is_not_published(results, read_page, tmp_path):
    (tmp_path / "board/methods").mkdir(parents=True)
    (tmp_path / "board/private.py").write_text("private")
    (tmp_path / "board/methods/link.py").symlink_to(tmp_path / "board/private.py")
    for name, origin in [("a", str(tmp_path / "board/private.py")), ("b", "x/methods/.."), ("c", "x/methods/link.py")]:
        write_fake_result(results, name, ACCURACIES, method={"origin": origin})
    assert "Not stored on this board" in read_page("methods/a.html")
    assert not (tmp_path / "site/sources").exists()


def test_builtin_method_page_links_its_source(results, read_page):
    write_fake_result(results, "csp-lda", ACCURACIES)
    assert "LinearDiscriminantAnalysis" in read_page("sources/csp-lda.html")


@pytest.mark.parametrize(("class_count", "expected"), [(7, "class 0 54 46 0"), (50, "class_0 class_1 50.0")])
def test_confusions_have_labels_and_values(results, read_page, class_count, expected):
    write_fake_result(results, "net", [0.5, 0.5], classes=class_count, trials=100 if class_count == 50 else 91)
    assert expected in read_page("tasks/*.html")


def test_pareto_front_omits_dominated_points():
    assert find_pareto_front([5, 1, 3, 3, 9, 7], [0.7, 0.5, 0.6, 0.7, 0.9, 0.6]) == [1, 3, 4]
