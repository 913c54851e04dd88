"""A synthetic recording, writers for the formats in which labs store one, and readers of the result."""

import struct

import edfio
import mne
import numpy as np
from numpy.testing import assert_allclose

from eegboard import Dataset
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.loading import read_trials
from eegboard.datasets.registry import resolve_dataset

RATE, SECONDS = 128, 30
CHANNELS = ["C3", "FCz", "C4", "Fp1"]
ONSETS = np.arange(2.0, 26, 3)
LABELS = ["left", "right"] * 4


def make_noise(seed=0, channel_count=4, seconds=SECONDS):
    return np.random.default_rng(seed).normal(0, 20, (channel_count, RATE * seconds))


def slice_trials(signal, onsets=ONSETS, seconds=2):
    return np.array([signal[:, round(onset * RATE) :][:, : seconds * RATE] for onset in onsets])


def make_raw(signal, channels=CHANNELS, onsets=ONSETS, labels=LABELS, rate=RATE, types="eeg", first_sample=0):
    raw = mne.io.RawArray(signal * 1e-6, mne.create_info(channels, rate, types), first_sample, verbose="error")
    return raw.set_annotations(mne.Annotations(onsets[: len(labels)], 0, labels), verbose="error")


def make_dataset(*recordings, **fields):
    """Return a dataset with one subject for each of `recordings`."""
    subjects = range(1, len(recordings) + 1)
    fields = {"window": (0, 2)} | fields
    return Dataset("adapter", subjects, lambda subject: (), lambda subject: [recordings[int(subject) - 1]], **fields)


def save_raw(raw, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".fif":
        raw.save(path, overwrite=True, verbose="error")
    else:
        raw.export(path, overwrite=True, verbose="error")
    return path


def save_bids(raw, root, subject="01", task="hands", session=None):
    import mne_bids

    path = mne_bids.BIDSPath(subject, session, task, run=1, datatype="eeg", root=root)
    return mne_bids.write_raw_bids(raw, path, format="EDF", allow_preload=True, overwrite=True, verbose="error").fpath


def save_edf(path, signal, channels=CHANNELS, unit="uV", onsets=ONSETS, labels=LABELS, extra_signals=()):
    units = [unit] * len(channels) if isinstance(unit, str) else unit
    signals = [
        edfio.EdfSignal(values, RATE, label=name, physical_dimension=channel_unit)
        for values, name, channel_unit in zip(signal, channels, units, strict=True)
    ]
    annotations = [edfio.EdfAnnotation(float(onset), None, label) for onset, label in zip(onsets, labels, strict=False)]
    path.parent.mkdir(parents=True, exist_ok=True)
    edfio.Edf([*signals, *extra_signals], annotations=annotations).write(path)
    return path


def save_gdf(path, signal, channels, onsets, codes):
    """GDF 1.25 with 16-bit samples over ±100 µV, as in BCI Competition IV 2a."""
    count, records = len(channels), signal.shape[1] // RATE
    header = b"GDF 1.25" + b"X X".ljust(160) + b"2008010112000000" + struct.pack("<q", 256 * (count + 1)) + bytes(44)
    header += struct.pack("<qIII", records, 1, 1, count)
    header += b"".join(name.encode().ljust(16) for name in channels) + b" " * 80 * count + b"uV".ljust(8) * count
    header += struct.pack(f"<{2 * count}d{2 * count}q", *np.repeat([-100, 100, -32768, 32767], count).tolist())
    header += b" " * 80 * count + struct.pack(f"<{2 * count}i", *[RATE] * count, *[3] * count) + bytes(32 * count)
    digital = np.rint((signal.clip(-100, 100) + 100) / 200 * 65535 - 32768).astype("<i2")
    events = b"\1" + RATE.to_bytes(3, "little") + struct.pack("<I", len(codes))
    events += (np.asarray(onsets) * RATE + 1).astype("<u4").tobytes() + np.array(codes, "<u2").tobytes()
    path.write_bytes(header + digital.reshape(count, records, RATE).transpose(1, 0, 2).tobytes() + events)


def write_table(path, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


def read_directory(directory, band=None, **options):
    """Return the trials of each recording in `directory`, by default unfiltered and 2 s long."""
    config = DataConfig(directory, **{"window": (0, 2)} | options)
    dataset = resolve_dataset(config)
    return list(read_trials(dataset, dataset.select_subjects(config.subjects), band, None))


def assert_expected_trials(trials, labels=LABELS, seed=0):
    assert trials.channels == tuple(CHANNELS)
    assert trials.label.tolist() == labels
    assert_allclose(trials.X, slice_trials(make_noise(seed)), atol=0.01)


def compute_held_out_accuracy(features, trials):
    """Return the accuracy of a nearest-neighbour classifier that excludes each trial's group."""
    from scipy.spatial.distance import cdist

    distances = cdist(*[features.reshape(len(trials), -1)] * 2)
    distances[trials.group[:, None] == trials.group] = np.inf
    return np.mean(trials.label[distances.argmin(axis=1)] == trials.label)


def join_notes(trials):
    return "\n".join(trials.notes)
