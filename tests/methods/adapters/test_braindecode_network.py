"""braindecode's networks run, or say what they need."""

from dataclasses import replace

import numpy as np
import pytest
from braindecode.models import EEGNet

from eegboard import fit_network
from eegboard._utils.errors import NotApplicable
from eegboard.methods.contract import InputSpec
from eegboard.methods.registry import find_methods


def test_network_gives_scores_of_fit_network(train, fit_method):
    expected = fit_network(EEGNet, train, epochs=1).predict_proba(train.X)
    np.testing.assert_array_equal(fit_method("braindecode:EEGNet").predict_proba(train.X), expected)


def test_network_arguments_are_settings(fit_method):
    assert fit_method("braindecode:EEGNet", F1="2").module.F1 == 2


@pytest.mark.parametrize(("name", "depth"), [("CBraMod", {"n_layer": 1}), ("Labram", {"num_layers": 1})])
def test_patch_network_uses_whole_patches_and_says_so(train, name, depth):
    (method,) = find_methods(f"braindecode:{name}")
    X = np.tile(train.X, 4)
    assert method(replace(train, X=X), epochs=1, **depth).predict_proba(X[:2]).shape == (2, 3)
    input_spec = InputSpec(("a", "b"), train.channels, 128, 256)
    assert method.precheck(input_spec, {"patch_size": 200}) == "uses the first 200 of 256 samples"
    with pytest.raises(NotApplicable, match="patch_size=200 samples, got 64"):
        method(train)


def test_network_that_rejects_task_says_what_it_needs(fit_method):
    with pytest.raises(NotApplicable, match=r"5 channels and 64 samples at 128 Hz: .*20 channels"):
        fit_method("braindecode:BENDR")


def test_network_that_is_no_classifier_is_not_applicable():
    (method,) = find_methods("braindecode:SignalJEPA")
    with pytest.raises(NotApplicable, match="use braindecode:SignalJEPA_Contextual"):
        method.precheck(InputSpec(("a", "b"), ("Cz",), 128, 256), {})
