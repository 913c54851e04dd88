"""Any MOABB dataset, including BCI Competition IV 2a and 2b. MOABB opens the files, and eegboard cuts the trials."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard._utils.files import get_cache_directory, open_atomic_file
from eegboard._utils.hashing import compute_hash
from eegboard.datasets.builtin import eegmmi
from eegboard.datasets.builtin.downloads import get_data_directory
from eegboard.datasets.builtin.moabb_client import create_moabb_source, fetch_data_paths, read_moabb_sessions
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.naming import MICROVOLTS, get_event_key
from eegboard.datasets.preprocessing.triggers import find_trigger_events
from eegboard.datasets.recording import Recording

CLASS_BY_MOABB_EVENT = {
    "hands": "both_hands",
    "both_hand": "both_hands",
    "both_feet": "feet",
    "Target": "target",
    "NonTarget": "non_target",
}
PARADIGM_BY_MOABB_NAME = {"imagery": "motor-imagery", "p300": "p300", "ssvep": "ssvep"}
GENERIC_PARADIGM = "continuous"  # for resting state and c-VEP: a wide band, ranked by balanced accuracy
COMPETITION_FILE_PREFIXES = {"BNCI2014_001": "001-2014/A", "BNCI2014_004": "004-2014/B"}


def build_moabb_dataset(class_name: str, config: DataConfig) -> Dataset:
    """Build the dataset `moabb:<class_name>`.

    Parameters
    ----------
    class_name : str
        The name of a class in `moabb.datasets`.
    config : DataConfig
        Its `classes` and `unit` are applied. By default, every event is a class.

    Returns
    -------
    Dataset
        Its paradigm and its window are MOABB's.
    """
    source = create_moabb_source(class_name)
    start_seconds, stop_seconds = source.interval
    return Dataset(
        f"moabb:{class_name}",
        subjects=source.subject_list,
        files=partial(_list_files, class_name),
        read=partial(_read_recordings, class_name, config),
        window=(float(min(start_seconds, 0)), float(stop_seconds - _get_cue_delay(source))),
        description=f"MOABB's {class_name}",
        options=config.options | {"events": sorted(source.event_id), "flagged trials": "kept"},
        paradigm=PARADIGM_BY_MOABB_NAME.get(source.paradigm, GENERIC_PARADIGM),
    )


def _build_competition_dataset(name: str, class_name: str, description: str) -> Dataset:
    """Declare a competition dataset without importing MOABB, so that listing it and cached runs are fast."""
    return Dataset(
        name,
        subjects=tuple(map(str, range(1, 10))),
        files=partial(_list_files, class_name),
        read=partial(_read_recordings, class_name, DataConfig()),
        description=f"BCI Competition IV {description}",
        options={"flagged trials": "kept"},
    )


def _get_cue_delay(source: Any) -> float:
    """Return the seconds from MOABB's event marker, which is the start of a trial, to the cue."""
    return max(source.interval[0], 0)


def _list_files(class_name: str, subject: str) -> list[Path]:
    if class_name == "PhysionetMI":  # MOABB would also download two runs that it never reads, and verify none
        return eegmmi.fetch_run_files(eegmmi.IMAGINED_RUNS, subject)
    if class_name in COMPETITION_FILE_PREFIXES:
        directory = get_data_directory("BNCI") / "MNE-bnci-data/~bci/database"
        file_prefix = f"{COMPETITION_FILE_PREFIXES[class_name]}{int(subject):02}"
        paths = [directory / f"{file_prefix}T.mat", directory / f"{file_prefix}E.mat"]
        if all(path.is_file() for path in paths):
            return paths
    source = create_moabb_source(class_name)
    paths = fetch_data_paths(source, subject)
    if any(path.is_dir() for path in paths):
        return [_get_digest_file(source, subject, paths)]
    return paths


def _get_digest_file(source: Any, subject: str, paths: Sequence[Path]) -> Path:
    """Return a cached file whose content is a hash of the samples and events that MOABB reads for `subject`.

    For some datasets, MOABB reports only a directory, which also has other subjects' files. The digest identifies
    the subject's data without them. It is computed again when the size or time of a file under `paths` changes.
    """
    file_states = []
    for root_path in paths:
        for path in [root_path, *sorted(root_path.rglob("*"))]:
            if path.is_file():
                file_status = path.stat()
                file_states.append((str(path), file_status.st_size, file_status.st_mtime_ns))
    cache_key = compute_hash(type(source).__name__, subject, version("moabb"), version("mne"), file_states)
    digest_path = get_cache_directory() / "moabb" / f"{cache_key}.txt"
    if not digest_path.exists():
        run_hashes = []
        for session, raw_by_run in read_moabb_sessions(source, subject).items():
            for run, raw in raw_by_run.items():
                samples = np.ascontiguousarray(raw.get_data(verbose="error"), dtype=np.float32)
                sample_hash = hashlib.sha256(samples.data).hexdigest()
                events = [raw.annotations.onset, raw.annotations.description]
                run_hashes.append(compute_hash(session, run, raw.ch_names, raw.info["sfreq"], sample_hash, events))
        with open_atomic_file(digest_path) as file:
            file.write(compute_hash(run_hashes).encode())
    return digest_path


def _read_recordings(class_name: str, config: DataConfig, subject: str) -> Iterator[Recording]:
    source = create_moabb_source(class_name)
    notes_by_run: list[list[str]] = []
    if class_name in COMPETITION_FILE_PREFIXES:
        for path in _list_files(class_name, subject):
            notes_by_run += _check_competition_file(path)
    run_notes = iter(notes_by_run)
    for session, raw_by_run in read_moabb_sessions(source, subject).items():
        for run, raw in raw_by_run.items():
            name = f"{class_name}, subject {subject}, session {session}, run {run}"
            recording = _convert_raw(raw, source, config, name)
            yield replace(recording, session=session, run=run, notes=[*recording.notes, *next(run_notes, [])])


def _convert_raw(raw: Any, source: Any, config: DataConfig, name: str) -> Recording:
    samples = raw.get_data(verbose="error")
    channel_types = raw.get_channel_types()
    marker_seconds, events = _read_events(raw, samples, source)
    # `--classes` accepts MOABB's name of an event as well as eegboard's.
    selected_event_keys = config.class_by_event
    event_names = [
        event if get_event_key(event) in selected_event_keys else CLASS_BY_MOABB_EVENT.get(event, event)
        for event in events
    ]
    is_selected, labels, event_notes = config.select_events(event_names)
    onsets = marker_seconds[is_selected] + _get_cue_delay(source)

    channel_indices = [index for index, channel_type in enumerate(channel_types) if channel_type != "stim"]
    microvolts_per_unit = MICROVOLTS[config.unit] if config.unit else source.unit_factor
    # `meas_date` is not used: MOABB sets it to one placeholder for all sessions of many datasets.
    return Recording(
        samples[channel_indices] * microvolts_per_unit,
        raw.info["sfreq"],
        [raw.ch_names[index] for index in channel_indices],
        onsets,
        labels,
        name=name,
        notes=event_notes,
        channel_types=[channel_types[index] for index in channel_indices],
    )


def _read_events(raw: Any, samples: NDArray[np.float64], source: Any) -> tuple[NDArray[np.float64], list[str]]:
    """Return the times in seconds and the names of the events that `source` declares.

    As in MOABB, they come from the trigger channels if there are any, and else from the annotations.
    """
    trigger_indices = [index for index, channel_type in enumerate(raw.get_channel_types()) if channel_type == "stim"]
    timed_events: list[tuple[float, str]] = []
    if trigger_indices:
        event_by_code = {}
        for event, event_codes in source.event_id.items():
            event_by_code.update(dict.fromkeys(np.atleast_1d(event_codes).tolist(), event))
        for channel_index in trigger_indices:
            sample_indices, codes = find_trigger_events(samples[channel_index], raw.info["sfreq"], event_by_code)
            for sample_index, code in zip(sample_indices, codes, strict=True):
                if code in event_by_code:
                    timed_events.append((sample_index / raw.info["sfreq"], event_by_code[code]))
    else:
        for onset, event in zip(raw.annotations.onset - raw.first_time, raw.annotations.description, strict=True):
            if event in source.event_id:
                timed_events.append((onset, str(event)))
    return np.array([seconds for seconds, _ in timed_events]), [event for _, event in timed_events]


def _check_competition_file(path: Path) -> list[list[str]]:
    """Check that each cue in a competition file has a label, and return each run's note on flagged artefacts."""
    from scipy.io import loadmat

    try:
        runs = np.atleast_1d(loadmat(path, struct_as_record=False, squeeze_me=True)["data"])
    except Exception as error:  # SciPy raises many exception types for a corrupt file
        raise InputError(f"{path} is corrupt: {error!r}. Delete it to download it again.") from error
    notes_by_run = []
    for run in runs:
        cues, labels, artifact_flags, class_names = (
            np.atleast_1d(getattr(run, name, [])) for name in ("trial", "y", "artifacts", "classes")
        )
        if len(cues) == 0:
            continue
        if len(labels) != len(cues) or not np.isin(labels, np.arange(len(class_names)) + 1).all():
            raise InputError(f"{path} has a run of {len(cues)} cues in which a label is missing or invalid.")
        flagged_count = np.count_nonzero(artifact_flags)
        note = f"flagged for artefacts, and kept: {flagged_count} of {len(cues)} trials"
        notes_by_run.append([note] if flagged_count else [])
    return notes_by_run


DATASETS = (
    _build_competition_dataset(
        "bcic-2a", "BNCI2014_001", "2a: imagined left hand, right hand, feet or tongue, on two days"
    ),
    _build_competition_dataset(
        "bcic-2b", "BNCI2014_004", "2b: imagined left or right hand, three channels, five sessions"
    ),
)
