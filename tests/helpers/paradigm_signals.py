"""Simulated trials of each paradigm, and a way to fit a method on arrays as the harness does."""

from dataclasses import replace

import numpy as np

from eegboard.benchmark.execution.scoring import predict_class_scores

SFREQ = 128.0
CLASSES = {"motor-imagery": ["left_hand", "right_hand"], "ssvep": ["13", "17", "21"], "p300": ["non_target", "target"]}


def simulate_trials(paradigm, trial_count=30, channel_count=4, seed=0, classes=None, amplitude=1.0):
    """Return (X, y): one second of white noise with a class-dependent source, strongest on the first channel."""
    rng = np.random.default_rng(seed)
    y = np.resize(classes or CLASSES[paradigm], trial_count)
    times = np.arange(SFREQ) / SFREQ
    sources = np.zeros((trial_count, len(times)))
    for index, label in enumerate(y):
        if label == "target":
            sources[index] = 2 * np.exp(-(((times - 0.3) / 0.08) ** 2))
        elif label == "left_hand":
            sources[index] = 3 * np.sin(2 * np.pi * (11 * times + rng.random()))
        elif label.isdecimal():
            phases = 2 * np.pi * float(label) * times
            sources[index] = np.sin(phases + 1) + 0.5 * np.sin(2 * phases)
    pattern = 0.5 ** np.arange(channel_count)
    X = rng.normal(size=(trial_count, channel_count, len(times))) + amplitude * pattern[:, None] * sources[:, None]
    return (10 * X).astype(np.float32), y


def apply_transform(method, X, train):
    """Return what the harness passes to the method in place of the trials X."""
    return method.transform(X, train.sfreq, train.channels) if method.transform else X


def fit_method(method, train, **settings):
    return method(replace(train, X=apply_transform(method, train.X, train)), **settings)


def fit_and_score(method, train, X, **settings):
    """Return the scores of the trials X, with a column for each of train.candidates."""
    model = fit_method(method, train, **settings)
    return predict_class_scores(model, apply_transform(method, X, train), train.candidates)


def fit_and_predict(method, train, X, **settings):
    return train.candidates[fit_and_score(method, train, X, **settings).argmax(axis=1)]
