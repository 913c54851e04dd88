"""Trials with a planted signal that any kind of method learns in a few epochs. They test code, and rank nothing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.dataset import Dataset
from eegboard.datasets.sim_things import sim_things
from eegboard.datasets.trials import Trials
from eegboard.methods.components.mirror_symmetry import mirror_channel_name
from eegboard.methods.contract import InputSpec

CHANNELS = ("Fp1", "Fp2", "F7", "F8", "FC3", "FCz", "FC4", "C3", "Cz", "C4", "CP3", "CPz", "CP4", "Pz")
MOTOR_IMAGERY_SPEC = InputSpec(("left_hand", "right_hand"), CHANNELS, 128.0, 256)
SSVEP_SPEC = InputSpec(("13", "17"), CHANNELS, 128.0, 256, paradigm="ssvep")
P300_SPEC = InputSpec(("NonTarget", "Target"), CHANNELS, 128.0, 128, paradigm="p300")
RHYTHM_FREQUENCY_HZ = 12.0
SLOW_WAVE_FREQUENCY_HZ = 1.5
P300_LATENCY_SECONDS = 0.3
P300_WIDTH_SECONDS = 0.08
P300_TARGET_INTERVAL = 4  # one trial in this many is a target
NOISE_MICROVOLTS = 10.0


def build_synthetic_dataset(
    input_spec: InputSpec = MOTOR_IMAGERY_SPEC,
    trial_count: int = 64,
    blank_fraction: float = 0.0,
    broadband: bool = False,
    shuffled: bool = False,
    amplitude: float = 1.0,
) -> Dataset:
    """Build a dataset of two subjects, in which each class has a spatial pattern that carries a waveform.

    Parameters
    ----------
    input_spec : InputSpec
        The classes, channels, sampling rate, trial length and paradigm. Under "p300" the last class is a rare target
        with an evoked peak. Under "ssvep" each class name is the frequency of a phase-locked rhythm, in Hz. Otherwise
        the waveform is a rhythm plus a slow wave.
    trial_count : int
        The number of trials of each subject.
    blank_fraction : float
        The fraction of trials that hold only noise.
    broadband : bool
        Whether the waveform also has power at all other frequencies, for methods with any band.
    shuffled : bool
        Whether the labels are permuted, so that they are independent of the signals.
    amplitude : float
        The factor by which the waveform is scaled. The noise stays the same.

    Returns
    -------
    Dataset
    """
    options = {"trials": trial_count, "blank": blank_fraction, "broadband": broadband, "shuffled": shuffled}
    if amplitude != 1:
        options["amplitude"] = amplitude
    return Dataset(
        "planted" if input_spec.paradigm == "motor-imagery" else f"planted-{input_spec.paradigm}",
        subjects=("1", "2"),
        files=lambda subject: (),
        read=partial(_generate_trials, input_spec, trial_count, blank_fraction, broadband, shuffled, amplitude),
        window=(0.0, input_spec.n_times / input_spec.sfreq),
        band=None,
        protocols=("loso",),
        simulated=True,
        options=asdict(input_spec) | options,
        paradigm=input_spec.paradigm,
    )


def build_synthetic_zero_shot_dataset(modalities: Sequence[str], shuffled: bool = False) -> Dataset:
    """Build a small zero-shot dataset of one subject.

    Parameters
    ----------
    modalities : sequence of str
        The names of its priors. A name that `sim-things` lacks gets the image features.
    shuffled : bool
        Whether the training trials are paired with pictures at random. Each picture is then tested once, because
        the errors of its repetitions would be correlated.

    Returns
    -------
    Dataset
    """
    dataset = sim_things(subjects=1, seen=60, unseen=50, repetitions=1 if shuffled else 4, paired=not shuffled)
    priors = dataset.priors()
    return replace(dataset, priors=lambda: {name: priors.get(name, priors["image"]) for name in modalities})


def _generate_trials(
    input_spec: InputSpec,
    trial_count: int,
    blank_fraction: float,
    broadband: bool,
    shuffled: bool,
    amplitude: float,
    subject: str,
) -> Iterator[Trials]:
    rng = np.random.RandomState(int(subject))  # unlike that of `Generator`, this stream is frozen
    class_indices = rng.permutation(_assign_class_indices(input_spec, trial_count))
    waveforms = _generate_waveforms(input_spec, class_indices, rng)
    broadband_signals = rng.normal(size=waveforms.shape)
    if broadband:
        waveforms += broadband_signals
    waveforms *= rng.uniform(0.7, 1.3, (trial_count, 1))
    waveforms[rng.permutation(trial_count) < blank_fraction * trial_count] = 0
    noise = rng.normal(size=(trial_count, len(input_spec.channels), input_spec.n_times))
    patterns = amplitude * _build_spatial_patterns(input_spec)[class_indices]
    X = NOISE_MICROVOLTS * (patterns[:, :, None] * waveforms[:, None] + noise)
    if shuffled:
        class_indices = rng.permutation(class_indices)
    labels = np.array(input_spec.classes)[class_indices]
    yield Trials.create_from_arrays(X, input_spec.sfreq, input_spec.channels, subject=subject, label=labels)


def _assign_class_indices(input_spec: InputSpec, trial_count: int) -> NDArray[np.intp]:
    class_cycle = list(range(len(input_spec.classes)))
    if input_spec.paradigm == "p300":
        class_cycle = class_cycle[:-1] * (P300_TARGET_INTERVAL - 1) + class_cycle[-1:]
    return np.resize(class_cycle, trial_count)


def _generate_waveforms(
    input_spec: InputSpec, class_indices: NDArray[np.intp], rng: np.random.RandomState
) -> NDArray[np.float64]:
    """Return an array of shape (n_trials, n_times), in units of the noise's standard deviation."""
    times = np.arange(input_spec.n_times) / input_spec.sfreq
    if input_spec.paradigm == "p300":
        peak = 1.5 * np.exp(-(((times - P300_LATENCY_SECONDS) / P300_WIDTH_SECONDS) ** 2))
        return np.outer(class_indices == len(input_spec.classes) - 1, peak)
    frequencies = np.array([_get_rhythm_frequency(class_name) for class_name in input_spec.classes])
    angles = 2 * np.pi * times
    phases = frequencies[class_indices, None] * angles
    if input_spec.paradigm == "ssvep":
        return np.sin(phases) + 0.5 * np.sin(2 * phases)
    phase_offsets = rng.normal(0, 1, (len(class_indices), 1))
    return np.sin(phases + phase_offsets) + np.sin(SLOW_WAVE_FREQUENCY_HZ * angles)


def _get_rhythm_frequency(class_name: str) -> float:
    """Return the class name as a frequency if it is a number from 5 to 39, and otherwise the default frequency."""
    if re.fullmatch(r"([5-9]|[1-3]\d)(\.\d+)?", class_name):
        return float(class_name)
    return RHYTHM_FREQUENCY_HZ


def _build_spatial_patterns(input_spec: InputSpec) -> NDArray[np.float64]:
    """Return an array of shape (n_classes, n_channels). Mirroring swaps left and right classes, and keeps others."""
    index_by_channel = {channel: index for index, channel in enumerate(input_spec.channels)}
    mirror_indices = np.array(
        [index_by_channel.get(mirror_channel_name(channel), index) for channel, index in index_by_channel.items()]
    )
    channel_indices = np.arange(len(mirror_indices))
    has_channel_pairs = (mirror_indices != channel_indices).any()
    rng = np.random.RandomState(0)
    patterns = {class_name: rng.normal(size=len(channel_indices)) for class_name in input_spec.classes}
    for class_name, pattern in patterns.items():
        right_class_name = class_name.replace("left", "right")
        if "left" in class_name and right_class_name in patterns and has_channel_pairs:
            patterns[class_name] = np.copysign(np.where(mirror_indices > channel_indices, 1.5, 0.3), pattern)
            patterns[right_class_name] = patterns[class_name][mirror_indices]
        elif "left" not in class_name and "right" not in class_name:
            patterns[class_name] = pattern[np.minimum(mirror_indices, channel_indices)]
    return np.array(list(patterns.values()))
