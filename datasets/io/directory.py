"""A directory of recordings as a dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from eegboard._utils.errors import InputError
from eegboard._utils.hashing import compute_hash
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.dataset import Dataset, choose_default_protocols
from eegboard.datasets.io import reading
from eegboard.datasets.io.formats import open_file
from eegboard.datasets.io.layout import RecordingFile, find_recordings
from eegboard.datasets.io.mne_epochs import StoredEpochs
from eegboard.datasets.io.sessions import format_date, sort_chronologically
from eegboard.datasets.naming import get_event_key
from eegboard.datasets.paradigms import DEFAULT_PARADIGM, PARADIGMS
from eegboard.datasets.recording import EpochedRecording, Recording

MIN_DEFAULT_WINDOW_SECONDS = 0.1


def build_directory_dataset(directory: Path, config: DataConfig) -> Dataset:
    """Return the dataset of the recordings in `directory`.

    Parameters
    ----------
    directory : Path
    config : DataConfig
        Its band and channel options take effect in `registry.apply_common_options`.

    Returns
    -------
    Dataset
    """
    files = find_selected_files(directory, config)
    if config.paradigm == "continuous" and config.event_source:
        raise InputError("--event-source does not apply to --paradigm continuous, which labels by file name.")
    options = {name: value for name, value in config.options.items() if name != "train_dataset"}
    config = _complete_config(files, config, directory)
    assert config.paradigm is not None
    files_by_subject: dict[str, list[RecordingFile]] = {}
    for file in files:
        files_by_subject.setdefault(file.subject, []).append(file)
    dataset = Dataset(
        directory.resolve().name,
        subjects=tuple(files_by_subject),
        files=lambda subject: [path for file in files_by_subject[subject] for path in file.list_paths()],
        read=partial(_read_subject, files_by_subject, config),
        window=config.window,
        description="A directory of recordings",
        paradigm=config.paradigm,
    )
    subjects = dataset.select_subjects(config.subjects)
    selected_files = [file for subject in subjects for file in files_by_subject[subject]]
    options["layout"] = compute_hash([[file.subject, file.session, file.run] for file in selected_files])
    if config.paradigm == "continuous":
        options["labels"] = compute_hash([file.label for file in selected_files])
    session_counts = [len({file.session for file in files_by_subject[subject]}) for subject in subjects]
    protocols = choose_default_protocols(session_counts, config.paradigm)
    if config.paradigm == "continuous" and _have_one_label(files):
        protocols = ("identify",) if min(session_counts) > 1 else ("identify-same-day",)
    return replace(dataset, protocols=protocols, options=options)


def find_selected_files(directory: Path, config: DataConfig) -> list[RecordingFile]:
    """Return the recordings in `directory` that `config.exclude_files` and `config.bids_task` select."""
    return find_recordings(directory, config.exclude_files, config.bids_task.split(",") if config.bids_task else ())


def _complete_config(files: list[RecordingFile], config: DataConfig, directory: Path) -> DataConfig:
    """Return `config` with its paradigm and window set."""
    paradigm = config.paradigm or DEFAULT_PARADIGM
    default_window = PARADIGMS[paradigm].window
    if paradigm == "continuous":
        first_source = None if config.window else open_file(files[0], config)
        window = first_source.window if isinstance(first_source, StoredEpochs) else default_window
        return replace(config, window=config.window or window)
    _check_single_task(files, config, directory)
    if config.window and config.classes:
        return replace(config, paradigm=paradigm)
    notes = []
    has_events = False
    for file in files:
        source = open_file(file, config)
        if isinstance(source, StoredEpochs):
            return replace(config, paradigm=paradigm, window=config.window or source.window)
        cues = reading.find_cues(file, source, config)
        if len(cues.onsets):
            intervals = np.diff(np.unique(cues.onsets))
            if len(intervals) and paradigm != "p300":  # P300 trials are meant to overlap
                median_interval = np.floor(np.median(intervals) * 10 + 1e-6) / 10
                default_window = (0.0, float(np.clip(median_interval, MIN_DEFAULT_WINDOW_SECONDS, default_window[1])))
            return replace(config, paradigm=paradigm, window=config.window or default_window)
        has_events |= cues.has_events
        notes += [f"{file.path}: {note}." for note in cues.notes]
    if has_events:
        raise InputError(" ".join([f"{directory} holds no trials.", *notes[:1]]))
    # With one label, the windows can serve only to identify people, so no class is guessed.
    if _have_one_label(files) and not (config.paradigm or config.classes or config.event_source):
        return _complete_config(files, replace(config, paradigm="continuous"), directory)
    raise InputError(
        f"{directory} holds no trials: its recordings have no events. Add events files, or give --paradigm continuous "
        "to cut the recordings into windows that are labelled by file name, which also serves to identify people."
    )


def _have_one_label(files: Sequence[RecordingFile]) -> bool:
    return len({get_event_key(file.label) for file in files}) == 1


def _check_single_task(files: list[RecordingFile], config: DataConfig, directory: Path) -> None:
    """Raise `InputError` if several BIDS tasks have trials, since an event may mean another class in each."""
    first_files = {file.task: file for file in reversed(files) if file.bids_root}
    if config.bids_task or len(first_files) < 2:
        return
    tasks = []
    for task, file in sorted(first_files.items()):
        source = open_file(file, config)
        if isinstance(source, StoredEpochs):
            _, labels, _ = config.select_events(reading.find_epoch_labels(file, source, config)[0].tolist())
        else:
            labels = reading.find_cues(file, source, config).labels
        if len(labels):
            tasks.append(task)
    if len(tasks) > 1:
        raise InputError(
            f"{directory} has trials in the tasks {', '.join(tasks)}. Choose one with --bids-task, or list those to "
            f"combine, as in --bids-task {','.join(tasks)}."
        )


def _read_subject(
    files_by_subject: dict[str, list[RecordingFile]], config: DataConfig, subject: str
) -> Iterator[Recording | EpochedRecording]:
    times = {file: reading.read_start_time(file, config) for file in files_by_subject[subject]}
    files_by_session: dict[str, dict[str, RecordingFile]] = {}
    for file in times:
        files_by_session.setdefault(file.session, {})[file.run] = file
    session_times = {
        session: min(filter(None, map(times.get, files.values())), default=None)
        for session, files in files_by_session.items()
    }
    sessions, is_order_known = sort_chronologically(session_times, config.session_order)
    for session in sessions:
        files = files_by_session[session]
        runs, _ = sort_chronologically({run: times[file] for run, file in files.items()})
        for run in runs:
            date = format_date(times[files[run]] or session_times[session])
            yield reading.read_recording(files[run], config, date, is_order_known)
