"""Adaptation of a fitted model to a new subject's labelled calibration trials."""

import copy
import sys
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from eegboard._utils.random_state import fork_global_generators
from eegboard.methods.contract import Method, Settings, TrainingSet

FINE_TUNING_MODULE = "eegboard.methods.training.fine_tuning"


def adapt_model(method: Method, settings: Settings, model: Any, train: TrainingSet, calibration: TrainingSet) -> Any:
    """Return a model for the subject of `calibration`. `model`, which was fitted on `train`, is not modified.

    The first of these that applies is used: the method's `adapt_model`; the model's own `adapt_model`; fine-tuning, for
    a network of the shared trainer; and a new fit on `train` and `calibration` together.
    """
    if not len(calibration.y):
        return model
    network_module = sys.modules.get("eegboard.methods.training.network")  # imported if the model is a network
    with fork_global_generators(seed=train.seed):
        if method.adapt_model or hasattr(model, "adapt_model"):
            model_copy = copy.deepcopy(model)
            if method.adapt_model:
                adapted_model = method.adapt_model(model_copy, calibration)
            else:
                adapted_model = model_copy.adapt_model(calibration)
            return model_copy if adapted_model is None else adapted_model
        if network_module and isinstance(model, network_module.Network):
            # Imported by name, so that the methods without networks do not depend on the trainer.
            return import_module(FINE_TUNING_MODULE).fine_tune_network(model, train, calibration)
        return method(concatenate_training_sets(train, calibration), **settings)


def concatenate_training_sets(first: TrainingSet, second: TrainingSet) -> TrainingSet:
    """Return the trials of `first` followed by those of `second`."""
    names = ("X", "y", "subject", "validation", "stimulus")
    columns: dict[str, Any] = {name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in names}
    return replace(first, **columns)
