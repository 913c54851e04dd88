"""The reader of XDF files, which Lab Streaming Layer records."""

from typing import Any

import numpy as np

from eegboard._utils.errors import InputError
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.io.continuous_file import ContinuousFile
from eegboard.datasets.io.layout import RecordingFile
from eegboard.datasets.io.sessions import parse_time
from eegboard.datasets.naming import normalize_event_name, parse_unit
from eegboard.datasets.preprocessing.channels import match_channels

MIN_GAP_SAMPLES = 2.5


def open_xdf(file: RecordingFile, config: DataConfig) -> ContinuousFile:
    """Open the EEG stream of an XDF file. Its irregular streams become sources of events, and its gaps boundaries."""
    import mne
    import pyxdf

    streams, header = pyxdf.load_xdf(str(file.path))
    streams = [stream for stream in streams if len(stream["time_stamps"])]
    eeg_stream = _select_eeg_stream(streams, file, config)
    sfreq = float(_get_text(eeg_stream["info"], "nominal_srate"))
    channels = _get_channels(eeg_stream)
    types = ["eeg" if _get_text(channel, "type").lower() in ("", "eeg") else "misc" for channel in channels]
    info = mne.create_info(_get_channel_names(eeg_stream), sfreq, types)
    raw = mne.io.RawArray(eeg_stream["time_series"].T, info)
    timestamps = eeg_stream["time_stamps"]
    gap_samples = np.flatnonzero(np.diff(timestamps) > MIN_GAP_SAMPLES / sfreq) + 1
    raw.set_annotations(mne.Annotations(gap_samples / sfreq, 0, "boundary"))
    if start_time := parse_time(_get_text(header["info"], "datetime")):
        raw.set_meas_date(start_time.timestamp())

    marker_streams = {}
    for stream in streams:
        if _get_text(stream["info"], "channel_format") == "string" or not float(
            _get_text(stream["info"], "nominal_srate")
        ):
            # Interpolation accounts for an effective sampling rate that differs from the nominal one.
            onsets = np.interp(stream["time_stamps"], timestamps, raw.times, left=np.nan, right=np.nan)
            names = [normalize_event_name(str(sample[0])) for sample in stream["time_series"]]
            stream_name = _get_text(stream["info"], "name")
            if stream_name in marker_streams:
                stream_name += f"-{stream['info']['stream_id']}"
            marker_streams[stream_name] = (onsets, names)
    units = [parse_unit(_get_text(channel, "unit")) for channel in channels]
    return ContinuousFile(file.path, raw, 1.0, units, marker_streams=marker_streams)


def _select_eeg_stream(streams: list[Any], file: RecordingFile, config: DataConfig) -> Any:
    candidates = [
        stream
        for stream in streams
        if _get_text(stream["info"], "type").lower() in ("eeg", "exg")
        and float(_get_text(stream["info"], "nominal_srate"))
    ]
    if len(candidates) > 1 and config.pick_channels:
        candidates = [
            stream for stream in candidates if match_channels(_get_channel_names(stream), config.pick_channels)
        ]
    if len(candidates) != 1:
        listing = ", ".join(
            f"{_get_text(stream['info'], 'name')} ({_get_text(stream['info'], 'type')})" for stream in streams
        )
        raise InputError(
            f"{file.path} must have one stream of type EEG, and it has {len(candidates)} among: {listing}. "
            "--pick-channels selects the stream that has those channels."
        )
    return candidates[0]


def _get_channels(stream: Any) -> list[Any]:
    """Return the description of each channel of `stream`, or empty descriptions if it has none."""
    channel_count = stream["time_series"].shape[1]
    description = (stream["info"].get("desc") or [None])[0] or {}
    channels = ((description.get("channels") or [None])[0] or {}).get("channel", [])
    return list(channels) if len(channels) == channel_count else [{}] * channel_count


def _get_channel_names(stream: Any) -> list[str]:
    return [_get_text(channel, "label") or f"E{index + 1}" for index, channel in enumerate(_get_channels(stream))]


def _get_text(element: Any, key: str) -> str:
    """Return the text of the child `key` of an XML element, which pyxdf represents as a dictionary of lists."""
    return str(((element or {}).get(key) or [""])[0] or "").strip()
