"""Scores of built-in methods on real recordings."""

from dataclasses import replace

import numpy as np
import pytest

from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.planning.request import build_experiments
from eegboard.datasets.registry import DATASETS


def count_correct_by_subject(method_name, band):
    # The reference scores use MOABB's filter, under which the dataset alone sets the band.
    dataset = replace(DATASETS["eegmmi-lr"], causal_filter=False, band=band)
    (experiment,) = build_experiments([dataset], ["loso"], [method_name], "1-16")
    correct_counts = []
    for fold_index in range(16):
        fold = run_fold(experiment.build_job(fold_index))
        correct_counts.append((fold.scores.argmax(axis=1) == experiment.prepared.info.y[fold.test]).sum())
    return np.array(correct_counts)


def test_tangent_lr_matches_moabb_on_physionet(real_data):
    real_data("MNE-eegbci-data")
    moabb_counts = [32, 23, 24, 35, 25, 24, 28, 26, 24, 28, 21, 21, 27, 22, 37, 23]
    assert np.abs(count_correct_by_subject("tangent-lr", (8, 30)) - moabb_counts).max() <= 1


def test_eye_channels_reproduces_accuracy_on_physionet(real_data):
    real_data("MNE-eegbci-data")
    correct_counts = count_correct_by_subject("eye-channels", DATASETS["eegmmi-lr"].band)
    assert correct_counts.sum() / 720 == pytest.approx(0.767, abs=0.003)
