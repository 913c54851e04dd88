"""eegboard: a benchmark and leaderboard for EEG decoding. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eegboard._utils.errors import InputError, NotApplicable
    from eegboard.api import evaluate
    from eegboard.datasets.dataset import Dataset
    from eegboard.datasets.recording import Recording
    from eegboard.datasets.trials import Trials
    from eegboard.methods.contract import TrainingSet, method
    from eegboard.methods.training.network import fit_network

__all__ = [
    "Dataset", "InputError", "NotApplicable", "Recording", "TrainingSet", "Trials", "evaluate", "fit_network", "method",
]  # fmt: skip

_MODULES = {
    "Dataset": "datasets.dataset",
    "InputError": "_utils.errors",
    "NotApplicable": "_utils.errors",
    "Recording": "datasets.recording",
    "TrainingSet": "methods.contract",
    "Trials": "datasets.trials",
    "evaluate": "api",
    "fit_network": "methods.training.network",
    "method": "methods.contract",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'eegboard' has no attribute {name!r}")
    return getattr(import_module(f"eegboard.{_MODULES[name]}"), name)
