"""Compare `--moabb-compatible` with MOABB's own within-session evaluation of TS+LR, on the PhysioNet files in MNE_DATA.

Usage: within_session_against_moabb.py [SUBJECT_COUNT]
Each side runs as a whole command, on two cores and with an empty cache.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

JOB_COUNT = 2
SUBJECTS_AT_128_HZ = (88, 92, 100)  # MOABB cannot concatenate their trials with the others'


def print_moabb_scores(subject_count, output_directory):
    job = runpy.run_path(str(Path(__file__).with_name("moabb_job.py")))
    from moabb.evaluations import WithinSessionEvaluation

    dataset = job["PhysionetLeftRight"]()
    dataset.subject_list = [subject for subject in range(1, subject_count + 1) if subject not in SUBJECTS_AT_128_HZ]
    evaluation = WithinSessionEvaluation(
        paradigm=job["LeftRightImagery"](),
        datasets=[dataset],
        random_state=42,
        n_jobs=JOB_COUNT,
        hdf5_path=output_directory,
    )
    table = evaluation.process({"tangent-lr": job["build_pipeline"]("tangent-lr", subject_count, 0, "cpu")})
    print(json.dumps(dict(zip(table["subject"].astype(str), table["score"].astype(float), strict=True))))


def time_command(arguments, env):
    start_time = time.perf_counter()
    process = subprocess.run([sys.executable, "-P", *map(str, arguments)], env=env, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start_time, process.stdout.decode()


def main(subject_count):
    from eegboard import load_results

    with tempfile.TemporaryDirectory() as directory:
        env = os.environ | {"EEGBOARD_CACHE": f"{directory}/cache", "MOABB_RESULTS": directory}
        task = ["--dataset", "eegmmi-lr", "--protocol", "within-session", "--subjects", f"1-{subject_count}"]
        options = ["--method", "tangent-lr", "--moabb-compatible", "--jobs", JOB_COUNT, "--out", f"{directory}/out"]
        seconds, _ = time_command(["-m", "eegboard", "run", *task, *options], env)
        (result,) = load_results(f"{directory}/out")
        moabb_seconds, output = time_command([__file__, subject_count, directory], env)
    moabb_scores = json.loads(output.splitlines()[-1])
    scores = dict(zip(result.task.subjects, result.by_subject["auc"], strict=True))
    differences = [abs(scores[subject] - score) for subject, score in moabb_scores.items()]
    moabb_auc = np.mean(list(moabb_scores.values()))
    print(f"MOABB:    AUC {moabb_auc:.4f} on {len(moabb_scores)} subjects, {moabb_seconds:.1f} s")
    print(f"eegboard: AUC {np.mean([scores[subject] for subject in moabb_scores]):.4f} on those, {seconds:.1f} s")
    print(f"Speed ratio {moabb_seconds / seconds:.1f}; median difference for a subject {np.median(differences):.4f}")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        print_moabb_scores(int(sys.argv[1]), sys.argv[2])
    else:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
