"""A dataset from MNE Epochs, or from an array with a table."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard._utils.hashing import compute_hash
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.dataset import Dataset, choose_default_protocols
from eegboard.datasets.io.mne_epochs import StoredEpochs
from eegboard.datasets.io.sessions import format_date, parse_session_date, parse_time, sort_chronologically
from eegboard.datasets.io.tables import BLANK_VALUES, read_table
from eegboard.datasets.naming import get_event_key, get_identifier_key, get_natural_sort_key
from eegboard.datasets.paradigms import DEFAULT_PARADIGM
from eegboard.datasets.preprocessing.channels import select_channels
from eegboard.datasets.preprocessing.duplicates import build_duplicate_error
from eegboard.datasets.preprocessing.overlaps import choose_probe_channels, find_shared_samples
from eegboard.datasets.recording import EpochedRecording
from eegboard.datasets.registry import IN_MEMORY_OPTIONS, apply_common_options, check_options
from eegboard.datasets.trials import Names, get_unique_values

LOCATION_COLUMNS = ("subject", "session", "run")
_ID_SUFFIX = "(?:s|ids?|no|nr|num|number|name|code|idx|index)"
# Each pattern matches a column's name in lower case, without spaces and punctuation.
COLUMN_PATTERNS = {
    "subject": rf"(?:sub|subj|sbj|subject|participant|person|volunteer){_ID_SUFFIX}?|(?:patient|user|pp){_ID_SUFFIX}",
    "session": rf"(?:ses|sess|session|visit){_ID_SUFFIX}?",
    "run": rf"run{_ID_SUFFIX}?",
    "trial": "trial(?:id)?",
    "label": "labels?",
    "date": "date|acqtime",
}
AMBIGUOUS_SUBJECT_COLUMNS = ("patient", "user", "id", "pid", "sid", "pp", "ppt", "name", "individual", "people")


@dataclass(frozen=True)
class _Part:
    epochs: StoredEpochs
    table: dict[str, Names]  # `LOCATION_COLUMNS`, and optionally trial and date


def is_epochs(data: Any) -> bool:
    """Return whether `data` is MNE Epochs, a list of them, or a mapping from subjects to them."""
    parts = list(data.values()) if isinstance(data, Mapping) else data if isinstance(data, list | tuple) else [data]
    return bool(parts) and all(hasattr(part, "event_id") and hasattr(part, "metadata") for part in parts)


def build_epochs_dataset(data: Any, table: Any, config: DataConfig, name: str) -> Dataset:
    """Return a dataset of MNE Epochs, with all options of `config` applied.

    Parameters
    ----------
    data : mne.Epochs, list of them, or mapping from subjects to them
        Classes are the names of the events, unless the table has a column `label`.
    table : data frame, mapping, path or None
        A row per epoch, with the subject, session and run. Default: the `metadata` of each Epochs object.
    config : DataConfig
    name : str
        Name of the dataset in results.
    """
    if isinstance(data, Mapping):
        items = list(data.items())
    else:
        items = [(None, epochs) for epochs in (data if isinstance(data, list | tuple) else [data])]
    if table is not None and len(items) > 1:
        raise InputError("A table describes one Epochs object. Give each of several its own `metadata`.")
    parts = []
    for subject, mne_epochs in items:
        epochs = StoredEpochs.create_from_mne(mne_epochs)
        columns = _read_columns(mne_epochs.metadata if table is None else table, len(epochs.X), subject)
        if len(items) > 1 and "subject" not in columns:
            raise InputError(
                "Say whose each Epochs object is: add a subject to its metadata, or pass {subject: epochs}."
            )
        parts.append(_build_part(epochs, columns, name))
    return _build_dataset(parts, config, name)


def build_array_dataset(
    X: Any, table: Any, sfreq: float | None, channels: Sequence[str] | None, config: DataConfig, name: str
) -> Dataset:
    """Return a dataset of an array, with all options of `config` applied.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
        Signals in µV, from the cue on.
    table : data frame, mapping or path
        A row per trial, with the column `label` and optionally `subject`, `session`, `run`, `trial` and `date`.
    sfreq : float
        Sampling rate in Hz.
    channels : sequence of str or None
        Channel names. Default: E1, E2 and so on.
    config : DataConfig
    name : str
        Name of the dataset in results.
    """
    if X.ndim != 3 or not X.size or X.dtype.kind not in "fiu":
        raise InputError(f"The array holds {X.dtype} in the shape {X.shape}. Give numbers as (trial, channel, time).")
    if sfreq is None or not 0 < sfreq < np.inf:
        raise InputError("An array needs its rate in Hz, as sfreq=...")
    if channels is None:
        _check_axis_order(X)
    names = [f"E{index + 1}" for index in range(X.shape[1])] if channels is None else list(map(str, channels))
    if len(names) != X.shape[1]:
        raise InputError(
            f"There are {len(names)} channel names, and the array {X.shape} has {X.shape[1]} channels. Its axes must "
            "be (trial, channel, time)."
        )
    columns = _read_columns(table, len(X))
    if "label" not in columns:
        raise InputError("An array needs table=..., with a column `label` and, if there are several, `subject`.")
    epochs = StoredEpochs(X, "uV", float(sfreq), names, [""] * len(names), columns["label"])
    return _build_dataset([_build_part(epochs, columns, name)], config, name)


def _check_axis_order(X: Any) -> None:
    """Raise `InputError` if the second axis of `X` looks like time: it is longer, or much smoother, than the third."""
    sample = np.nan_to_num(X[:20].astype(np.float64))
    is_smoother = min(X.shape[1:]) > 1 and np.diff(sample, axis=1).var() < 0.1 * np.diff(sample, axis=2).var()
    if X.shape[1] > X.shape[2] or (is_smoother and X.shape[1] >= 16):
        raise InputError(
            f"The array {X.shape} would have {X.shape[1]} channels of {X.shape[2]} samples. Its axes must be "
            "(trial, channel, time): pass X.transpose(0, 2, 1) if time is the second axis, or confirm the order by "
            "naming the channels with channels=..."
        )


def _read_columns(table: Any, row_count: int, subject: Any = None) -> dict[str, Names]:
    """Return the columns in `COLUMN_PATTERNS` of a data frame, a mapping or a file. `subject` overrides its own."""
    if isinstance(table, str | Path):
        table = read_table(Path(table), ["label"])
    if table is not None and not hasattr(table, "items"):
        raise InputError("The table is a data frame, a mapping such as {'label': y, 'subject': ...} or a CSV file.")
    items = [] if table is None else list(table.items())
    values_by_key = {re.sub(r"[\W_]", "", str(name).lower()): values for name, values in items}
    if subject is not None:
        values_by_key["subject"] = subject
    columns = {}
    for column, pattern in COLUMN_PATTERNS.items():
        keys = [column] if column in values_by_key else [key for key in values_by_key if re.fullmatch(pattern, key)]
        candidates = [_convert_column(values_by_key[key], column, row_count) for key in keys]
        if not all(_have_equal_partitions(candidates[0], candidate) for candidate in candidates[1:]):
            raise InputError(f"The table's columns {' and '.join(keys)} differ. Rename the right one to `{column}`.")
        if candidates:
            columns[column] = candidates[0]
    for key in AMBIGUOUS_SUBJECT_COLUMNS:
        values = np.ravel(values_by_key.get(key, [])).astype(str)
        if "subject" not in columns and 1 < len(set(values)) < len(values):
            raise InputError(
                f"The table has no column `subject`, and its column {key!r} may name people. Rename it to `subject`, "
                "or add a column `subject` with one value if all trials are from one person."
            )
    return columns


def _convert_column(values: Any, name: str, row_count: int) -> Names:
    column = np.char.strip(np.asarray(values).astype(str))
    if column.shape in ((row_count, 1), (1, row_count)):  # as `scipy.io.loadmat` returns a vector
        column = column.ravel()
    if column.shape not in ((), (row_count,)):
        size = f"{len(column)} rows" if column.ndim == 1 else f"the shape {column.shape}"
        raise InputError(
            f"The table's column {name} has {size}, and there are {row_count} trials along the first axis of the data."
        )
    is_blank = np.isin(np.char.lower(column), [*BLANK_VALUES, "<na>"]) | (column == "None")
    if is_blank.any() and name != "date":
        raise InputError(f"The table has no {name} for trial {is_blank.argmax()}, counted from 0.")
    return np.broadcast_to(column, row_count)


def _have_equal_partitions(first: Names, second: Names) -> bool:
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def _build_part(epochs: StoredEpochs, columns: dict[str, Names], name: str) -> _Part:
    if not len(epochs.X):
        raise InputError(f"{name} holds no epochs.")
    table = dict.fromkeys(LOCATION_COLUMNS, np.full(len(epochs.X), "1")) | columns
    return _Part(replace(epochs, events=table.pop("label", epochs.events)), table)


def _build_dataset(parts: list[_Part], config: DataConfig, name: str) -> Dataset:
    check_options(config, IN_MEMORY_OPTIONS, name)
    for column in (*LOCATION_COLUMNS, "trial"):
        spellings: dict[str, str] = {}
        for part in (part for part in parts if column in part.table):
            values = part.table[column].tolist()
            part.table[column] = np.array([spellings.setdefault(get_identifier_key(value), value) for value in values])
    event_by_key = {get_event_key(event): event for part in parts for event in get_unique_values(part.epochs.events)}
    for key in config.class_by_event:
        if key not in event_by_key:
            raise build_unknown_name_error("class", key, event_by_key.values())
    for part in parts:
        _check_shared_samples(part, config, name)

    checksums = [hashlib.sha256(np.ascontiguousarray(part.epochs.X).data).hexdigest() for part in parts]
    metadata = [
        [vars(part.epochs) | {"X": part.epochs.X.shape, "time": str(part.epochs.time)}, part.table] for part in parts
    ]
    subject_column = np.concatenate([part.table["subject"] for part in parts])
    session_column = np.concatenate([part.table["session"] for part in parts])
    dataset = Dataset(
        name,
        sorted(get_unique_values(subject_column), key=get_natural_sort_key),
        files=lambda subject: (),
        read=partial(_read_subject, parts, config, name),
        window=parts[0].epochs.window,
        options=config.options | {"data": compute_hash(checksums, metadata)},
        paradigm=config.paradigm or DEFAULT_PARADIGM,
    )
    subjects = dataset.select_subjects(config.subjects)
    session_counts = [len(set(session_column[subject_column == subject])) for subject in subjects]
    dataset = replace(dataset, protocols=choose_default_protocols(session_counts, dataset.paradigm))
    return apply_common_options(dataset, config)


def _check_shared_samples(part: _Part, config: DataConfig, name: str) -> None:
    """Raise `InputError` if trials of different subjects, sessions or runs share samples."""
    epochs = part.epochs
    selection, _ = select_channels(
        epochs.channels, epochs.channel_types, name, config.pick_channels, config.drop_channels
    )
    probe_indices = choose_probe_channels(np.array(list(selection)), 6)
    for index, other_index, _ in find_shared_samples(epochs.X[:, probe_indices].astype(np.float64)):
        rows = sorted((index, other_index))
        locations = [", ".join(f"{column} {part.table[column][row]}" for column in LOCATION_COLUMNS) for row in rows]
        if locations[0] != locations[1]:
            raise build_duplicate_error(f"{locations[0]} (trial {rows[0]})", f"{locations[1]} (trial {rows[1]})")


def _read_subject(parts: list[_Part], config: DataConfig, name: str, subject: str) -> Iterator[EpochedRecording]:
    rows_by_session: dict[str, dict[str, dict[int, list[int]]]] = {}  # by session, run and index of the part
    session_times: dict[str, list[datetime]] = {}
    for part_index, part in enumerate(parts):
        # The date of an Epochs object that was concatenated from several sessions is that of the first.
        is_one_session = len(set(zip(part.table["subject"], part.table["session"], strict=True))) == 1
        for row in np.flatnonzero(part.table["subject"] == subject).tolist():
            session, run = str(part.table["session"][row]), str(part.table["run"][row])
            rows_by_session.setdefault(session, {}).setdefault(run, {}).setdefault(part_index, []).append(row)
            time = parse_time(part.table["date"][row]) if "date" in part.table else None
            time = time or (part.epochs.time if is_one_session else None) or parse_session_date(session)
            session_times.setdefault(session, []).extend([time] if time else [])
    start_times = {session: min(times, default=None) for session, times in session_times.items()}
    sessions, is_order_known = sort_chronologically(start_times, config.session_order)
    for session in sessions:
        runs, _ = sort_chronologically(dict.fromkeys(rows_by_session[session]))
        for run in runs:
            for part_index, rows in rows_by_session[session][run].items():
                part = parts[part_index]
                columns: dict[str, Any] = {"subject": subject, "session": session, "run": run}
                columns.update(date=format_date(start_times[session]), session_order_known=is_order_known)
                if "trial" in part.table:
                    columns["group"] = part.table["trial"][rows]
                source_name = f"{name}[{part_index}]" if len(parts) > 1 else name
                yield part.epochs.build_recording(
                    np.array(rows), config, f"{source_name}, subject {subject}", **columns
                )
