"""Readers for each file format. They use MNE, and detect what it accepts silently: truncation, gaps and mixed rates."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from eegboard._utils.errors import InputError
from eegboard._utils.private_api import get_declared_units, get_edf_gains, read_eeglab_epoch_table
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.io.continuous_file import ContinuousFile, capture_reader_warnings
from eegboard.datasets.io.layout import RecordingFile
from eegboard.datasets.io.mne_epochs import StoredEpochs
from eegboard.datasets.io.xdf import open_xdf
from eegboard.datasets.naming import MICROVOLTS, normalize_event_name, parse_unit
from eegboard.datasets.preprocessing.channels import TRIGGER, is_electrode_name, select_channels

DAMAGE_BY_WARNING = {"Invalid tag with only": "it is truncated", "next file": "a part of it is missing"}

OpenFile = ContinuousFile | StoredEpochs


def open_file(file: RecordingFile, config: DataConfig) -> OpenFile:
    """Open a recording. Raise `InputError` if it is damaged. `config` specifies the channels that will be read."""
    with capture_reader_warnings(file.path) as caught_warnings:
        source = READERS.get(file.path.suffix.lower(), _open_with_read_raw)(file, config)
    for message in (str(warning.message) for warning in caught_warnings):
        for fragment, cause in DAMAGE_BY_WARNING.items():
            if fragment in message:
                raise InputError(f"{file.path} is damaged: {cause}. MNE says: {message}")
        if (match := re.match(r"Omitted (\d+) annotation", message)) and isinstance(source, ContinuousFile):
            source.notes.append(f"events left out, as they lie outside the recording: {match[1]}")
    return source


def _open_edf(file: RecordingFile, config: DataConfig) -> ContinuousFile:
    labels, units, sample_counts = _read_edf_header(file.path)
    # MNE numbers repeated labels. That is correct unless they name an electrode, so those are left to conflict.
    names = [
        f"{label}-{labels[:index].count(label)}" if labels.count(label) > 1 and not is_electrode_name(label) else label
        for index, label in enumerate(labels)
    ]
    selection, _ = select_channels(names, None, str(file.path), config.pick_channels, config.drop_channels)
    first_index = next(iter(selection))
    for index in selection:
        if sample_counts[index] != sample_counts[first_index]:
            raise InputError(
                f"{file.path}: the channels {labels[first_index]} and {labels[index]} have different rates. "
                "Choose those of one rate with --pick-channels or --drop-channels."
            )
    # MNE would resample all channels to the highest rate, with a non-causal filter.
    has_eeg_rate = [count == sample_counts[first_index] for count in sample_counts]
    other_labels = [label for label, is_included in zip(labels, has_eeg_rate, strict=True) if not is_included]

    def open_without(excluded_labels: list[str]) -> ContinuousFile:
        import mne

        raw = mne.io.read_raw(file.path, exclude=excluded_labels, encoding="latin1")
        raw_units = [
            parse_unit(unit) for label, unit in zip(labels, units, strict=True) if label not in excluded_labels
        ]
        return ContinuousFile(file.path, raw, get_edf_gains(raw), raw_units, excluded_channels=excluded_labels)

    trigger_labels = filter(TRIGGER.search, other_labels)
    trigger_files = [open_without([label for label in labels if label != trigger]) for trigger in trigger_labels]
    source = replace(open_without(other_labels), trigger_files=trigger_files)
    annotations = source.raw.annotations
    annotations.rename({description: _decode_annotation(description) for description in set(annotations.description)})
    return source


def _decode_annotation(latin1_text: str) -> str:
    """EDF+ specifies UTF-8, but some recorders write Latin-1."""
    with suppress(UnicodeError):
        return latin1_text.encode("latin-1").decode("utf-8")
    return latin1_text


def _read_edf_header(path: Path) -> tuple[list[str], list[str], list[int]]:
    """Return the label, unit and samples per record of each ordinary signal. Refuse a truncated or gapped file."""
    with path.open("rb") as stream:
        header = stream.read(256)
        signal_count = int(header[252:256])
        signal_headers = stream.read(256 * signal_count).decode("latin-1")

    def get_field(offset: int, width: int) -> list[str]:
        starts = range(offset * signal_count, (offset + width) * signal_count, width)
        return [signal_headers[start : start + width].strip(" \0") for start in starts]

    labels, units, sample_counts = get_field(0, 16), get_field(96, 8), list(map(int, get_field(216, 8)))
    is_bdf = path.suffix.lower() == ".bdf"
    declared_count = int(header[236:244].strip(b"\0"))
    record_count = (path.stat().st_size - 256 * (signal_count + 1)) // (sum(sample_counts) * (3 if is_bdf else 2))
    if record_count < declared_count:
        raise InputError(
            f"{path} is truncated: it holds {record_count} of the {declared_count} records that its header declares."
        )
    if header[193:197] == b"DF+D":
        from edfio import read_bdf, read_edf

        if not (read_bdf if is_bdf else read_edf)(path).is_continuous:
            raise InputError(f"{path} is EDF+D with gaps in time. Export each continuous segment as a separate run.")
    indices = [index for index, label in enumerate(labels) if not label.endswith("DF Annotations")]
    return (
        [labels[index] for index in indices],
        [units[index] for index in indices],
        [sample_counts[index] for index in indices],
    )


def _open_gdf(file: RecordingFile, config: DataConfig) -> ContinuousFile:
    import mne

    raw = mne.io.read_raw_gdf(file.path)
    gains = get_edf_gains(raw)
    return ContinuousFile(file.path, raw, gains, [{1e-6: "uV", 1e-3: "mV"}.get(gain) for gain in gains])


def _open_brainvision(file: RecordingFile, config: DataConfig) -> ContinuousFile:
    import mne

    parameter_names = {"DataFile": "data_fname", "MarkerFile": "marker_fname"}
    overrides = {parameter_names[key]: str(path.absolute()) for key, path in file.brainvision_paths.items()}
    raw = mne.io.read_raw_brainvision(file.path, misc=[], overrides=overrides)
    if marker_path := file.brainvision_paths.get("MarkerFile"):
        markers = mne.read_annotations(marker_path, sfreq=raw.info["sfreq"])
        late_counts = Counter(markers.description[markers.onset > raw.n_times / raw.info["sfreq"]].tolist())
        # A closing remark may follow the last sample. Events that recur in the recording show that samples are lost.
        total_counts = Counter(markers.description.tolist())
        if sum(count for name, count in late_counts.items() if total_counts[name] > 1) > 1:
            raise InputError(f"{file.path} is truncated: {late_counts.total()} of its markers lie beyond its samples.")
    units = [parse_unit(get_declared_units(raw)[name]) for name in raw.ch_names]
    # MNE assigns the type "misc" for a unit spelt "uv". Units are checked in `reading`.
    misc_names = [name for name, kind in zip(raw.ch_names, raw.get_channel_types(), strict=True) if kind == "misc"]
    raw.set_channel_types(dict.fromkeys(misc_names, "eeg"), on_unit_change="ignore")
    return ContinuousFile(file.path, raw, [channel["range"] for channel in raw.info["chs"]], units)


def _open_eeglab(file: RecordingFile, config: DataConfig) -> OpenFile:
    import mne

    try:
        raw = mne.io.read_raw_eeglab(file.path)
    except TypeError as error:
        if "number of trials" not in str(error):
            raise
    else:
        return ContinuousFile(file.path, raw, 1e-6, ["uV"] * len(raw.ch_names))
    epochs = StoredEpochs.create_from_mne(mne.read_epochs_eeglab(file.path))
    # MNE names an epoch after all its events, responses included. The cue is the event at time zero.
    epoch_table = read_eeglab_epoch_table(file.path)
    events = [
        normalize_event_name(str(np.ravel(event_types)[np.abs(np.ravel(latencies)).argmin()]))
        for event_types, latencies in zip(epoch_table["eventtype"], epoch_table["eventlatency"], strict=True)
    ]
    # Its latencies count along the concatenated epochs, so they are no onsets.
    return replace(epochs, X=epochs.X * 1e6, unit="uV", events=np.array(events), onsets=None)


def _open_fif(file: RecordingFile, config: DataConfig) -> OpenFile:
    import mne

    if mne.what(file.path) == "epochs":
        return StoredEpochs.create_from_mne(mne.read_epochs(file.path))
    return _open_with_read_raw(file, config)


def _open_egi(file: RecordingFile, config: DataConfig) -> ContinuousFile:
    import mne

    raw = mne.io.read_raw_egi(file.path, events_as_annotations=True)
    # MNE also makes a trigger channel for each event type, which would compete with the annotations.
    trigger_names = [name for name, kind in zip(raw.ch_names, raw.get_channel_types(), strict=True) if kind == "stim"]
    raw.drop_channels(trigger_names if len(raw.annotations) else [])
    return ContinuousFile(file.path, raw, 1e-6, ["uV"] * len(raw.ch_names))


def _open_dat(file: RecordingFile, config: DataConfig) -> ContinuousFile:
    """Open a Curry 7 file, or a BCI2000 file with the gains, offsets and channel names that MNE ignores."""
    import mne

    if file.path.with_suffix(".dap").is_file():
        return _open_with_read_raw(file, config)
    raw = mne.io.read_raw_bci2k(file.path, preload=True)
    with file.path.open("rb") as stream:
        first_line = stream.readline()
        header = stream.read(int(re.findall(rb"HeaderLen=\s*(\d+)", first_line)[0]) - len(first_line)).decode("latin-1")
    eeg_names = raw.ch_names[: raw.get_channel_types().count("eeg")]

    def get_list(parameter: str) -> list[str]:
        match = re.search(rf"\b{parameter}=\s*(\d+|\{{.*?\}}|\[.*?\])(.*?)(?://|$)", header, re.MULTILINE)
        if match is None or match[1] == "0":
            return []
        values = match[2].split()[: int(match[1]) if match[1].isdecimal() else None]
        return values[: len(eeg_names)] if len(values) >= len(eeg_names) else []

    gains = [_parse_bci2000_gain(text) for text in get_list("SourceChGain")]
    if not gains and not config.unit:
        raise InputError(f"{file.path} has no SourceChGain for each channel. Give the unit of its values with --unit.")
    offsets = np.array(get_list("SourceChOffset") or ["0"], dtype=float)[:, None]
    scales = np.array(gains or [1.0])[:, None]
    raw.apply_function(lambda counts: (counts - offsets) * scales, eeg_names, channel_wise=False)
    if names := get_list("ChannelNames"):
        raw.rename_channels({old: new.replace("%20", " ") for old, new in zip(eeg_names, names, strict=True)})
    return ContinuousFile(file.path, raw, 1.0, ["uV"] * len(raw.ch_names))


def _parse_bci2000_gain(text: str) -> float:
    """Return a gain such as "0.1", "0.1muV" or "1mV" in µV per count."""
    number, unit = re.findall(r"^(.*?)((?:mu|[mun])?V)?$", text)[0]
    return float(number) * MICROVOLTS[unit.replace("mu", "u") or "uV"]


def _open_with_read_raw(file: RecordingFile, config: DataConfig) -> ContinuousFile:
    import mne

    raw = mne.io.read_raw(file.path)
    return ContinuousFile(file.path, raw, 1.0, ["V"] * len(raw.ch_names))


READERS: dict[str, Callable[[RecordingFile, DataConfig], OpenFile]] = {
    ".edf": _open_edf,
    ".bdf": _open_edf,
    ".gdf": _open_gdf,
    ".vhdr": _open_brainvision,
    ".ahdr": _open_brainvision,
    ".set": _open_eeglab,
    ".fif": _open_fif,
    ".gz": _open_fif,
    ".mff": _open_egi,
    ".raw": _open_egi,
    ".dat": _open_dat,
    ".xdf": open_xdf,
    ".xdfz": open_xdf,
}
