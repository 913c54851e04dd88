"""The generator of `sim-things`: EEG and image, text and audio features that derive from latent concepts.

A picture is its concept plus random details. The EEG and the image features depend on the picture. Text and audio
features depend on the concept through equal noise and differ only by a rotation and a scale, so they are equally
informative.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from eegboard.datasets.priors import Prior
from eegboard.datasets.trials import Names, Trials

SFREQ = 100
SAMPLE_COUNT = 40
CHANNELS = ("P3", "Pz", "P4", "PO7", "PO8", "O1", "Oz", "O2")
LATENT_WIDTH = 10
IMAGE_WIDTH = 40
LANGUAGE_WIDTHS_AND_SCALES = {"text": (48, 5.0), "audio": (32, 0.1)}  # they differ, as those of real encoders do
TRAINING_REPETITIONS = 4  # averaged into each training trial

# Standard deviations. A concept and an evoked response each have a standard deviation of 1.
PICTURE_DETAIL_STD = 0.5
IMAGE_NOISE_STD = 0.1
LANGUAGE_NOISE_STD = 0.5
EEG_NOISE_STD = 3.0


@dataclass(frozen=True)
class Pictures:
    """The pictures that the simulated subjects see.

    Attributes
    ----------
    latent : ndarray of shape (n_pictures, n_dimensions)
        The coordinates from which the evoked responses are computed.
    label, stimulus : ndarray of str, shape (n_pictures,)
        The concept and the name of each picture.
    seen : ndarray of bool, shape (n_pictures,)
        Whether the picture belongs to the training session.
    """

    latent: NDArray[np.floating]
    label: Names
    stimulus: Names
    seen: NDArray[np.bool_]


def simulate_stimuli(
    seen_count: int, unseen_count: int, pictures_per_concept: int, seed: int
) -> tuple[Pictures, dict[str, Prior]]:
    """Simulate the pictures and their features.

    Parameters
    ----------
    seen_count, unseen_count : int
        Numbers of training and test concepts.
    pictures_per_concept : int
        Number of pictures of each training concept. A test concept has one.
    seed : int
        Seed of the random generator.

    Returns
    -------
    pictures : Pictures
    priors : dict of str to Prior
        The "image", "text" and "audio" features, with a row for each picture.
    """
    rng = np.random.default_rng([seed, 0])
    concept_names = [f"seen-{number:04}" for number in range(1, seen_count + 1)]
    concept_names += [f"unseen-{number:04}" for number in range(1, unseen_count + 1)]
    picture_counts = [pictures_per_concept] * seen_count + [1] * unseen_count
    concept_indices = np.repeat(np.arange(len(concept_names)), picture_counts)
    labels = np.array(concept_names)[concept_indices]
    stimuli = np.array([f"picture-{number}" for number in range(1, len(labels) + 1)])

    concept_latents = rng.normal(size=(len(concept_names), LATENT_WIDTH))[concept_indices]
    picture_latents = rng.normal(concept_latents, PICTURE_DETAIL_STD)
    image_projection = rng.normal(0, LATENT_WIDTH**-0.5, (LATENT_WIDTH, IMAGE_WIDTH))
    image_features = rng.normal(np.tanh(picture_latents @ image_projection), IMAGE_NOISE_STD)
    priors = {"image": Prior(image_features.astype(np.float32), labels, stimuli, "simulated")}
    for modality, (width, scale) in LANGUAGE_WIDTHS_AND_SCALES.items():
        rotation = np.linalg.qr(rng.normal(size=(width, LATENT_WIDTH))).Q.T
        language_features = scale * rng.normal(concept_latents, LANGUAGE_NOISE_STD) @ rotation
        priors[modality] = Prior(language_features.astype(np.float32), labels, stimuli, "simulated")
    return Pictures(picture_latents, labels, stimuli, concept_indices < seen_count), priors


def simulate_responses(
    get_pictures: Callable[[], Pictures], repetitions: int, paired: bool, seed: int, subject: str
) -> Iterator[Trials]:
    """Simulate the EEG of a subject.

    Parameters
    ----------
    get_pictures : callable
        Returns the pictures that are shown.
    repetitions : int
        Number of test trials of each unseen picture.
    paired : bool
        If False, the training signals are shuffled across pictures.
    seed : int
        Seed of the random generator.
    subject : str
        The subject's number.

    Yields
    ------
    Trials
        The session "train", then the session "test", each of shape (n_trials, 8, 40).
    """
    pictures = get_pictures()
    rng = np.random.default_rng([seed, int(subject)])
    evoked_responses = _simulate_evoked_responses(rng, pictures.latent)
    noise_mixing = np.eye(len(CHANNELS)) + rng.normal(0, 0.3, (len(CHANNELS), len(CHANNELS)))
    train_indices = np.flatnonzero(pictures.seen)
    test_indices = np.tile(np.flatnonzero(~pictures.seen), repetitions)
    sessions = (("train", train_indices, TRAINING_REPETITIONS), ("test", test_indices, 1))
    for session, picture_indices, averaged_count in sessions:
        white_noise = noise_mixing @ rng.normal(size=(len(picture_indices), len(CHANNELS), SAMPLE_COUNT + 2))
        noise = sliding_window_view(white_noise, 3, axis=-1).sum(axis=-1)
        X = evoked_responses[picture_indices] + noise * EEG_NOISE_STD / (noise.std() * np.sqrt(averaged_count))
        if session == "train" and not paired:
            X = rng.permutation(X)
        yield Trials.create_from_arrays(
            X,
            SFREQ,
            CHANNELS,
            subject=subject,
            session=session,
            label=pictures.label[picture_indices],
            stimulus=pictures.stimulus[picture_indices],
        )


def _simulate_evoked_responses(rng: np.random.Generator, latents: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return (picture, channel, time). Each latent dimension evokes a wavelet with a random latency and topography."""
    dimension_count = latents.shape[1]
    lag_seconds = np.arange(SAMPLE_COUNT) / SFREQ - rng.uniform(0.1, 0.33, (dimension_count, 1, 1))
    topographies = rng.normal(size=(dimension_count, len(CHANNELS), 1))
    wavelets = topographies * np.exp(-((lag_seconds / 0.05) ** 2)) * np.cos(2 * np.pi * 6 * lag_seconds)
    responses = np.tensordot(latents, wavelets, 1)
    return responses / responses.std()
