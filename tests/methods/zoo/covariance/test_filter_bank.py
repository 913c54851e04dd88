import numpy as np

from eegboard.methods.components.covariances import estimate_oas_covariances
from eegboard.methods.zoo.covariance.filter_bank import estimate_band_covariances


def test_band_covariances_match_covariances_of_ideally_filtered_trials():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(3, 3)) @ rng.normal(size=(40, 3, 512))).astype(np.float32)
    frequencies = np.fft.rfftfreq(512, 1 / 128)
    bands = [(8, 13), (16.5, 17.5)]
    covariances = estimate_band_covariances(X, 128, bands)
    for band_index, (low_hz, high_hz) in enumerate(bands):
        filtered = np.fft.irfft(np.fft.rfft(X) * ((low_hz <= frequencies) & (frequencies < high_hz)))
        np.testing.assert_allclose(covariances[:, band_index], estimate_oas_covariances(filtered), atol=1e-5)
