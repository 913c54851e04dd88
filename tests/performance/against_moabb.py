"""Time the same job with eegboard and with MOABB plus braindecode, as whole processes with empty caches.

Both sides read the same PhysioNet files (left or right fist, LOSO) and train the same network at 160 Hz, with AdamW at
a learning rate of 1e-3, batches of 64, no augmentation and no early stopping. They use the same input scaling and
learning-rate schedule, so that their accuracies differ only by seed. eegboard runs once for each seed, and its median
time is reported.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

SUBJECT_COUNTS = {"tangent-lr": 16, "eegnet": 12, "shallow-convnet": 12, "conformer": 8, "msvtnet": 8}
SAMPLING_INTERVAL_SECONDS = 0.2


class Measurement(NamedTuple):
    wall_seconds: float
    peak_memory_gb: float  # summed resident size of the process tree
    accuracy: float


def measure_command(arguments, parse_accuracy):
    """Run Python with `arguments` and a temporary output directory as the last argument."""
    with (
        tempfile.TemporaryDirectory() as output_directory,
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
    ):
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
        environment["EEGBOARD_CACHE"] = output_directory
        command = [sys.executable, *map(str, arguments), output_directory]
        peak_bytes = 0
        start_time = time.perf_counter()
        process = psutil.Popen(command, env=environment, stdout=stdout, stderr=stderr)
        while process.poll() is None:
            with suppress(psutil.Error):
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
                process.wait(SAMPLING_INTERVAL_SECONDS)
        wall_seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(f"{command} exited with {process.returncode}:\n{stderr.read()[-2000:]}")
        return Measurement(wall_seconds, peak_bytes / 1e9, parse_accuracy(stdout.read()))


def measure_moabb(method, epochs, job_count, device):
    arguments = [Path(__file__).with_name("moabb_job.py"), method, SUBJECT_COUNTS[method], epochs, job_count, device]
    return measure_command(arguments, lambda output: statistics.mean(json.loads(output.splitlines()[-1]).values()))


def measure_eegboard(method, epochs, seed, device):
    arguments = ["-m", "eegboard", "run", "--dataset=eegmmi-lr", "--protocol=loso", "--json"]
    arguments += [f"--subjects=1-{SUBJECT_COUNTS[method]}", f"--method={method}", f"--seeds={seed}"]
    if method != "tangent-lr":
        settings = [f"epochs={epochs}", "batch_size=64", "patience=0", "augment=false", "mirror=false", "lr=1e-3"]
        arguments += [f"--set={setting}" for setting in settings]
    return measure_command(
        [*arguments, f"--device={device}", "--out"], lambda output: json.loads(output)[0]["accuracy"]
    )


def compare_method(method, options):
    """Return the cells of one table row."""
    moabb, job_count = min(
        (measure_moabb(method, options.epochs, job_count, options.device), job_count)
        for job_count in options.moabb_jobs
    )
    seed_runs = sorted(measure_eegboard(method, options.epochs, seed, options.device) for seed in range(options.seeds))
    median_run = seed_runs[len(seed_runs) // 2]
    accuracies = [run.accuracy for run in seed_runs]
    return [
        f"`{method}`",
        str(SUBJECT_COUNTS[method]),
        f"{moabb.wall_seconds:.0f} s (n_jobs={job_count})",
        f"{median_run.wall_seconds:.1f} s",
        f"{moabb.wall_seconds / median_run.wall_seconds:.1f}x",
        f"{moabb.peak_memory_gb:.1f}, {median_run.peak_memory_gb:.1f}",
        f"{moabb.accuracy:.3f}, {min(accuracies):.3f} to {max(accuracies):.3f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", help="by default all, and on a GPU all networks")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--moabb-jobs", type=int, nargs="+", default=[os.cpu_count()], help="the fastest is reported")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    default_methods = [method for method in SUBJECT_COUNTS if options.device == "cpu" or method != "tangent-lr"]
    print("| Method | Subjects | MOABB | eegboard | Ratio | Peak GB | Accuracy |\n|---|---|---|---|---|---|---|")
    for method in options.methods or default_methods:
        print("|", " | ".join(compare_method(method, options)), "|", flush=True)


if __name__ == "__main__":
    main()
