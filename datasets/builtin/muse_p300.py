"""The visual oddball recordings of NeuroTechX's EEG notebooks: 5 subjects, a Muse headset with 4 channels, 256 Hz."""

from collections import Counter
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np

from eegboard.datasets.builtin.downloads import CHECKSUM_DIRECTORY, FileManifest
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.recording import Recording

COMMIT = "5ee39e4f91080937ead13c208a65089cbb13b7f6"
MANIFEST = FileManifest(
    base_url=f"https://raw.githubusercontent.com/NeuroTechX/eeg-notebooks_v0.1/{COMMIT}/data/visual/P300/",
    local_directory="muse-p300",
    dataset_key="MUSEP300",
    checksum_path=CHECKSUM_DIRECTORY / "muse-p300.csv",
)
SUBJECT_COUNT = 5
SFREQ = 256.0
CHANNELS = ("TP9", "AF7", "AF8", "TP10")  # the column "Right AUX" is not EEG
CLASS_BY_MARKER = {1: "non_target", 2: "target"}


def _fetch_files(subject: str) -> list[Path]:
    return MANIFEST.fetch_files(f"subject{subject}/")


def _read_recordings(subject: str) -> Iterator[Recording]:
    import pandas as pd

    run_counts: Counter[str] = Counter()
    for path in _fetch_files(subject):
        table = pd.read_csv(path).rename(columns={"Marker0": "Marker"})
        markers = table["Marker"].to_numpy()
        cue_samples = np.flatnonzero(markers)
        session = path.parent.name.removeprefix("session")
        run_counts[session] += 1
        # The date comes from the name, data_YYYY-MM-DD-..., since most files have no absolute timestamps.
        recording_date = date.fromisoformat(path.name.removeprefix("data_")[:10])
        yield Recording(
            table[list(CHANNELS)].to_numpy().T,
            SFREQ,
            CHANNELS,
            onsets=cue_samples / SFREQ,
            labels=[CLASS_BY_MARKER[marker] for marker in markers[cue_samples]],
            session=session,
            run=str(run_counts[session]),
            name=f"subject{subject}/{path.parent.name}/{path.name}",
            date=recording_date.isoformat(),
        )


DATASETS = (
    Dataset(
        "muse-p300",
        subjects=tuple(map(str, range(1, SUBJECT_COUNT + 1))),
        files=_fetch_files,
        read=_read_recordings,
        protocols=("within-session", "subject-kfold"),
        description="P300: rare target pictures among others, from a four-channel Muse headset; 1 to 3 sessions",
        paradigm="p300",
        note="subject 2's second session may be another person",
    ),
)
