"""PhysioNet's EEG During Mental Arithmetic Tasks (Zyma et al. 2019): 36 subjects, 19 channels, 500 Hz."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.builtin.downloads import CHECKSUM_DIRECTORY, FileManifest
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.recording import Recording

MANIFEST = FileManifest(
    base_url="https://physionet.org/files/eegmat/1.0.0/",
    local_directory="eegmat/1.0.0",
    dataset_key="EEGMAT",
    checksum_path=CHECKSUM_DIRECTORY / "eegmat.csv",
)
SUBJECT_COUNT = 36
CLASS_BY_RUN = {"1": "rest", "2": "arithmetic"}
NON_SCALP_CHANNELS = ("EEG A2-A1", "ECG ECG")
WINDOW_SECONDS = 2.0


def _fetch_files(subject: str) -> list[Path]:
    return MANIFEST.fetch_files(f"Subject{int(subject):02}_")


def _read_recordings(subject: str) -> Iterator[Recording]:
    from mne.io import read_raw_edf

    for path in _fetch_files(subject):
        raw = read_raw_edf(path, exclude=NON_SCALP_CHANNELS, verbose="error")
        signal = _trim_padding(raw.get_data() * 1e6)
        window_count = int(signal.shape[1] / raw.info["sfreq"] / WINDOW_SECONDS)
        _, _, run = path.stem.partition("_")
        # The header's date is not used: it is anonymized to the first of January.
        yield Recording(
            signal,
            raw.info["sfreq"],
            raw.ch_names,
            onsets=np.arange(window_count) * WINDOW_SECONDS,
            labels=[CLASS_BY_RUN[run]] * window_count,
            run=run,
            name=path.name,
        )


def _trim_padding(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    """Remove the padding of up to 2 s at the end of a (channel, time) signal: its last value, and then zeros."""
    has_changed = (np.diff(signal, axis=1) != 0).any(axis=0)
    # The step from the last value to zero is an isolated change, and recorded samples change consecutively.
    last_change_index = np.flatnonzero(has_changed[:-1] & has_changed[1:])[-1] + 1
    return signal[:, : last_change_index + 2]


DATASETS = (
    Dataset(
        "eegmat",
        subjects=tuple(map(str, range(SUBJECT_COUNT))),
        files=_fetch_files,
        read=_read_recordings,
        window=(0.0, WINDOW_SECONDS),
        protocols=("subject-kfold",),
        description="PhysioNet: rest or mental arithmetic, in 2 s windows of one recording of each",
        paradigm="continuous",
        note="rest always comes first",
    ),
)
