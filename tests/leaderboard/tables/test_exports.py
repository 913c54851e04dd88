import csv
import json
import re
import shutil
import subprocess

import pytest
from scipy import stats

from eegboard.leaderboard.tables.exports import TaskExport, format_exports
from eegboard.leaderboard.tables.rankings import rank_tasks
from eegboard.leaderboard.tables.summaries import summarize_result
from tests.helpers.result_factory import ACCURACIES, NOISE, make_fake_result, make_variant

SPECIAL_NAME = "=1+1|[x](y)\n\\input{z}_%<b>"


def export_results(*results):
    return format_exports([TaskExport(ranking) for ranking in rank_tasks(map(summarize_result, results))])


def test_json_has_the_documented_keys():
    metrics = ("accuracy", "balanced_accuracy", "top5", "eer", "f1", "kappa", "auc")
    expected_keys = {
        "dataset", "protocol", "task_version", "subjects", "lane", "rank", "method", "status", "seeds", "ranked_by",
        *(metric + suffix for metric in metrics for suffix in ("", "_low", "_high")), "p_against_best",
        "cpu_seconds", "gpu_seconds", "training_seconds", "parameters", "peak_memory_mb", "predict_ms_per_trial",
        "labels", "description", "author", "reference", "pretraining", "command", "settings", "by_subject",
    }  # fmt: skip
    (record,) = json.loads(export_results(make_fake_result("net", ACCURACIES, metrics={"accuracy": 0.99}))["json"])
    assert expected_keys <= record.keys()
    assert record["accuracy"] == 0.82


def test_all_formats_have_the_same_ranks_and_differences():
    exports = export_results(
        make_fake_result("a", ACCURACIES),
        make_fake_result("b", ACCURACIES - 0.1 + NOISE),
        make_fake_result("b", ACCURACIES, method=make_variant(epochs=2)),
    )
    records = json.loads(exports["json"])
    assert [(item["rank"], item["rank_worst"], item["variant_of"]) for item in records] == [
        (1, 1, None), (2, 2, None), (None, None, "b"),
    ]  # fmt: skip
    assert [record["rank"] for record in csv.DictReader(exports["csv"].splitlines())] == ["1", "2", ""]
    low, high = stats.ttest_1samp(100 * NOISE - 10, 0).confidence_interval()
    assert re.search(rf"\| 2 \| b \| 72.2 .* \| -9.8 \[{low:.1f}, {high:.1f}\] \| 2 \|", exports["md"])
    assert re.search(rf"2 & b & 72.2 .* & -9.8 \{{\[\}}{low:.1f}, {high:.1f}\]", exports["tex"])


def test_submission_text_is_escaped_in_each_format():
    method = {"description": "@SUM(A1)", "author": "a;=1"}
    exports = export_results(make_fake_result(SPECIAL_NAME, ACCURACIES, method=method))
    assert json.loads(exports["json"])[0]["description"] == "@SUM(A1)"
    (record,) = csv.DictReader(exports["csv"].splitlines())
    assert (record["method"][:5], record["description"], record["author"]) == ("'=1+1", "'@SUM(A1)", "a;'=1")
    assert r"| =1+1\|[x\](y) \\input{z}\_%\<b\> |" in exports["md"]
    assert r"=1+1\textbar{}{[}x](y) \textbackslash{}input\{z\}\_\%\textless{}b\textgreater{}" in exports["tex"]


def test_latex_is_ascii_and_unscaled():
    latex = export_results(make_fake_result("μ-µ-é-脑", ACCURACIES))["tex"]
    assert r"$\mu$-$\mu$-\'{e}-(U+8111)" in latex
    assert latex.isascii() and "resizebox" not in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_within_the_text_width(tmp_path):
    names = [SPECIAL_NAME, "μ-Λ-é-脑", "eva-net prototype_head=False distillation=False"]
    results = [make_fake_result(name, ACCURACIES - 0.15 * index + index * NOISE) for index, name in enumerate(names)]
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + "\n"
    (tmp_path / "paper.tex").write_text(document + export_results(*results)["tex"] + r"\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0 and "Overfull" not in process.stdout, process.stdout
