"""The SSVEP exoskeleton dataset (Kalunga et al. 2016): 12 subjects, 8 occipital channels, 256 Hz.

The manifest omits the five recordings that the authors exclude, a copy of a recording of subject 3 that is filed
under subject 7, and two recordings of subject 12. docs/public-datasets.md lists them.
"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from eegboard.datasets.builtin.downloads import CHECKSUM_DIRECTORY, FileManifest
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.recording import Recording

COMMIT = "faf331c1707135a62fcf08db6575d1553c56e196"
MANIFEST = FileManifest(
    base_url=f"https://raw.githubusercontent.com/sylvchev/dataset-ssvep-exoskeleton/{COMMIT}/",
    local_directory="ssvep-exoskeleton",
    dataset_key="SSVEPEXO",
    checksum_path=CHECKSUM_DIRECTORY / "ssvep-exo.csv",
)
SUBJECT_COUNT = 12
CLASS_BY_CODE = {1: "rest", 2: "13", 3: "21", 4: "17"}
MICROVOLTS_PER_STORED_UNIT = 1e3  # the files declare volts, and the authors state that the values are millivolts
SIGNAL_SUFFIX = "_raw.fif"
EVENTS_SUFFIX = "-eve.fif"


def _fetch_files(subject: str) -> list[Path]:
    return MANIFEST.fetch_files(f"subject{int(subject):02}/")


def _read_recordings(subject: str) -> Iterator[Recording]:
    """Yield the recordings of `subject` as runs of one session, since they were made on one day."""
    import mne

    signal_paths = [path for path in _fetch_files(subject) if path.name.endswith(SIGNAL_SUFFIX)]
    for run_number, path in enumerate(signal_paths, 1):
        recording_name = path.name.removesuffix(SIGNAL_SUFFIX)
        raw = mne.io.read_raw_fif(path, verbose="error")
        events = mne.read_events(path.with_name(recording_name + EVENTS_SUFFIX), verbose="error")
        start_time = datetime.strptime(recording_name, "record-[%Y.%m.%d-%H.%M.%S]")
        yield Recording(
            raw.get_data() * MICROVOLTS_PER_STORED_UNIT,
            raw.info["sfreq"],
            raw.ch_names,
            onsets=(events[:, 0] - raw.first_samp) / raw.info["sfreq"],
            labels=[CLASS_BY_CODE[code] for code in events[:, 2]],
            run=str(run_number),
            name=f"{path.parent.name}/{path.name}",
            date=start_time.date().isoformat(),
        )


DATASETS = (
    Dataset(
        "ssvep-exo",
        subjects=tuple(map(str, range(1, SUBJECT_COUNT + 1))),
        files=_fetch_files,
        read=_read_recordings,
        window=(2.0, 4.0),  # as in MOABB: the subject moves their gaze after the cue
        protocols=("within-session", "subject-kfold"),
        description="SSVEP: a light that flickers at 13, 17 or 21 Hz, or rest; one session of 2 to 4 runs",
        paradigm="ssvep",
        note="every run starts with rest trials",
    ),
)
