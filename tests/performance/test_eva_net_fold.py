"""One EVA-Net fold at PhysioNet's size, with original and with accelerated layers, for equal epochs."""

import numpy as np
import pytest
import torch

from eegboard.methods.zoo.eva_net import eva_net


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("accelerate", [False, True])
def test_fold_time(benchmark, training_set, accelerate):
    import braindecode.models  # noqa: F401

    import eegboard.methods.zoo.eva_net.stages  # noqa: F401

    torch.set_num_threads(1)
    train = training_set(np.random.default_rng(0).normal(size=(128, 64, 640)), ["left_hand", "right_hand"] * 64)
    settings = {"epochs": 2, "align_epochs": 2, "classify_epochs": 2, "patience": 0}

    def fit_and_predict():
        return eva_net(train, accelerate=accelerate, **settings).predict_proba(train.X[:8])

    benchmark.group = "EVA-Net fold"
    assert np.isfinite(benchmark.pedantic(fit_and_predict, rounds=1)).all()
