"""Every use of a library's private name. Each has a test, so that an upgrade that removes one fails clearly."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor, nn

MNE_HOME_VARIABLE = "_MNE_FAKE_HOME_DIR"  # the environment variable that redirects MNE's configuration file


def get_source_sfreq(epochs: Any) -> float:
    """Return the sampling rate, in Hz, in which the event samples of MNE `epochs` are counted."""
    return float(np.ravel(epochs._raw_sfreq)[0])


def get_edf_gains(raw: Any) -> NDArray[np.float64]:
    """Return the factor by which MNE converted each channel of an EDF, BDF or GDF `raw` to volts."""
    return raw._raw_extras[0]["units"]


def get_declared_units(raw: Any) -> dict[str, str]:
    """Return the unit that the file of `raw` declares for each channel, by channel name."""
    return raw._orig_units


def read_eeglab_epoch_table(path: Path) -> Any:
    """Return the `epoch` structure of the EEGLAB file at `path`."""
    from mne.io.eeglab.eeglab import _check_load_mat

    return _check_load_mat(path, None).epoch


def has_forward_hooks(module: "nn.Module") -> bool:
    """Return whether `module` has a forward hook or a forward pre-hook."""
    return bool(module._forward_hooks or module._forward_pre_hooks)


def get_tensor_version(tensor: "Tensor") -> int:
    """Return the counter that torch increments at each in-place modification of `tensor`."""
    return tensor._version


def copy_tensors(targets: list["Tensor"], sources: list["Tensor"]) -> None:
    """Copy each of `sources` into the corresponding tensor of `targets`, in one call."""
    import torch

    torch._foreach_copy_(targets, sources)


def interpolate_tensors(targets: list["Tensor"], sources: list["Tensor"], weight: float) -> None:
    """Move each of `targets` in place towards the corresponding tensor of `sources`, by the fraction `weight`."""
    import torch

    torch._foreach_lerp_(targets, sources, weight)
