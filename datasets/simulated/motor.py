"""Simulated motor imagery: a rhythm is attenuated over the cortex of the imagined limb, differently in each subject."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.dataset import Dataset
from eegboard.datasets.recording import Recording

SFREQ = 128
TRIAL_SECONDS = 2
PAUSE_SECONDS = 1
RUNS_PER_SESSION = 2
# Positions are (left to right, back to front) on a flattened scalp.
ELECTRODE_POSITIONS = {
    "Fp1": (-0.3, 0.9), "Fp2": (0.3, 0.9), "F7": (-0.8, 0.6), "F8": (0.8, 0.6),
    "FC3": (-0.45, 0.25), "FCz": (0.0, 0.25), "FC4": (0.45, 0.25),
    "C3": (-0.5, 0.0), "Cz": (0.0, 0.0), "C4": (0.5, 0.0),
    "CP3": (-0.45, -0.25), "CPz": (0.0, -0.25), "CP4": (0.45, -0.25), "Pz": (0.0, -0.5),
}  # fmt: skip
MOTOR_SOURCE_POSITIONS = ((0.5, 0.0), (-0.5, 0.0), (0.0, 0.0))  # right cortex, left cortex, midline
MOTOR_SOURCE_COUNT = len(MOTOR_SOURCE_POSITIONS)
BACKGROUND_SOURCE_COUNT = 10
ATTENUATED_SOURCES = {"left_hand": (1, 0, 0), "right_hand": (0, 1, 0), "both_hands": (1, 1, 0), "feet": (0, 0, 1)}
SOURCE_MICROVOLTS = 8
SENSOR_NOISE_MICROVOLTS = 2


def build_sim_motor(subjects: int = 6, sessions: int = 2, trials_per_run: int = 48, seed: int = 0) -> Dataset:
    """Build a simulated dataset of four imagined movements.

    Parameters
    ----------
    subjects : int
        Number of subjects.
    sessions : int
        Number of sessions of each subject. Each simulates another day, and has two runs.
    trials_per_run : int
        Number of trials in each run, divided evenly among the classes.
    seed : int
        Seed of the signals.

    Returns
    -------
    Dataset
        Trials of 14 channels and 2 s at 128 Hz.
    """
    return Dataset(
        "sim-motor",
        subjects=tuple(map(str, range(1, subjects + 1))),
        files=lambda subject: (),
        read=partial(_simulate_recordings, sessions, trials_per_run, seed),
        window=(0.0, TRIAL_SECONDS),
        description="Simulated: four imagined movements, several people, two days",
        simulated=True,
        options={"sessions": sessions, "trials_per_run": trials_per_run, "seed": seed},
    )


def _simulate_recordings(session_count: int, trials_per_run: int, seed: int, subject: str) -> Iterator[Recording]:
    rng = np.random.default_rng([seed, int(subject)])
    peak_frequency = rng.uniform(9, 12)
    attenuation = rng.uniform(0.35, 0.55)
    motor_positions = MOTOR_SOURCE_POSITIONS + rng.normal(0, 0.08, (MOTOR_SOURCE_COUNT, 2))
    background_positions = rng.uniform(-1, 1, (BACKGROUND_SOURCE_COUNT, 2))
    source_positions = np.vstack([motor_positions, background_positions])

    channels = list(ELECTRODE_POSITIONS)
    onsets = PAUSE_SECONDS + np.arange(trials_per_run) * (TRIAL_SECONDS + PAUSE_SECONDS)
    sample_count = (onsets[-1] + TRIAL_SECONDS + PAUSE_SECONDS) * SFREQ
    frequencies = np.fft.rfftfreq(sample_count, 1 / SFREQ)
    mu_spectrum = np.exp(-(((frequencies - peak_frequency) / 2) ** 2))
    beta_spectrum = 0.4 * np.exp(-(((frequencies - 2 * peak_frequency) / 3) ** 2))
    background_spectrum = 1 / np.sqrt(frequencies + 1)

    for session_number in range(1, session_count + 1):
        mixing_matrix = _simulate_mixing_matrix(rng, source_positions)
        for run_number in range(1, RUNS_PER_SESSION + 1):
            labels = rng.permutation(np.resize(list(ATTENUATED_SOURCES), trials_per_run))
            motor_sources = _simulate_sources(rng, mu_spectrum + beta_spectrum, MOTOR_SOURCE_COUNT)
            for onset, label in zip(onsets, labels, strict=True):
                class_gains = 1 - attenuation * np.array(ATTENUATED_SOURCES[label])
                trial_gains = class_gains * rng.lognormal(0, 0.1, MOTOR_SOURCE_COUNT)
                motor_sources[:, onset * SFREQ : (onset + TRIAL_SECONDS) * SFREQ] *= trial_gains[:, None]
            background_sources = _simulate_sources(rng, background_spectrum, BACKGROUND_SOURCE_COUNT)
            signal = mixing_matrix @ np.vstack([motor_sources, background_sources])
            signal += rng.normal(0, SENSOR_NOISE_MICROVOLTS, signal.shape)
            gain_drift = np.outer(rng.normal(0, 0.05, len(channels)), np.linspace(-1, 1, sample_count))
            signal *= 1 + gain_drift
            yield Recording(signal, SFREQ, channels, onsets, labels, str(session_number), str(run_number))


def _simulate_mixing_matrix(rng: np.random.Generator, source_positions: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the (channel, source) gains of a session, with a random cap offset and random electrode gains."""
    electrode_positions = np.array(list(ELECTRODE_POSITIONS.values())) + rng.normal(0, 0.04, 2)
    squared_distances = ((electrode_positions[:, None] - source_positions) ** 2).sum(axis=-1)
    electrode_gains = rng.lognormal(0, 0.08, (len(electrode_positions), 1))
    return np.exp(-squared_distances / 0.18) * electrode_gains


def _simulate_sources(
    rng: np.random.Generator, amplitude_spectrum: NDArray[np.floating], source_count: int
) -> NDArray[np.float64]:
    """Return (source, time) signals in µV with `amplitude_spectrum` and random phases."""
    phases = np.exp(2j * np.pi * rng.random((source_count, len(amplitude_spectrum))))
    signals = np.fft.irfft(amplitude_spectrum * phases)
    return SOURCE_MICROVOLTS * (signals / signals.std())


DATASETS = (build_sim_motor(),)
