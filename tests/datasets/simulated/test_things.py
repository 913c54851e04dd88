import numpy as np
from numpy.testing import assert_array_equal

from eegboard.datasets.priors import check_prior_coverage
from eegboard.datasets.sim_things import sim_things

SIZES = {"subjects": 1, "seen": 6, "unseen": 4, "pictures": 3, "repetitions": 2}


def test_sessions_have_requested_sizes_and_disjoint_classes():
    dataset = sim_things(**SIZES)
    train_trials, test_trials = dataset.read("1")
    assert (train_trials.X.shape, test_trials.X.shape) == ((18, 8, 40), (8, 8, 40))
    assert not set(train_trials.label) & set(test_trials.label)
    for modality, prior in dataset.priors().items():
        assert check_prior_coverage(prior, modality, train_trials) == ""
        assert check_prior_coverage(prior, modality, test_trials) == ""


def test_unpaired_variant_permutes_training_signals():
    paired_trials, _ = sim_things(**SIZES).read("1")
    unpaired_trials, _ = sim_things(**SIZES, paired=False).read("1")
    assert_array_equal(paired_trials.stimulus, unpaired_trials.stimulus)
    assert not np.array_equal(paired_trials.X, unpaired_trials.X)
    assert_array_equal(np.sort(paired_trials.X, axis=0), np.sort(unpaired_trials.X, axis=0))
