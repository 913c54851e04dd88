"""The built-in protocols, and the splitting of trials under any protocol."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eegboard._utils.code.user_modules import load_python_file
from eegboard._utils.errors import InputError, NotApplicable, build_unknown_name_error
from eegboard.benchmark.protocols import decoding, identification, zero_shot
from eegboard.benchmark.protocols.calibration import reserve_calibration_trials
from eegboard.benchmark.protocols.custom import call_split
from eegboard.benchmark.protocols.leaks import check_folds, group_single_class_blocks
from eegboard.benchmark.protocols.protocol import Fold, Protocol
from eegboard.datasets.trials import Trials

PROTOCOLS = {
    protocol.name: protocol for module in (decoding, identification, zero_shot) for protocol in module.PROTOCOLS
}
MIN_TEST_TRIALS = 10  # with fewer, guessing alone often scores 75 %


def find_protocol(value: Any) -> Protocol:
    """Return the protocol for a built-in name, a Python file, a `Protocol` or a scikit-learn splitter."""
    if isinstance(value, str) and value.endswith(".py"):
        protocols = [item for item in vars(load_python_file(Path(value))).values() if isinstance(item, Protocol)]
        if len(protocols) != 1:
            raise InputError(f"{value} must define one eegboard.Protocol, and it defines {len(protocols)}.")
        value = protocols[0]
    if isinstance(value, str):
        if value not in PROTOCOLS:
            raise build_unknown_name_error("protocol", value, PROTOCOLS)
        return PROTOCOLS[value]
    if hasattr(value, "get_n_splits"):
        return Protocol(type(value).__name__, value)
    if not isinstance(value, Protocol):
        raise InputError(
            f"protocol must be a name, an eegboard.Protocol or a scikit-learn splitter, got {value!r:.60}."
        )
    if value.name in PROTOCOLS and value.split is not PROTOCOLS[value.name].split:
        raise InputError(f"The protocol name {value.name!r} is taken by a built-in protocol. Choose another.")
    return value


def set_shots(protocol: Protocol, shots: Any) -> Protocol:
    """Return `protocol` with the calibration sizes `shots`: an integer or several, each at least 0."""
    values = np.ravel(list(shots) if isinstance(shots, Iterable) else [shots])
    if not len(values) or values.dtype.kind not in "iu" or values.min() < 0:
        raise InputError(f"shots must be integers >= 0, such as 0,5,10, got {shots!r}.")
    return replace(protocol, shots=tuple(np.unique(values).tolist()))


def split_trials(protocol: Protocol, trials: Trials) -> list[Fold]:
    """Return the folds of `trials` under `protocol`, checked for leaks.

    Raises
    ------
    NotApplicable
        If the trials cannot be split without a leak, or are too few to score.
    """
    column = protocol.target.column
    labels = getattr(trials, column)
    if len(classes := np.unique(labels)) < 2:
        raise NotApplicable(f"Its trials have one {column} ({classes[0]}): there is nothing to tell apart.")
    if column == "label" and protocol.checks_leaks:
        trials = group_single_class_blocks(trials)
    folds = call_split(protocol, trials)
    if protocol.shots:
        folds = reserve_calibration_trials(trials, folds, max(protocol.shots))
    if protocol.checks_leaks:
        check_folds(trials, folds, labels)
    test_indices = np.unique(np.concatenate([fold.test for fold in folds]))
    if len(classes := np.unique(labels[test_indices])) < 2:
        raise NotApplicable(f"Its test trials have one {column} ({classes[0]}): there is nothing to tell apart.")
    if len(test_indices) < MIN_TEST_TRIALS:
        raise NotApplicable(
            f"It has {len(test_indices)} test trials, which are too few to score: the minimum is {MIN_TEST_TRIALS}. "
            "For long recordings without cues, use --paradigm continuous."
        )
    return folds
