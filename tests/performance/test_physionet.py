"""Whole processes on 10 and on 100 subjects of PhysioNet, from the command line and from Python. Run it with -s.

All recordings of `eegmmi-lr` must be under MNE_DATA. Trials are cached beforehand, except where a case says "cold".
"""

import json
import os
import resource
import subprocess
import sys

import pytest

from eegboard import evaluate, load_trials

SUBJECT_COUNTS = [10, 100]
RUN_COMMAND = "-m eegboard run --dataset eegmmi-lr --subjects {subjects} --json"
EVALUATE_CALL = "eegboard.evaluate('eegmmi-lr', subjects='{subjects}', "
CASES = {
    "cold inspect command": "-m eegboard inspect eegmmi-lr --subjects {subjects}",
    "inspect command": "-m eegboard inspect eegmmi-lr --subjects {subjects}",
    "cold load_trials": "eegboard.load_trials('eegmmi-lr', subjects='{subjects}')",
    "load_trials": "eegboard.load_trials('eegmmi-lr', subjects='{subjects}')",
    "calibration command": f"{RUN_COMMAND} --method csp-lda --protocol calibration --shots 5",
    "calibration call": f"{EVALUATE_CALL}method='csp-lda', protocol='calibration', shots=5)",
    "search command": f"{RUN_COMMAND} --method csp-lda --protocol subject-kfold --tune filters=2..20 --n-iter 5",
    "search call": f"{EVALUATE_CALL}method='csp-lda', protocol='subject-kfold', tune=dict(filters=(2, 20)), n_iter=5)",
}


@pytest.fixture(scope="module")
def cache_trials(real_data):
    """`cache_trials(10)` reads that many subjects into the cache, and returns them as a range such as "1-10"."""
    real_data(f"MNE-eegbci-data/files/eegmmidb/1.0.0/S{max(SUBJECT_COUNTS)}")

    def load_subjects(subject_count):
        load_trials("eegmmi-lr", subjects=f"1-{subject_count}")
        return f"1-{subject_count}"

    return load_subjects


def measure_process(benchmark, program, directory, environment=None):
    """Run Python with `program`, which is "-m ..." or a call. Return its output and its process tree's CPU seconds."""
    arguments = program.split() if program.startswith("-m") else ["-c", f"import eegboard; {program}"]
    options = {"cwd": directory, "env": os.environ | (environment or {}), "capture_output": True, "text": True}
    initial_cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    process = benchmark.pedantic(subprocess.run, [[sys.executable, "-P", *arguments]], options)
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - initial_cpu_seconds
    assert process.returncode == 0, process.stderr
    print(f"\n{benchmark.name}: {benchmark.stats['mean']:.1f} s, {cpu_seconds:.1f} CPU s")
    return process.stdout, cpu_seconds


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("subject_count", SUBJECT_COUNTS)
def test_workbench_time(benchmark, cache_trials, tmp_path, subject_count, name):
    environment = {"EEGBOARD_CACHE": str(tmp_path / "cache")} if name.startswith("cold") else {}
    measure_process(benchmark, CASES[name].format(subjects=cache_trials(subject_count)), tmp_path, environment)
    for signal_path in tmp_path.glob("cache/trials/*.f32"):
        signal_path.unlink()


@pytest.mark.parametrize("subject_count", SUBJECT_COUNTS)
def test_load_results_time(benchmark, cache_trials, tmp_path, subject_count):
    """Load 20 results, and tabulate the scores of each subject and the prediction for each trial."""
    subjects = cache_trials(subject_count)
    evaluate("eegmmi-lr", "subject-kfold", "chance", subjects=subjects, seeds=range(20), out=tmp_path)
    program = "results = eegboard.load_results('.'); results.get_subject_scores(); results.get_predictions()"
    measure_process(benchmark, program, tmp_path)


@pytest.mark.parametrize(
    ("method_names", "protocol", "subject_count"),
    [("house", "subject-kfold", 20), ("house", "subject-kfold", 100), ("chance eye-channels", "loso", 100)],
)
def test_method_and_harness_cpu_time(benchmark, cache_trials, tmp_path, method_names, protocol, subject_count):
    command = f"{RUN_COMMAND.format(subjects=cache_trials(subject_count))} --protocol {protocol}"
    command += "".join(f" --method {name}" for name in method_names.split())
    output, cpu_seconds = measure_process(benchmark, command, tmp_path)
    method_seconds = sum(row["cpu_seconds"] for row in json.loads(output))
    benchmark.extra_info.update(method_seconds=method_seconds, harness_seconds=cpu_seconds - method_seconds)
    print(f"methods {method_seconds:.1f} CPU s, harness {cpu_seconds - method_seconds:.1f} CPU s")
