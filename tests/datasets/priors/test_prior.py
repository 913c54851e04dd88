from dataclasses import replace

import numpy as np
import pytest

from eegboard import InputError, Trials
from eegboard.datasets.priors import Prior, check_prior_coverage

PRIOR = Prior(np.eye(4), ["cat", "cat", "dog", "dog"], ["cat_1", "cat_2", "dog_1", "dog_2"])


def make_trials(labels, stimuli):
    X = np.zeros((len(labels), 1, 2))
    return Trials.create_from_arrays(X, 100, ["Oz"], subject="1", label=labels, stimulus=stimuli)


def test_prior_converts_features_to_float32_and_labels_to_strings():
    prior = Prior([[1, 2], [3, 4]], [7, 8], ("a", "b"))
    assert (prior.features.dtype, prior.features.tolist()) == (np.float32, [[1, 2], [3, 4]])
    assert (prior.label.tolist(), prior.stimulus.tolist()) == (["7", "8"], ["a", "b"])


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"features": np.eye(5, 4)}, r"Prior\.label must have one entry for each of the 5 rows.*\(4,\)"),
        ({"stimulus": ["cat_1"]}, r"Prior\.stimulus must have one entry for each of the 4 rows"),
        ({"label": PRIOR.label[:, None]}, r"Prior\.label .* shape \(4, 1\)"),
        ({"features": np.ones((4, 1, 3))}, r"got \(4, 1, 3\)"),
        ({"features": np.ones(4)}, r"got \(4,\)"),
        ({"features": np.ones((4, 0))}, "non-empty"),
        ({"features": np.diag([1, 1, np.nan, 1])}, "class dog are not finite"),
        ({"features": np.eye(4) * 1e60}, "class cat are not finite in float32"),
        ({"features": np.eye(4).astype(str)}, "real numbers"),
        ({"features": [[1], [1], [1], [1, 2]]}, "real numbers"),
    ],
)
def test_invalid_prior_is_rejected_on_construction(changes, expected_message):
    with pytest.raises(InputError, match=expected_message):
        replace(PRIOR, **changes)


def test_coverage_rejects_bare_array():
    with pytest.raises(InputError, match=r"image prior must be .*Prior, got ndarray"):
        check_prior_coverage(PRIOR.features, "image", make_trials(["cat"], ["cat_1"]))


def test_coverage_rejects_missing_class():
    with pytest.raises(InputError, match=r"1 classes have no text features: Dog\..*cat, dog"):
        check_prior_coverage(PRIOR, "text", make_trials(["cat", "Dog"], ""))


@pytest.mark.parametrize("stimuli", [["cat_2", "dog_1", "dog_1"], ""], ids=["matching", "unnamed"])
def test_coverage_has_no_note_without_mismatch(stimuli):
    assert check_prior_coverage(PRIOR, "image", make_trials(["cat", "dog", "dog"], stimuli)) == ""


def test_coverage_notes_stimulus_names_that_do_not_match():
    trials = make_trials(["cat", "cat", "dog", "dog"], ["cat_1.jpg", "cat_2", "dog_1.jpg", "dog_1.jpg"])
    expected_note = "image features by concept (no row for 2 of 3 stimuli, such as 'cat_1.jpg')"
    assert check_prior_coverage(PRIOR, "image", trials) == expected_note


def test_coverage_rejects_stimulus_of_other_class():
    shifted_prior = replace(PRIOR, label=np.roll(PRIOR.label, 1))
    with pytest.raises(InputError, match="'cat_1' has label 'dog' in the prior and 'cat' in the trials"):
        check_prior_coverage(shifted_prior, "image", make_trials(PRIOR.label, PRIOR.stimulus))


def test_coverage_allows_stimulus_names_that_classes_share():
    prior = replace(PRIOR, stimulus=["take_1", "take_2", "take_1", "take_3"])
    trials = make_trials(["cat", "dog"], ["take_2", "take_2"])
    assert "no row for 1 of 2 stimuli" in check_prior_coverage(prior, "video", trials)
