"""From one file of a directory to a recording of EEG in microvolts."""

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.io import events
from eegboard.datasets.io.continuous_file import ContinuousFile
from eegboard.datasets.io.formats import OpenFile, open_file
from eegboard.datasets.io.layout import RecordingFile
from eegboard.datasets.io.mne_epochs import StoredEpochs, get_declared_types
from eegboard.datasets.io.sessions import parse_session_date, parse_time
from eegboard.datasets.io.tables import BLANK_VALUES, read_table
from eegboard.datasets.naming import MICROVOLTS, get_identifier_key, parse_unit
from eegboard.datasets.preprocessing import channels
from eegboard.datasets.recording import EpochedRecording, Recording
from eegboard.datasets.trials import Names

GDF_UNKNOWN_CUE = "783"


@dataclass(frozen=True)
class ChannelTable:
    """What a file and its channels table declare: per-channel names, types and units, and the bad channels."""

    names: list[str]
    types: list[str]
    units: list[str | None]
    bad_channels: list[str]


@dataclass(frozen=True)
class Cues:
    """The onset in seconds and the class of each trial of a continuous recording, with its other markers."""

    onsets: NDArray[np.float64]
    labels: Names
    notes: list[str]
    boundaries: list[float]
    bad_segments: list[tuple[float, float]]
    has_events: bool


def read_recording(
    file: RecordingFile, config: DataConfig, date: str, session_order_known: bool
) -> Recording | EpochedRecording:
    """Read one file. `config.window` must be set. `date` and `session_order_known` are fields of the result."""
    source = open_file(file, config)
    table = read_channel_table(file, source)
    if isinstance(source, StoredEpochs):
        labels, notes = find_epoch_labels(file, source, config)
        source = replace(source, events=labels, channel_types=table.types, bad_channels=table.bad_channels)
        columns = {"subject": file.subject, "session": file.session, "run": file.run, "date": date}
        rows = np.arange(len(labels))
        return source.build_recording(
            rows, config, str(file.path), notes, session_order_known=session_order_known, **columns
        )
    selection, channel_notes = select_file_channels(file, source, table, config)
    cues = find_cues(file, source, config)
    # Values without a unit are taken as volts. If they are not, `check_amplitude` refuses them.
    scales = np.array([MICROVOLTS[config.unit or table.units[index] or "V"] for index in selection])
    other_channels = [name for index, name in enumerate(table.names) if index not in selection]
    return Recording(
        source.read_channels(list(selection), scales, np.float32),
        source.raw.info["sfreq"],
        list(selection.values()),
        cues.onsets,
        cues.labels,
        file.session,
        file.run,
        name=str(file.path),
        notes=cues.notes + source.notes + channel_notes,
        date=date,
        channel_types=["eeg"] * len(selection),
        bad_channels=[name for index, name in selection.items() if table.names[index] in table.bad_channels],
        excluded_channels=[*other_channels, *source.excluded_channels],
        bad_segments=cues.bad_segments,
        boundaries=cues.boundaries,
        session_order_known=session_order_known,
    )


def read_start_time(file: RecordingFile, config: DataConfig) -> datetime | None:
    """Return when a recording started, from a BIDS table, else its header, else its session's name."""
    for path in file.time_table_paths:
        is_scans_table = path.name.endswith("_scans.tsv")
        for row in read_table(path, ["filename" if is_scans_table else "session_id"]).to_dict("records"):
            if is_scans_table:
                is_match = row["filename"].rpartition("/")[2] == file.path.name
            else:
                is_match = get_identifier_key(row["session_id"]) == get_identifier_key(file.session)
            if is_match and (time := parse_time(row.get("acq_time"))):
                return time
    source = open_file(file, config)
    time = source.time if isinstance(source, StoredEpochs) else parse_time(source.raw.info["meas_date"])
    return time or parse_session_date(file.session)


def read_channel_table(file: RecordingFile, source: OpenFile) -> ChannelTable:
    """Return the channels of a recording, with the types, units and status that its channels table declares."""
    units: list[str | None]
    if isinstance(source, StoredEpochs):
        names, types, bad_channels = source.channels, list(source.channel_types), list(source.bad_channels)
        units = [source.unit] * len(names)
    else:
        names, types, units = source.raw.ch_names, get_declared_types(source.raw.info), list(source.units)
        bad_channels = list(source.raw.info["bads"])
    rows = read_table(file.channels_path, ["name", "type"]).to_dict("records") if file.channels_path else []
    indices = channels.match_channels(names, [row["name"] for row in rows])
    for row in (row for row in rows if row["name"] in indices):
        index = indices[row["name"]]
        if row["type"].lower() not in BLANK_VALUES:
            types[index] = row["type"].lower()
        units[index] = units[index] or parse_unit(row.get("units", ""))
        if row.get("status", "").lower() == "bad":
            bad_channels.append(names[index])
    return ChannelTable(names, types, units, bad_channels)


def select_file_channels(
    file: RecordingFile, source: OpenFile, table: ChannelTable, config: DataConfig
) -> tuple[dict[int, str], list[str]]:
    """Return `channels.select_channels` of a file. A channel without the others' voltage unit is another sensor."""

    def select_by_types(types: list[str]) -> tuple[dict[int, str], list[str]]:
        return channels.select_channels(table.names, types, str(file.path), config.pick_channels, config.drop_channels)

    types = list(table.types)
    selection, _ = select_by_types(types)
    if any(table.units[index] for index in selection):
        for index in (index for index in selection if not table.units[index]):
            name = table.names[index]
            if not config.pick_channels and not channels.is_electrode_name(name):
                types[index] = "misc"
            elif not config.unit:
                raise InputError(f"{file.path}: unlike the other channels, {name} has no unit. Give it with --unit.")
    selection, notes = select_by_types(types)
    if isinstance(source, ContinuousFile) and source.excluded_channels and not config.pick_channels:
        notes.append(f"channels left out, as not at the EEG's sampling rate: {', '.join(source.excluded_channels)}")
    return selection, notes


def find_cues(file: RecordingFile, source: ContinuousFile, config: DataConfig) -> Cues:
    """Return the cues of a continuous recording. An events file takes precedence over the recording's own events."""
    sfreq = source.raw.info["sfreq"]
    sources = events.read_external_sources(file, source)
    marker_sources = [events.read_annotations(source), *sources]
    boundaries = [onset for markers in marker_sources for onset in markers.boundaries]
    bad_segments = [segment for markers in marker_sources for segment in markers.bad_segments]
    if config.paradigm == "continuous":
        assert config.window is not None
        start, stop = config.window
        length = max(1, round((stop - start) * sfreq))
        first_sample = max(0, -round(start * sfreq))
        cue_samples = np.arange(first_sample, source.raw.n_times - round(start * sfreq) - length + 1, length)
        event_source = events.EventSource(
            "file name", events.SourceKind.EVENTS, cue_samples / sfreq, [file.label] * len(cue_samples)
        )
    else:
        if not sources or (config.event_source and not events.find_named_source(sources, config.event_source)):
            sources += events.read_internal_sources(source, config)
        event_source = events.select_source(sources, config, file.events_path or file.path, sfreq)
    if file.path.suffix.lower() == ".gdf" and not file.events_path and GDF_UNKNOWN_CUE in event_source.events:
        raise InputError(
            f"{file.path} has cues without a class ({GDF_UNKNOWN_CUE}). Put an events file with them beside it."
        )
    is_selected, labels, notes = config.select_events(event_source.events)
    if not event_source.events:
        notes.append("left out: it has no events")
    has_onset = np.isfinite(event_source.onsets)
    if not has_onset.all():
        names = sorted(set(np.array(event_source.events)[~has_onset].tolist()))
        notes.append(
            f"events left out, as they have no onset in the recording: {(~has_onset).sum()} ({', '.join(names[:12])})"
        )
    onsets, labels = event_source.onsets[is_selected & has_onset], labels[has_onset[is_selected]]
    return Cues(onsets, labels, [*notes, *event_source.notes], boundaries, bad_segments, bool(event_source.events))


def find_epoch_labels(file: RecordingFile, epochs: StoredEpochs, config: DataConfig) -> tuple[Names, list[str]]:
    """Return the event of each epoch, from an events table that has one per epoch or else from the file, and notes."""
    if config.paradigm == "continuous":
        return np.full(len(epochs.X), file.label), []
    if (config.event_source or "").lower() == "annotations" or not (file.events_path or config.event_source):
        return epochs.events, []
    path = file.events_path or file.path
    sources = events.read_external_sources(file, None)
    if config.event_source or sources:
        source = events.select_source(sources, config, path, epochs.sfreq)
        names = np.array(source.events, dtype=str)[np.argsort(source.onsets, kind="stable")]
        if len(names) == len(epochs.X):
            return names, [f"classes read from {path.name}, which has one event per epoch"]
        if config.event_source:
            raise InputError(
                f"{path} has {len(names)} events in {source.name}, and {file.path} has {len(epochs.X)} epochs."
            )
    return epochs.events, [f"{path.name} is not read, as it is no table with one event per epoch"]
