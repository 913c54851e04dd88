"""Small synthetic data, a user's method file, and functions that run and observe experiments."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil

from eegboard import Dataset, Trials
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.execution.runner import create_executor, run_experiments
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import FoldResult

# It draws from the global generators, and its helper module keeps state: both must be reset in each fold.
METHOD_SOURCE = """
import os, random, time
import numpy as np
from eegboard import method
import helper
# top level

class Nearest:
    def decision_function(self, X):
        return -((helper.features(X)[:, None] - self.means) ** 2).sum(axis=-1)

@method()
def nearest(train, jitter=0.01):
    fold = min(set("123456789") - set(train.subject))
    helper.FITS.append(fold)
    if log := os.environ.get("FOLD_LOG"):
        with open(log, "a") as file:
            print(os.getpid(), file=file)
    time.sleep(float(os.environ.get("FOLD_SECONDS", 0)))
    model = Nearest()
    pass  # statement
    features = helper.features(train.X)
    model.classes_ = np.unique(train.y)
    model.means = np.array([features[train.y == name].mean(axis=0) for name in model.classes_])
    model.means += jitter * len(helper.FITS) * random.random() * np.random.randn(*model.means.shape)
    return model
"""
HELPER_SOURCE = """
import numpy as np
FITS = []
FIRST_CHANNEL = 0
def features(X):
    return np.log(X[:, FIRST_CHANNEL:].var(axis=-1) + 1)
"""


def write_method_file(directory, statement="pass", name="nearest", top_level=""):
    """`statement` is a line in the fit function, in which `fold` is the test subject's name."""
    directory.mkdir(exist_ok=True)
    (directory / "helper.py").write_text(HELPER_SOURCE)
    source = METHOD_SOURCE.replace("pass  # statement", statement).replace("# top level", top_level)
    (directory / f"{name}.py").write_text(source.replace("def nearest", f"def {name}"))
    return str(directory / f"{name}.py")


def make_dataset(subjects=4, trials=40, gain=1.3, relabel=lambda subject, labels: labels, classes=("a", "b")):
    """The first channel is stronger in the second class, the second channel in the third class, and so on."""

    def read_subject(subject):
        labels = np.resize(classes, trials)
        X = np.random.default_rng(int(subject)).normal(0, 10, (trials, 3, 64))
        for channel_index, name in enumerate(classes[1:4]):
            X[labels == name, channel_index] *= gain
        yield Trials.create_from_arrays(X, 64, ["C3", "Cz", "C4"], subject=subject, label=relabel(subject, labels))

    names = [str(index + 1) for index in range(subjects)]
    return Dataset("made-up", names, lambda subject: (), read_subject, band=None, protocols=["loso"], simulated=True)


def plan_experiment(method, dataset=None, protocol=None, **options):
    (experiment,) = build_experiments([dataset or make_dataset()], [protocol] if protocol else [], [method], **options)
    return experiment


def run_in_process(experiment):
    folds = [run_fold(experiment.build_job(index)) for index in range(len(experiment.identities))]
    return experiment.build_result("ok", folds)


def run_methods(output_directory, *methods, dataset=None, seeds=(0,), settings=None, jobs=1, **executor_options):
    experiments = build_experiments([dataset or make_dataset()], [], methods, seeds=seeds, settings=settings)
    return run_experiments(experiments, output_directory, executor=create_executor(jobs, **executor_options))


def wait_until(condition, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"{condition.__name__} was still false after {timeout_seconds=}."
        time.sleep(0.02)


@contextmanager
def start_process(*arguments, directory, env=None):
    """Run `python -m ...` in a new process group, and kill that group on exit."""
    with (directory / "output.txt").open("a") as output_file:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", *map(str, arguments)],
            cwd=directory,
            env=os.environ | (env or {}),
            stdout=output_file,
            stderr=output_file,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def read_saved_folds(output_directory):
    """Return each fold file's fold name and modification time, and assert that no fold or result is truncated."""
    for path in output_directory.glob("results/**/*.json"):
        assert store.read_result(path).status == "ok"
    paths = output_directory.glob("folds/*.json")
    return {path.name: (store.read_record(FoldResult, path).name, path.stat().st_mtime_ns) for path in paths}
