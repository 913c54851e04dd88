"""The sources of a recording's events, and the choice of the one that holds the cues."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.io.continuous_file import ContinuousFile
from eegboard.datasets.io.layout import RecordingFile
from eegboard.datasets.io.tables import BLANK_VALUES, read_numbers, read_table
from eegboard.datasets.naming import get_event_key, normalize_event_name
from eegboard.datasets.preprocessing.channels import TRIGGER
from eegboard.datasets.preprocessing.triggers import find_trigger_events

if TYPE_CHECKING:
    from pandas import DataFrame

CLASS_COLUMNS = ("trial_type", "label", "class", "condition")
EVENT_COLUMNS = ("description", "event", "event_type", "type", "marker", "value", "code")
TIME_COLUMNS = ("onset", "duration", "sample")
BOUNDARY = re.compile(r"((bad|edge) )?boundary$|new segment|-99$", re.IGNORECASE)  # -99: EEGLAB's numeric boundary
BAD_SEGMENT = re.compile(r"bad(?![a-z])", re.IGNORECASE)
BIOSEMI_CODE_COUNT = 2**16  # the higher bits of the Status channel are the amplifier's flags
ONSET_TOLERANCE_SAMPLES = 2
MIN_SAMPLING_RATE = 50  # Hz; a lower ratio of `sample` to `onset` means that `onset` is not in seconds


class SourceKind(IntEnum):
    """How clearly a source is declared to hold classes. A lower value is clearer."""

    CLASS_COLUMN = 0
    EVENTS = 1
    OTHER_COLUMN = 2


@dataclass(frozen=True)
class EventSource:
    """A column of an events table, the annotations, a trigger channel or a marker stream.

    Attributes
    ----------
    name : str
        The value of `--event-source` that selects it.
    kind : SourceKind
    onsets : ndarray of float, shape (n_events,)
        Seconds from the first sample, or NaN if unknown.
    events : list of str
        The name of each event, without boundaries and bad segments.
    boundaries : list of float
        Seconds from the first sample.
    bad_segments : list of (float, float)
        Start and stop in seconds.
    notes : sequence of str
    """

    name: str
    kind: SourceKind
    onsets: NDArray[np.float64]
    events: list[str]
    boundaries: list[float] = field(default_factory=list)
    bad_segments: list[tuple[float, float]] = field(default_factory=list)
    notes: Sequence[str] = ()

    def describe_events(self, max_count: int = 8) -> str:
        """Return the source's name with its most frequent events and their counts."""
        counts = Counter(self.events)
        entries = sorted(f"{event} ({count})" for event, count in counts.most_common(max_count))
        if len(counts) > max_count:
            entries.append(f"and {len(counts) - max_count} more")
        return f"{self.name}: {', '.join(entries) or 'no events'}"


def read_internal_sources(source: ContinuousFile, config: DataConfig) -> list[EventSource]:
    """Return the annotations, the marker streams and the trigger channels of a recording."""
    sources = [read_annotations(source)]
    sources += [_build_source(name, SourceKind.EVENTS, *events) for name, events in source.marker_streams.items()]
    required_codes = [int(key) for key in config.class_by_event if key.isdecimal()]
    for file in (source, *source.trigger_files):
        sfreq = file.raw.info["sfreq"]
        for index, (name, channel_type) in enumerate(zip(file.raw.ch_names, file.raw.get_channel_types(), strict=True)):
            is_selected = _get_source_key(name) == _get_source_key(config.event_source or "")
            if channel_type == "stim" or TRIGGER.search(name) or is_selected:
                [levels] = file.read_channels([index])
                if name.lower() == "status":
                    levels = levels % BIOSEMI_CODE_COUNT
                samples, codes = find_trigger_events(levels, sfreq, required_codes)
                sources.append(EventSource(name, SourceKind.EVENTS, samples / sfreq, list(map(str, codes))))
    return sources


def read_annotations(source: ContinuousFile) -> EventSource:
    """Return the annotations of a recording."""
    annotations = source.raw.annotations
    names = list(map(normalize_event_name, annotations.description))
    onsets = annotations.onset - source.raw.first_time
    return _build_source("annotations", SourceKind.EVENTS, onsets, names, annotations.duration)


def read_external_sources(file: RecordingFile, source: ContinuousFile | None) -> list[EventSource]:
    """Return the sources in a recording's events file. `source` is None for epochs, which use only a table."""
    path = file.events_path
    if path is None:
        return []
    if not path.stem.lower().endswith("events"):
        return [_read_mne_events(path, source)] if source else []
    table = read_table(path, ["onset"]).rename(columns=_get_source_key)
    onsets = read_numbers(table, "onset", path)
    notes: list[str] = []
    if source and "sample" in table:
        onsets, notes = _reconcile_onsets(onsets, table, path, source)
    durations = read_numbers(table, "duration", path) if "duration" in table else None
    known_columns = [column for column in (*CLASS_COLUMNS, *EVENT_COLUMNS) if column in table]
    other_columns = [column for column in table if column not in (*known_columns, *TIME_COLUMNS)]
    if not known_columns + other_columns:
        raise InputError(f"{path} has no column of classes. Add one, such as trial_type.")
    sources = []
    for column in known_columns + other_columns:
        kind = SourceKind.EVENTS if column in known_columns else SourceKind.OTHER_COLUMN
        kind = SourceKind.CLASS_COLUMN if column in CLASS_COLUMNS else kind
        names = ["" if cell.lower() in BLANK_VALUES else normalize_event_name(cell) for cell in table[column]]
        sources.append(_build_source(column, kind, onsets, names, durations, notes))
    return sources


def find_named_source(sources: Sequence[EventSource], name: str) -> EventSource | None:
    """Return the source that `--event-source name` selects, or None."""
    return next((source for source in sources if _get_source_key(source.name) == _get_source_key(name)), None)


def select_source(sources: Sequence[EventSource], config: DataConfig, path: Path, sfreq: float) -> EventSource:
    """Return the source that holds the cues.

    Parameters
    ----------
    sources : sequence of EventSource
    config : DataConfig
        Its `event_source` decides if it is set. Otherwise the source with the most of its `classes` is selected.
    path : Path
        The file that holds the sources, for messages.
    sfreq : float
        Sampling rate in Hz.

    Raises
    ------
    InputError
        If several sources qualify equally and give different trials.
    """
    if config.event_source:
        if named_source := find_named_source(sources, config.event_source):
            return named_source
        raise _build_source_error(f"{path} has no event source {config.event_source!r}", sources)
    candidates = _find_candidates(sources, config, path)
    # A source in which no event recurs holds remarks or a counter.
    candidates = [source for source in candidates if len(set(source.events)) < len(source.events)] or candidates
    if config.classes:
        max_count = max((_count_classes(source, config) for source in candidates), default=0)
        candidates = [source for source in candidates if _count_classes(source, config) == max_count]
    if not candidates:
        return next((source for source in sources if source.events), sources[0])
    first_source, *other_sources = candidates
    if first_source.kind == SourceKind.CLASS_COLUMN:
        other_sources = [source for source in other_sources if source.kind == SourceKind.CLASS_COLUMN]
    if not all(_are_equivalent(first_source, source, config, sfreq) for source in other_sources):
        raise _build_source_error(f"{path} has several sources of events that give different trials", candidates)
    return first_source


def _find_candidates(sources: Sequence[EventSource], config: DataConfig, path: Path) -> list[EventSource]:
    declared_sources = [source for source in sources if source.kind != SourceKind.OTHER_COLUMN]
    if not config.classes:
        candidates = [source for source in declared_sources if source.events]
        if not candidates and any(source.events for source in sources):
            raise _build_source_error(f"{path} has no column of classes, such as trial_type", sources)
        return candidates
    candidates = [source for source in sources if _count_classes(source, config)]
    if not all(key.isdecimal() for key in config.class_by_event):
        return candidates
    # Any column may hold small numbers, such as those of blocks, so a match there is no evidence.
    declared_candidates = [source for source in candidates if source.kind != SourceKind.OTHER_COLUMN]
    is_complete = any(_count_classes(source, config) == len(config.class_by_event) for source in candidates)
    if not declared_candidates and candidates and (is_complete or not declared_sources):
        raise _build_source_error(f"{path} has the codes of --classes only in columns of unknown meaning", candidates)
    return declared_candidates


def _count_classes(source: EventSource, config: DataConfig) -> int:
    return len(set(map(get_event_key, set(source.events))) & config.class_by_event.keys())


def _are_equivalent(first: EventSource, second: EventSource, config: DataConfig, sfreq: float) -> bool:
    """Return whether two sources give the same trials, apart from the names of the classes."""
    is_first_selected, first_labels, _ = config.select_events(first.events)
    is_second_selected, second_labels, _ = config.select_events(second.events)
    if len(first_labels) != len(second_labels):
        return False
    first_onsets, second_onsets = first.onsets[is_first_selected], second.onsets[is_second_selected]
    if not np.allclose(first_onsets, second_onsets, rtol=0, atol=ONSET_TOLERANCE_SAMPLES / sfreq, equal_nan=True):
        return False
    if config.classes:
        return bool((first_labels == second_labels).all())
    return len(set(zip(first_labels, second_labels, strict=True))) == len(set(first_labels)) == len(set(second_labels))


def _build_source_error(problem: str, sources: Sequence[EventSource]) -> InputError:
    listing = "; ".join(source.describe_events() for source in sources)
    return InputError(f"{problem}. Choose with --event-source among {listing}.")


def _build_source(
    name: str,
    kind: SourceKind,
    onsets: NDArray[np.float64],
    names: Sequence[str],
    durations: NDArray[np.float64] | None = None,
    notes: Sequence[str] = (),
) -> EventSource:
    """Separate the events from the boundaries and bad segments. An empty name is no event."""
    durations = np.zeros(len(names)) if durations is None else np.nan_to_num(durations)
    event_indices, boundaries, bad_segments = [], [], []
    for index, (event, onset) in enumerate(zip(names, onsets.tolist(), strict=True)):
        is_marker = kind != SourceKind.OTHER_COLUMN and (BOUNDARY.match(event) or BAD_SEGMENT.match(event))
        if event and not is_marker:
            event_indices.append(index)
        elif is_marker and np.isfinite(onset):
            if BOUNDARY.match(event):
                boundaries.append(onset)
            else:
                bad_segments.append((onset, onset + durations[index]))
    events = [names[index] for index in event_indices]
    return EventSource(name, kind, onsets[event_indices], events, boundaries, bad_segments, notes)


def _read_mne_events(path: Path, source: ContinuousFile) -> EventSource:
    import mne

    try:
        events = mne.read_events(path, verbose="error")
    except Exception as error:
        raise InputError(f"{path} is not an MNE events file: {error!r}") from error
    onsets = (events[:, 0] - source.raw.first_samp) / source.raw.info["sfreq"]
    return EventSource(path.name, SourceKind.EVENTS, onsets, list(map(str, events[:, 2])))


def _reconcile_onsets(
    onsets: NDArray[np.float64], table: "DataFrame", path: Path, source: ContinuousFile
) -> tuple[NDArray[np.float64], list[str]]:
    """Compare the columns `onset` and `sample`. Return the onsets to use and a note if the columns disagree."""
    sfreq = source.raw.info["sfreq"]
    samples = read_numbers(table, "sample", path)
    has_both = np.isfinite(onsets) & np.isfinite(samples)
    tolerance_seconds = 1.5 / sfreq + 0.0005  # samples may count from 1, and onsets may be whole milliseconds
    for first_sample in (source.raw.first_samp, 0):
        errors = np.where(has_both, np.abs(onsets - (samples - first_sample) / sfreq), 0)
        if errors.max(initial=0) <= tolerance_seconds:
            return onsets, []
    disagreement = f"`onset` and `sample` in {path.name} disagree by up to {errors.max():.3g} s"
    for step in (1.0, 0.1, 0.01):
        is_rounded = np.allclose(onsets[has_both] / step, np.round(onsets[has_both] / step), rtol=0, atol=1e-6)
        # A constant difference is an offset, which rounding does not explain.
        if is_rounded and errors.max() < step and np.ptp(errors[has_both]) > 1 / sfreq:
            return np.where(has_both, samples / sfreq, onsets), [
                f"{disagreement}: `onset` is rounded; `sample` is used"
            ]
    original_sfreq = round(samples[has_both].sum() / max(onsets[has_both].sum(), 1e-9))
    is_other_rate = original_sfreq >= MIN_SAMPLING_RATE and abs(original_sfreq / sfreq - 1) > 0.02
    if is_other_rate and np.abs(onsets - samples / original_sfreq)[has_both].max() <= 1.5 / original_sfreq + 0.0005:
        return onsets, [f"{disagreement}: `sample` counts at {original_sfreq} Hz; `onset` is used"]
    raise InputError(
        f"{path}, line {table.index[errors.argmax()]}: {disagreement} at {sfreq:g} Hz. Correct `onset`, which is in "
        "seconds from the first sample, or delete the column `sample`."
    )


def _get_source_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())
