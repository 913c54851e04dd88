"""LOSO with two workers on synthetic trials of full PhysioNet size (1.6 GB), and on 10 % of the subjects. Linux only.

pytest -s tests/performance/test_scale.py
"""

import resource
import time
from contextlib import suppress

import psutil
import pytest

from tests.helpers.runner import start_process

SUBJECT_COUNT, SMALL_SUBJECT_COUNT, TRIAL_COUNT = 109, 11, 90
SUBJECT_MIB = TRIAL_COUNT * 64 * 640 * 4 / 2**20
DATASET_SOURCE = f"""
import numpy as np
from eegboard import Dataset, Trials

def read(subject):
    X = 10 * np.random.default_rng(int(subject)).standard_normal(({TRIAL_COUNT}, 64, 640), dtype=np.float32)
    channels = [f"E{{index}}" for index in range(64)]
    yield Trials.create_from_arrays(X, 160, channels, subject=subject, label=np.resize(list("abcd"), {TRIAL_COUNT}))

DATA = Dataset("synthetic", range(1, {SUBJECT_COUNT + 1}), lambda subject: [__file__], read, band=None, simulated=True)
"""
METHOD_SOURCE = "from sklearn.dummy import DummyClassifier\n\nmajority = DummyClassifier()\n"  # it has no transform


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scale")
    (directory / "data.py").write_text(DATASET_SOURCE)
    (directory / "majority.py").write_text(METHOD_SOURCE)
    yield directory
    for signal_path in directory.glob("cache/trials/*.f32"):
        signal_path.unlink()


def measure_run(directory, subject_count, *options, max_folds=None):
    """Return the peak MiB and the CPU seconds of the whole process tree. Stop after `max_folds` folds, if set.

    Shared pages count once. The page cache of the signal file counts only where it is mapped.
    """
    output_directory, peak_bytes = directory / f"{options[0]}-{subject_count}", 0
    command = ["eegboard", "run", "--dataset", "data.py", "--protocol", "loso", "--subjects", f"1-{subject_count}"]
    command += ["--jobs", 2, "--out", output_directory, "--method", *options]
    initial_cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with start_process(*command, directory=directory, env={"EEGBOARD_CACHE": str(directory / "cache")}) as process:
        while process.poll() is None and not (
            max_folds and len(list(output_directory.glob("folds/*.json"))) >= max_folds
        ):
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(process.pid)
                workers = parent.children(recursive=True)
                peak_bytes = max(peak_bytes, sum(member.memory_full_info().pss for member in [parent, *workers]))
            time.sleep(0.1)
        assert process.poll() == (None if max_folds else 0), (directory / "output.txt").read_text()
    return peak_bytes / 2**20, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - initial_cpu_seconds


def test_time_and_memory_scale_with_job_size(directory):
    library_mib, _ = measure_run(directory, 2, "majority.py")
    (small_mib, small_cpu), (full_mib, full_cpu) = (
        measure_run(directory, subject_count, "majority.py") for subject_count in (SMALL_SUBJECT_COUNT, SUBJECT_COUNT)
    )
    data_ratio, work_ratio = (
        SUBJECT_COUNT / SMALL_SUBJECT_COUNT,
        SUBJECT_COUNT * (SUBJECT_COUNT - 1) / (SMALL_SUBJECT_COUNT * (SMALL_SUBJECT_COUNT - 1)),
    )  # each fold copies its trials
    print(f"\nlibraries {library_mib:.0f} MiB; a tenth {small_mib:.0f} MiB, {small_cpu:.1f} CPU s")
    print(f"full {full_mib:.0f} MiB, {full_cpu:.1f} CPU s; its data {SUBJECT_COUNT * SUBJECT_MIB:.0f} MiB")
    assert full_mib < 3 * SUBJECT_COUNT * SUBJECT_MIB + library_mib
    assert full_mib / small_mib < data_ratio and full_cpu / small_cpu < work_ratio


def test_network_memory_is_bounded_by_data_size(directory):
    options = ["eegnet", "--set", "epochs=1"]
    library_mib, _ = measure_run(directory, 2, *options)
    full_mib, _ = measure_run(directory, SUBJECT_COUNT, *options, max_folds=2)
    print(f"\nlibraries {library_mib:.0f} MiB; full {full_mib:.0f} MiB; its data {SUBJECT_COUNT * SUBJECT_MIB:.0f} MiB")
    assert full_mib < 3 * SUBJECT_COUNT * SUBJECT_MIB + library_mib
