import numpy as np
from numpy.testing import assert_array_equal

from eegboard import evaluate
from eegboard.datasets.simulated.motor import build_sim_motor


def simulate_first_run(seed):
    return next(iter(build_sim_motor(seed=seed).read("2")))


def test_sim_motor_is_seeded_and_balanced():
    recording = simulate_first_run(seed=0)
    assert_array_equal(recording.signal, simulate_first_run(seed=0).signal)
    correlation = np.corrcoef(recording.signal.ravel(), simulate_first_run(seed=1).signal.ravel())[0, 1]
    assert abs(correlation) < 0.05
    assert np.unique(recording.labels, return_counts=True)[1].tolist() == [12] * 4


def test_sim_motor_accuracy_is_within_expected_range(tmp_path):
    (output,) = evaluate("sim-motor", "loso", "tangent-lr", jobs=1, out=tmp_path)
    summary = output.summary()
    assert 0.4 < summary["accuracy"] < 0.9
    assert "simulated" in summary["labels"]
