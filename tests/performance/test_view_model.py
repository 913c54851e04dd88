"""The default `view-model` on a simulated job of the paper's size, and on ten times its segments."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

from eegboard import Dataset, Recording
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_experiments

SUBJECT_COUNT, CHANNEL_COUNT, SFREQ = 7, 24, 500
SEGMENT_COUNT = 74  # for each subject and session; a session has 518, and the paper's has 514


def generate_recordings(segment_count, subject):
    """Yield noise with a subject-specific mixing matrix, as one trial for each segment."""
    rng = np.random.default_rng(int(subject))
    mixing = np.eye(CHANNEL_COUNT) + rng.normal(0, 0.1, (CHANNEL_COUNT, CHANNEL_COUNT))
    for session in "12":
        signal = mixing @ lfilter([3], [1, -0.95], rng.normal(size=(CHANNEL_COUNT, segment_count * SFREQ // 2)))
        channels = [f"E{index}" for index in range(CHANNEL_COUNT)]
        yield Recording(signal, SFREQ, channels, np.arange(segment_count) / 2, ["rest"] * segment_count, session)


def run_identification(scale, output_directory):
    subjects, segment_count = [str(index) for index in range(SUBJECT_COUNT)], scale * SEGMENT_COUNT
    dataset = Dataset(
        "paper-sized",
        subjects,
        lambda subject: (),
        partial(generate_recordings, segment_count),
        (0, 0.5),
        options={"segments": segment_count},
    )
    (output,) = run_experiments(build_experiments([dataset], ["identify"], ["view-model"]), output_directory)
    assert (output.result.status, output.folds_computed) == ("ok", 5)
    return output.result


def test_cost_at_paper_size_and_tenfold_size(benchmark, tmp_path):
    """The timed job has the paper's size: simulation, filtering, workers, five folds and their searches."""
    small_result = benchmark.pedantic(run_identification, (1, tmp_path / "small"))
    large_result = run_identification(10, tmp_path / "large")
    for name in ("cpu_seconds", "peak_memory_mb"):
        values = [getattr(result.compute_cost(), name) for result in (small_result, large_result)]
        benchmark.extra_info[name] = values
        print(f"\n{name}: {values[0]:.0f}; {values[1]:.0f} with ten times the segments; {values[1] / values[0]:.1f}x")
