"""A dataset with real features of THINGS-EEG2's 200 test concepts and simulated EEG, to try text and audio prior files.

THINGS_PRIORS is a directory with text.npz and audio.npz of the concepts' names. The image features are CLIP's, from
MNE_DATA/things, and the EEG follows their first principal components. Every fourth concept is unseen.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np

from eegboard import Dataset
from eegboard.datasets.priors import Prior, read_prior
from eegboard.datasets.simulated.things import LATENT_WIDTH, Pictures, simulate_responses

THINGS_DIRECTORY = Path(os.environ["MNE_DATA"], "things")
NAMES_PATH, CLIP_PATH = THINGS_DIRECTORY / "concepts_test.txt", THINGS_DIRECTORY / "clip_feature_maps_test.npy"
LANGUAGE_PRIOR_PATHS = {name: Path(os.environ["THINGS_PRIORS"], f"{name}.npz") for name in ("text", "audio")}


def read_priors():
    names = np.array(NAMES_PATH.read_text().split())
    image = Prior(
        np.load(CLIP_PATH)[:, 0].astype(np.float32), names, names, "CLIP ViT-L/14", note="real CLIP image features"
    )
    return {"image": image} | {name: read_prior(path) for name, path in LANGUAGE_PRIOR_PATHS.items()}


def build_pictures():
    image = read_priors()["image"]
    components = np.linalg.svd(image.features - image.features.mean(axis=0), full_matrices=False).U[:, :LATENT_WIDTH]
    return Pictures(components, image.label, image.stimulus, seen=np.arange(len(components)) % 4 > 0)


dataset = Dataset(
    "sim-things-names",
    subjects=["1"],
    files=lambda subject: [Path(__file__), NAMES_PATH, CLIP_PATH, *LANGUAGE_PRIOR_PATHS.values()],
    read=partial(simulate_responses, build_pictures, 10, True, 0),
    band=None,
    priors=read_priors,
    protocols=["zero-shot-50"],
    simulated=True,
)
