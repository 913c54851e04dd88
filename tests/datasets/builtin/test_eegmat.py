import mne
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from eegboard.datasets.builtin import eegmat

(DATASET,) = eegmat.DATASETS


def test_trim_padding_removes_both_constant_segments():
    samples = np.random.default_rng(0).normal(size=(3, 20))
    padded_signal = np.hstack([samples, np.tile(samples[:, -1:], 5), np.zeros((3, 5))])
    assert_array_equal(eegmat._trim_padding(padded_signal), samples)
    assert_array_equal(eegmat._trim_padding(samples), samples)


def test_windows_tile_scalp_channels_without_padding(real_data, read_runs):
    directory = real_data("eegmat")
    rest_trials, arithmetic_trials = read_runs("eegmat", ["0"])
    assert (rest_trials.X.shape, set(rest_trials.label)) == ((90, 19, 1000), {"rest"})
    assert (arithmetic_trials.X.shape, set(arithmetic_trials.label)) == ((30, 19, 1000), {"arithmetic"})
    assert (rest_trials.run[0], arithmetic_trials.run[0]) == ("1", "2")
    assert rest_trials.notes == arithmetic_trials.notes == ()
    raw = mne.io.read_raw_edf(directory / "1.0.0/Subject00_2.edf", verbose="error")
    assert_allclose(np.hstack(list(arithmetic_trials.X)), raw.get_data(units="uV")[:19, :30000], atol=1e-3)


def test_dataset_declares_paradigm_and_order_confound():
    assert (DATASET.paradigm, DATASET.note) == ("continuous", "rest always comes first")
