"""A dataset in one file: `eegboard run --dataset muse.py --protocol identify`."""

import os
from pathlib import Path

import pandas as pd

from eegboard import Dataset, Recording

DATA_DIRECTORY = Path(os.environ.get("MNE_DATA", "~/mne_data")).expanduser() / "muse-p300"
SAMPLING_RATE = 256
CHANNELS = ["TP9", "AF7", "AF8", "TP10"]  # "Right AUX" is not EEG
CLASSES = {1: "non-target", 2: "target"}


def list_files(subject):
    """Return a subject's files in chronological order. Their names contain the time of recording."""
    return sorted(DATA_DIRECTORY.glob(f"subject{subject}/session*/*.csv"), key=lambda path: path.name)


def read_recordings(subject):
    """Yield a `Recording` for each of a subject's runs."""
    for path in list_files(subject):
        table = pd.read_csv(path).rename(columns={"Marker0": "Marker"})
        labels = table["Marker"].map(CLASSES).dropna()
        onsets = labels.index / SAMPLING_RATE
        session, run, date = path.parent.name, path.stem, path.stem.removeprefix("data_")[:10]
        yield Recording(table[CHANNELS].T, SAMPLING_RATE, CHANNELS, onsets, labels, session, run, date=date)


muse = Dataset("muse-p300", ["1", "2", "3"], list_files, read_recordings, window=(0, 0.5), protocols=["identify"])
