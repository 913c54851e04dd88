"""Each private name of a library that eegboard uses still exists, and means what it is taken to mean."""

import mne
import numpy as np
import pytest
import torch

from eegboard._utils import private_api


@pytest.fixture
def raw():
    signal = np.random.default_rng(0).normal(0, 1e-5, (2, 1000))
    return mne.io.RawArray(signal, mne.create_info(["C3", "C4"], 100, "eeg"), verbose="error")


@pytest.fixture
def epochs(raw):
    events = np.array([[100, 0, 1], [400, 0, 2]])
    return mne.Epochs(raw, events, {"left": 1, "right": 2}, 0, 1, baseline=None, preload=True, verbose="error")


def test_home_variable_redirects_mne_configuration(tmp_path, monkeypatch):
    monkeypatch.setenv(private_api.MNE_HOME_VARIABLE, str(tmp_path))
    assert mne.get_config_path().startswith(str(tmp_path))


def test_source_sfreq_is_unchanged_by_resampling(epochs):
    assert private_api.get_source_sfreq(epochs.resample(50, verbose="error")) == 100


def test_edf_gains_and_units_describe_microvolts(raw, tmp_path):
    raw.export(tmp_path / "a.edf", verbose="error")
    edf = mne.io.read_raw_edf(tmp_path / "a.edf", verbose="error")
    assert private_api.get_edf_gains(edf).tolist() == [1e-6, 1e-6]
    assert private_api.get_declared_units(edf) == {"C3": "µV", "C4": "µV"}


def test_eeglab_epoch_table_lists_event_types(epochs, tmp_path):
    epochs.export(tmp_path / "a.set", verbose="error")
    assert np.ravel(private_api.read_eeglab_epoch_table(tmp_path / "a.set")["eventtype"]).tolist() == ["left", "right"]


@pytest.mark.parametrize("registration", ["register_forward_hook", "register_forward_pre_hook"])
def test_forward_hooks_are_detected(registration):
    module = torch.nn.Identity()
    assert not private_api.has_forward_hooks(module)
    getattr(module, registration)(lambda *_: None)
    assert private_api.has_forward_hooks(module)


def test_tensor_version_counts_modifications():
    tensor = torch.zeros(2)
    version = private_api.get_tensor_version(tensor)
    assert private_api.get_tensor_version(tensor.add_(1)) == version + 1


def test_tensor_lists_are_copied_and_interpolated():
    targets = [torch.zeros(2)]
    private_api.copy_tensors(targets, [torch.ones(2)])
    private_api.interpolate_tensors(targets, [torch.full((2,), 5.0)], 0.25)
    assert targets[0].tolist() == [2, 2]
