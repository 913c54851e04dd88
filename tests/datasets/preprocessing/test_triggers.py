"""A trigger channel gives one event per pulse."""

import numpy as np
import pytest

from eegboard.datasets.preprocessing.triggers import find_trigger_events
from tests.helpers.lab_files import RATE


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([(0, 50), (1, 1), (3, 11), (0, 50)], [(50, 3)]),
        ([(0, 50), (1, 1), (3, 1), (7, 10), (6, 1), (4, 2), (0, 50)], [(50, 7)]),
        ([(0, 50), (1, 1), (0, 49), (2, 1), (0, 50)], [(50, 1), (100, 2)]),
        ([(254, 50), (255, 5), (254, 45), (252, 1), (253, 5), (254, 50)], [(50, 255), (100, 253)]),
        ([(8, 50), (9, 1), (8, 49), (10, 1), (8, 50)], [(50, 9), (100, 10)]),
        ([(8, 10), (1, 90), (8, 10), (2, 90)] * 2, [(10, 1), (110, 2), (210, 1), (310, 2)]),
        ([(0, 10), (1, 400), (0, 10), (1, 400)], [(10, 1), (420, 1)]),
        ([(1, 50), (2, 50)] * 2, [(0, 1), (50, 2), (100, 1), (150, 2)]),
        ([(254, 500)], []),
    ],
)
def test_events_skip_resting_level_and_transients(runs, expected):
    samples, codes = find_trigger_events(np.repeat(*np.transpose(runs)).astype(float), RATE)
    assert list(zip(samples.tolist(), codes.tolist(), strict=True)) == expected


@pytest.mark.parametrize(("mean", "deviation"), [(500, 1.5), (500.3, 0.1), (0, 20), (0, 0.3)])
def test_noise_gives_no_events(mean, deviation):
    levels = np.random.default_rng(0).normal(mean, deviation, 20_000)
    assert not len(find_trigger_events(levels, RATE)[0])
    assert not len(find_trigger_events(np.rint(levels * 2), RATE)[0])
