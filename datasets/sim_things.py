"""`sim-things`, a simulated stand-in for THINGS-EEG2."""

from functools import partial

from eegboard.datasets.dataset import Dataset
from eegboard.datasets.simulated.things import SAMPLE_COUNT, SFREQ, simulate_responses, simulate_stimuli


def sim_things(
    subjects: int = 2,
    seen: int = 75,
    unseen: int = 200,
    pictures: int = 2,
    repetitions: int = 10,
    paired: bool = True,
    seed: int = 0,
) -> Dataset:
    """Build a simulated zero-shot dataset with image, text and audio priors.

    Parameters
    ----------
    subjects : int
        Number of subjects.
    seen : int
        Number of concepts that have training trials.
    unseen : int
        Number of test concepts. Each has a single picture.
    pictures : int
        Number of pictures of each seen concept. Each gives one training trial.
    repetitions : int
        Number of test trials of each unseen concept.
    paired : bool
        If False, the training trials are assigned to the pictures at random, so accuracy must be at chance level.
    seed : int
        Seed of the stimuli and of the signals.

    Returns
    -------
    Dataset
        Trials of 8 channels and 0.4 s at 100 Hz, in the sessions "train" and "test".
    """
    get_stimuli = partial(simulate_stimuli, seen, unseen, pictures, seed)
    sizes = {"seen": seen, "unseen": unseen, "pictures": pictures, "repetitions": repetitions}
    return Dataset(
        "sim-things" if paired else "sim-things-unpaired",
        subjects=tuple(map(str, range(1, subjects + 1))),
        files=lambda subject: (),
        read=partial(simulate_responses, lambda: get_stimuli()[0], repetitions, paired, seed),
        window=(0.0, SAMPLE_COUNT / SFREQ),
        band=None,
        priors=lambda: get_stimuli()[1],
        protocols=("zero-shot-50",),
        description="Simulated: responses to pictures of objects, with image, text and audio features",
        simulated=True,
        options=sizes | {"paired": paired, "seed": seed},
    )


DATASETS = (sim_things(),)
