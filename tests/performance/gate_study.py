"""Whether the exact gate catches faults of the trainer, and how often the stored baseline raises a false alarm.

    python tests/performance/gate_study.py faults
    python tests/performance/gate_study.py false-alarms [--runs 20]

`faults` clones the repository's HEAD, and runs `regress --base-ref HEAD` in the clone after each edit: a comment,
which must pass, and each fault of trainer_faults.py, which must fail. `false-alarms` retrains the built-in suite with
seeds that baseline/scores.json has not seen. The exit status is 1 if a verdict is wrong, or if more than one run in
twenty raises an alarm.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from eegboard.benchmark.regression import run_regression_suite
from eegboard.benchmark.regression.gate import execute_suite
from eegboard.benchmark.regression.stored_baseline import Baseline, compare_with_baseline
from eegboard.benchmark.regression.suite import build_builtin_runs
from eegboard.benchmark.results import store

ROOT = Path(__file__).resolve().parents[2]
FAULT_NAMES = ("validation_leak", "no_schedule", "low_lr", "lost_trials", "no_scaling", "no_zero_grad")
FIRST_UNSEEN_SEED = 100
SUITE = """[[run]]
dataset = "sim-motor"
protocol = "loso"
subjects = "1-2"
method = ["eegnet", "shallow-convnet"]
set = { epochs = 3 }
"""
PATCH_SOURCE = """
import runpy
runpy.run_path({path!r})["build_patch"]({fault_name!r}).start()
"""


def count_wrong_verdicts(directory, jobs):
    subprocess.run(["git", "clone", "--quiet", ROOT, directory / "clone"], check=True)
    (directory / "clone" / "baseline" / "suite.toml").write_text(SUITE)
    module_path = directory / "clone" / "methods" / "training" / "network.py"
    original_source = module_path.read_text()
    faults_path = str(Path(__file__).resolve().with_name("trainer_faults.py"))
    edits = {"comment": "# A comment.\n"}
    edits |= {name: PATCH_SOURCE.format(path=faults_path, fault_name=name) for name in FAULT_NAMES}
    wrong_count = 0
    for edit_name, appended_source in edits.items():
        module_path.write_text(original_source + appended_source)
        start_time = time.monotonic()
        with contextlib.chdir(directory / "clone"):
            verdicts = run_regression_suite(base_ref="HEAD", jobs=jobs)
        print(f"{edit_name}, {time.monotonic() - start_time:.0f} s")
        for verdict in verdicts:
            print(f"  {verdict.status}: {verdict.name}. {verdict.detail}", flush=True)
            wrong_count += verdict.status != ("identical" if edit_name == "comment" else "changed")
    return wrong_count


def count_false_alarms(directory, run_count, jobs):
    baseline = store.read_record(Baseline, ROOT / "baseline" / "scores.json")
    seeds = range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + run_count)
    rows = execute_suite(build_builtin_runs(directory), directory / "suite", seeds, jobs, "cpu")
    alarm_count = 0
    for seed in seeds:
        seed_rows = [replace(row, results=[result for result in row.results if result.seed == seed]) for row in rows]
        failures = [verdict for verdict in compare_with_baseline(baseline, seed_rows) if not verdict.passed]
        alarm_count += bool(failures)
        print(f"seed {seed}: {'; '.join(f'{verdict.name}: {verdict.status}' for verdict in failures) or 'passed'}")
    print(f"False alarms: {alarm_count} of {run_count} runs")
    return alarm_count


def run_study():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["faults", "false-alarms"])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        if arguments.study == "faults":
            return int(count_wrong_verdicts(Path(directory_name), arguments.jobs) > 0)
        alarm_count = count_false_alarms(Path(directory_name), arguments.runs, arguments.jobs)
        return int(20 * alarm_count > max(arguments.runs, 20))


if __name__ == "__main__":
    sys.exit(run_study())
