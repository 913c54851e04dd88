"""`eegboard board` in a new process, on synthetic results with up to 109 subjects, 90 trials and four classes."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.helpers.result_factory import write_fake_result

MEASUREMENT_SCRIPT = """
import atexit, resource, sys
from eegboard.cli import main
atexit.register(lambda: print(*resource.getrusage(resource.RUSAGE_SELF)[:3], file=sys.stderr))
main()
"""


@pytest.fixture(
    scope="module", params=[(4, 1, 16), (16, 8, 16), (100, 20, 109)], ids=lambda size: "x".join(map(str, size))
)
def results_directory(request):
    method_count, task_count, fold_count = request.param
    rng = np.random.default_rng(0)
    method_accuracies, seconds = rng.uniform(0.35, 0.75, method_count), 10 ** rng.uniform(-1, 2, method_count)
    with tempfile.TemporaryDirectory() as directory:
        for task_index in range(task_count):
            fold_offsets = rng.normal(0, 0.07, fold_count)
            for method_index in range(method_count):
                accuracies = np.clip(
                    method_accuracies[method_index] + fold_offsets + rng.normal(0, 0.05, fold_count), 0, 1
                )
                result_options = {
                    "classes": 4,
                    "trials": 90,
                    "seconds": seconds[method_index],
                    "task": {"dataset": f"task-{task_index}"},
                }
                write_fake_result(Path(directory, "results"), f"method-{method_index}", accuracies, **result_options)
        yield Path(directory)


def measure_site_build(results_directory):
    command = [
        sys.executable,
        "-P",
        "-c",
        MEASUREMENT_SCRIPT,
        "board",
        results_directory,
        "--site",
        results_directory / "site",
    ]
    user_seconds, system_seconds, kilobytes = map(
        float, subprocess.run(command, capture_output=True, check=True).stderr.split()
    )
    return {"cpu_seconds": round(user_seconds + system_seconds, 2), "peak_memory_mb": round(kilobytes / 1024)}


def test_site_build_cost(benchmark, results_directory):
    benchmark.extra_info.update(benchmark.pedantic(measure_site_build, [results_directory]))
    print(benchmark.name, benchmark.extra_info)
    assert benchmark.extra_info["peak_memory_mb"] < 2000


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_index_page_load_time(benchmark, results_directory):
    if not (results_directory / "site").exists():
        measure_site_build(results_directory)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def load_and_paint_page():
            page.goto((results_directory / "site/index.html").as_uri())
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

        benchmark.pedantic(load_and_paint_page, rounds=3)
        assert page.locator("tbody tr").count() == len(list((results_directory / "site/methods").iterdir()))
