"""PhysioNet's EEG Motor Movement/Imagery dataset (Schalk et al. 2004): 109 subjects, 64 channels, 160 Hz."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from eegboard.datasets.builtin.downloads import fetch_verified_file, get_data_directory
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.recording import Recording

BASE_URL = "https://physionet.org/files/eegmmidb/1.0.0/"
SUBJECT_COUNT = 109
SFREQ = 160.0
MOTOR_CHANNELS = tuple(row + column for row in ("FC", "C", "CP") for column in "531z246")

# The class of each event code, by run number. The same code denotes different classes in different runs.
RunClasses = Mapping[int, Mapping[str, str]]
SINGLE_HAND_CLASSES = {"T1": "left_hand", "T2": "right_hand"}
BILATERAL_CLASSES = {"T1": "both_hands", "T2": "feet"}
IMAGINED_LEFT_RIGHT_RUNS = dict.fromkeys((4, 8, 12), SINGLE_HAND_CLASSES)
EXECUTED_LEFT_RIGHT_RUNS = dict.fromkeys((3, 7, 11), SINGLE_HAND_CLASSES)
IMAGINED_RUNS = IMAGINED_LEFT_RIGHT_RUNS | dict.fromkeys((6, 10, 14), BILATERAL_CLASSES)
EXECUTED_RUNS = EXECUTED_LEFT_RIGHT_RUNS | dict.fromkeys((5, 9, 13), BILATERAL_CLASSES)
REST_RUNS = {run_number: {"T0": "rest"} for run_number in IMAGINED_LEFT_RIGHT_RUNS}


def fetch_run_files(run_classes: RunClasses, subject: str) -> list[Path]:
    """Return the verified EDF files of `subject` for the runs in `run_classes`, in order of recording."""
    directory = get_data_directory("EEGBCI") / "MNE-eegbci-data/files/eegmmidb/1.0.0"
    subject_code = f"S{int(subject):03}"
    relative_paths = [f"{subject_code}/{subject_code}R{run_number:02}.edf" for run_number in sorted(run_classes)]
    checksums = _read_mne_checksums()
    return [fetch_verified_file(BASE_URL, directory, path, checksums[path]) for path in relative_paths]


@cache
def _read_mne_checksums() -> dict[str, str]:
    mne_spec = find_spec("mne")  # avoids the import, which a cached run does not need
    assert mne_spec and mne_spec.origin
    lines = (Path(mne_spec.origin).parent / "data/eegbci_checksums.txt").read_text().splitlines()
    return dict(line.split() for line in lines)


def _read_recordings(run_classes: RunClasses, subject: str) -> Iterator[Recording]:
    from mne.io import read_raw_edf

    for run_number, path in zip(sorted(run_classes), fetch_run_files(run_classes, subject), strict=True):
        raw = read_raw_edf(path, verbose="error")
        signal = raw.get_data() * 1e6
        last_sample = np.flatnonzero(signal.any(axis=0))[-1]  # some runs are padded with zeros
        class_by_code = run_classes[run_number]
        is_cue = np.isin(raw.annotations.description, list(class_by_code))
        yield Recording(
            signal[:, : last_sample + 1],
            raw.info["sfreq"],
            raw.ch_names,
            onsets=raw.annotations.onset[is_cue],
            labels=[class_by_code[code] for code in raw.annotations.description[is_cue]],
            run=str(run_number),
            name=path.name,
        )


def _build_variant(
    name: str, run_classes: RunClasses, description: str, protocol: str = "loso", **overrides: Any
) -> Dataset:
    return Dataset(
        name,
        subjects=tuple(map(str, range(1, SUBJECT_COUNT + 1))),
        files=partial(fetch_run_files, run_classes),
        read=partial(_read_recordings, run_classes),
        rate=SFREQ,
        description=f"PhysioNet: {description}",
        options={"runs": run_classes},
        protocols=(protocol,),
        **overrides,
    )


DATASETS = (
    _build_variant("eegmmi", IMAGINED_RUNS, "imagined left hand, right hand, both hands or feet"),
    _build_variant("eegmmi-executed", EXECUTED_RUNS, "moved left hand, right hand, both hands or feet"),
    _build_variant("eegmmi-lr", IMAGINED_LEFT_RIGHT_RUNS, "imagined left or right hand"),
    _build_variant("eegmmi-lr-executed", EXECUTED_LEFT_RIGHT_RUNS, "moved left or right hand"),
    _build_variant(
        "eegmmi-lr-rhythm",
        IMAGINED_LEFT_RIGHT_RUNS,
        "imagined left or right hand, from the motor strip's 8-30 Hz rhythms alone",
        channels=MOTOR_CHANNELS,
        band=(8.0, 30.0),
        window=(0.5, 4.0),
    ),
    _build_variant(
        "eegmmi-rest", REST_RUNS, "the eyes-open rest between cues, for identification", protocol="identify-same-day"
    ),
)
