"""Every file format gives the trials that were saved, and a damaged file is refused."""

import shutil
import struct
from datetime import UTC, datetime

import edfio
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from eegboard import InputError
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.loading import read_trials
from eegboard.datasets.public import load_trials
from eegboard.datasets.registry import DATASETS, resolve_dataset
from tests.helpers.lab_files import (
    CHANNELS,
    LABELS,
    ONSETS,
    RATE,
    assert_expected_trials,
    join_notes,
    make_noise,
    make_raw,
    read_directory,
    save_bids,
    save_edf,
    save_gdf,
    save_raw,
    slice_trials,
    write_table,
)


@pytest.mark.parametrize("name", ["a.edf", "a.bdf", "a.vhdr", "a.set", "a_raw.fif"])
def test_each_format_gives_the_same_trials(tmp_path, name):
    save_raw(make_raw(make_noise()), tmp_path / "sub-01" / name)
    assert_expected_trials(*read_directory(tmp_path))


def test_gdf_excludes_eog_and_saturated_trial(tmp_path):
    signal = np.vstack([make_noise(), make_noise(1)[:1]])
    signal[0, 5 * RATE + 10 :][:100] = -100
    save_gdf(
        tmp_path / "sub-01.gdf", signal, [*(f"EEG-{name}" for name in CHANNELS), "EOG-left"], ONSETS, [769, 770] * 4
    )
    [trials] = read_directory(tmp_path, classes="769=left,770=right")
    assert trials.label.tolist() == LABELS[:1] + LABELS[2:]
    assert_allclose(trials.X, np.delete(slice_trials(make_noise()), 1, axis=0), atol=0.01)
    assert "saturated: C3 (100 samples)" in join_notes(trials)


def test_gdf_cues_without_classes_require_events_file(tmp_path):
    save_gdf(tmp_path / "sub-01.gdf", make_noise(), CHANNELS, ONSETS, [783] * 8)
    with pytest.raises(InputError, match=r"sub-01\.gdf has cues without a class"):
        read_directory(tmp_path)
    rows = [f"{onset},{label}" for onset, label in zip(ONSETS, LABELS, strict=True)]
    (tmp_path / "sub-01_events.csv").write_text("\n".join(["onset,label", *rows]))
    assert_expected_trials(*read_directory(tmp_path))


@pytest.mark.parametrize("name", ["a-epo.fif", "a.set"])
def test_epoched_files_match_events_by_name(tmp_path, name):
    for seed, codes in enumerate([{"left": 1, "right": 2}, {"left": 2, "right": 1}]):
        events = np.c_[ONSETS * RATE, [0] * 8, [codes[label] for label in LABELS]].astype(int)
        epochs = mne.Epochs(make_raw(make_noise(seed)), events, codes, -0.5, 2, None, preload=True, verbose="error")
        save_raw(epochs, tmp_path / f"sub-{seed}" / name)
    for seed, trials in enumerate(read_directory(tmp_path)):
        assert_expected_trials(trials, seed=seed)
    assert read_directory(tmp_path, window=None)[0].X.shape == (8, 4, 2.5 * RATE + 1)
    with pytest.raises(InputError, match=r"its epochs run from -0\.5 to 2"):
        read_directory(tmp_path, window=(3, 4))


@pytest.mark.parametrize("classes", [None, "1,2", "S 1=1, Stimulus/S  2=2"])
def test_brainvision_markers_are_named_by_number(tmp_path, classes):
    save_raw(make_raw(make_noise(), labels=["Stimulus/S  1", "Stimulus/S  2"] * 4), tmp_path / "sub-01.vhdr")
    assert_expected_trials(*read_directory(tmp_path, classes=classes), labels=["1", "2"] * 4)


def test_renamed_brainvision_triplet_reads_renamed_data_file(tmp_path):
    save_raw(make_raw(make_noise(1)), tmp_path / "sub-01.vhdr")
    for suffix in (".vhdr", ".vmrk", ".eeg"):
        (tmp_path / f"sub-01{suffix}").rename(tmp_path / f"sub-02{suffix}")
    save_raw(make_raw(make_noise()), tmp_path / "sub-01.vhdr")
    for seed, trials in enumerate(read_directory(tmp_path)):
        assert_expected_trials(trials, seed=seed)
    (tmp_path / "sub-02.eeg").unlink()
    with pytest.raises(InputError, match=r"same signal .* subject 01.* subject 02"):
        read_directory(tmp_path)


def test_brainvision_accepts_lower_case_unit(tmp_path):
    header = save_raw(make_raw(make_noise()), tmp_path / "sub-1.vhdr")
    header.write_text(header.read_text(encoding="utf-8").replace("µV", "uv"), encoding="utf-8")
    assert_allclose(read_directory(tmp_path)[0].X, slice_trials(make_noise()), atol=0.01)


def test_edf_excludes_other_rates_and_rejects_mixed_eeg_rates(tmp_path):
    fast = make_noise(1)[:2].ravel()
    save_edf(tmp_path / "sub-1.edf", make_noise(), extra_signals=[edfio.EdfSignal(fast, 2 * RATE, label="ECG")])
    assert_allclose(read_directory(tmp_path)[0].X, slice_trials(make_noise()), atol=0.01)
    save_edf(tmp_path / "sub-1.edf", make_noise(), extra_signals=[edfio.EdfSignal(fast, 2 * RATE, label="Oz")])
    with pytest.raises(InputError, match=r"sub-1\.edf: the channels C3 and Oz have different rates"):
        read_directory(tmp_path)


def test_edf_plus_d_is_rejected_only_with_gap(tmp_path):
    path = save_edf(tmp_path / "sub-1.edf", make_noise())
    path.write_bytes(path.read_bytes().replace(b"EDF+C", b"EDF+D"))
    assert_allclose(read_directory(tmp_path)[0].X, slice_trials(make_noise()), atol=0.01)
    path.write_bytes(path.read_bytes().replace(b"+29\x14\x14", b"+30\x14\x14"))
    with pytest.raises(InputError, match=r"sub-1\.edf is EDF\+D with gaps"):
        read_directory(tmp_path)


@pytest.mark.parametrize("name", ["a.edf", "a.bdf", "a.vhdr", "a.set", "a_raw.fif"])
@pytest.mark.parametrize("fraction", [0, 0.6])
def test_truncated_file_is_rejected(tmp_path, name, fraction):
    path = save_raw(make_raw(make_noise()), tmp_path / "sub-1" / name)
    data = path.with_suffix(".eeg") if name == "a.vhdr" else path
    data.write_bytes(data.read_bytes()[: int(fraction * data.stat().st_size)])
    with pytest.raises(InputError, match=rf"{name} is (truncated|damaged)"):
        read_directory(tmp_path)


@pytest.mark.parametrize(
    ("kind", "tolerance"), [("edf", 1e-5), ("bids", 0.03), ("vhdr", 1e-3), ("bdf", 1e-3), ("fif", 1e-3)]
)
def test_real_physionet_signals_agree_in_every_format(tmp_path, real_data, kind, tolerance):
    real_data("MNE-eegbci-data")
    dataset = DATASETS["eegmmi-lr"]
    source = dataset.files("1")[0]
    raw = mne.io.read_raw_edf(source, preload=True, verbose="error")
    if kind == "edf":
        shutil.copy(source, tmp_path / "sub-01.edf")
    elif kind == "bids":
        save_bids(raw, tmp_path)
    else:
        save_raw(raw, tmp_path / f"sub-01_eeg.{kind}")
    [trials] = read_directory(tmp_path, dataset.band, classes="T1=left_hand,T2=right_hand", window=None)
    expected = next(read_trials(dataset, ["1"], dataset.band, None))
    assert (trials.channels, trials.label.tolist()) == (expected.channels, expected.label.tolist())
    assert_allclose(trials.X, expected.X, atol=tolerance, rtol=0)


def test_real_ssvep_files_are_rejected_for_unit_and_duplicate(real_data):
    directory = real_data("ssvep-exoskeleton")
    with pytest.raises(InputError, match=r"19\.02\.16\]_raw\.fif: the amplitude .* --unit"):
        read_directory(directory)
    with pytest.raises(InputError, match=r"same signal .* subject 03.*15\.33\.08.* subject 07.*15\.33\.08"):
        read_directory(directory, unit="mV", subjects="3,7")
    labels = np.concatenate([trials.label for trials in read_directory(directory, subjects="1,3", unit="mV")])
    assert [values.tolist() for values in np.unique(labels, return_counts=True)] == [["1", "2", "3", "4"], [32] * 4]


def test_real_muse_tables_require_adapter(real_data):
    with pytest.raises(InputError, match="such as CSV, give --dataset a Python file"):
        read_directory(real_data("muse-p300"))


def test_gdf_with_repeated_labels_keeps_every_electrode(tmp_path):
    names = ["EEG-Fz", "EEG", "EEG", "EEG-C3", "EEG", "EOG-left"]
    save_gdf(tmp_path / "sub-01.gdf", make_noise(channel_count=6), names, ONSETS, [769, 770] * 4)
    [trials] = read_directory(tmp_path)
    assert trials.channels == ("Fz", "EEG0", "EEG1", "C3", "EEG2")
    assert_allclose(trials.X, slice_trials(make_noise(channel_count=6)[:5]), atol=0.01)


def test_real_openvibe_gdf_is_read(real_data):
    trials = load_trials(real_data("gdf"), unit="mV", classes="33024,33025,33026,33027", paradigm="ssvep")
    assert trials.X.shape == (32, 8, 1024)
    assert np.unique(trials.label, return_counts=True)[1].tolist() == [8] * 4


def test_edf_with_repeated_labels_of_other_sensors_is_read(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(channel_count=8), [*CHANNELS, "-", "-", "EMG", "EMG"])
    assert_expected_trials(*read_directory(tmp_path))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_edf_annotation_is_read_in_either_encoding(tmp_path, encoding):
    encoded_label = "Füße".encode(encoding)
    placeholder = "x" * len(encoded_label)
    path = save_edf(tmp_path / "sub-1.edf", make_noise(), labels=["left", placeholder] * 4)
    path.write_bytes(path.read_bytes().replace(placeholder.encode(), encoded_label))
    assert_expected_trials(*read_directory(tmp_path), labels=["left", "Füße"] * 4)


def test_brainvision_remark_after_last_sample_is_reported(tmp_path):
    save_raw(make_raw(make_noise()), tmp_path / "sub-1.vhdr")
    with (tmp_path / "sub-1.vmrk").open("a") as markers:
        markers.write(f"Mk99=Comment,done,{30 * RATE + 10},1,0\n")
    [trials] = read_directory(tmp_path)
    assert_expected_trials(trials)
    assert "outside the recording: 1" in join_notes(trials)


def test_eeglab_numeric_boundary_splits_recording(tmp_path):
    from scipy.io import savemat

    signal = make_noise()
    signal[:, 9 * RATE :] += 2000
    events = [(float(index % 2 + 1), onset * RATE + 1) for index, onset in enumerate(ONSETS)]
    events.insert(3, (-99.0, 9 * RATE + 0.5))
    fields = {"data": signal, "nbchan": 4, "pnts": signal.shape[1], "trials": 1, "srate": float(RATE), "xmin": 0.0}
    fields["chanlocs"] = np.array([(name,) for name in CHANNELS], dtype=[("labels", object)])
    fields["event"] = np.array(events, dtype=[("type", object), ("latency", object)])
    savemat(tmp_path / "sub-1.set", fields)
    [trials] = read_directory(tmp_path, band=(0.5, 40))
    assert trials.onset.tolist() == np.delete(ONSETS, 2).tolist()
    assert np.abs(trials.X).max() < 100
    assert "boundaries between joined segments" in join_notes(trials)


@pytest.mark.parametrize("gain", ["0.016", "0.016muV", "0.000016mV"])
def test_bci2000_gains_offsets_and_names_are_applied(tmp_path, gain):
    frames = np.zeros(30 * RATE, [("counts", "<i2", 4), ("code", "u1")])
    frames["counts"] = np.rint(make_noise().T / 0.016) + 100
    for index, onset in enumerate(ONSETS):
        frames["code"][round(onset * RATE) :][: 2 * RATE] = index % 2 + 1
    header = (
        "BCI2000V= 1.1 HeaderLen= 1024 SourceCh= 4 StatevectorLen= 1 DataFormat= int16\r\n"
        "[ State Vector Definition ]\r\nStimulusCode 8 0 0 0\r\n[ Parameter Definition ]\r\n"
        f"Source int SamplingRate= {RATE}Hz\r\n"
        f"Source floatlist SourceChGain= 4 {' '.join([gain] * 4)} 0.003 % % // gain\r\n"
        "Source floatlist SourceChOffset= 4 100 100 100 100 0 % %\r\n"
        f"Source list ChannelNames= 4 {' '.join(CHANNELS)} // names\r\n"
    )
    (tmp_path / "sub-1.dat").write_bytes(header.ljust(1022).encode() + b"\r\n" + frames.tobytes())
    (tmp_path / "notes.dat").write_text("not a recording")
    assert_expected_trials(*read_directory(tmp_path), labels=["1", "2"] * 4)


def test_egi_directory_is_read(tmp_path):
    import mffpy
    from mffpy.bin_writer import BinWriter

    signal = make_noise(channel_count=33)
    signal_writer = BinWriter(sampling_rate=RATE, data_type="EEG")
    signal_writer.add_block(signal.astype(np.float32))
    writer = mffpy.Writer(str(tmp_path / "sub-1.mff"))
    writer.addxml("fileInfo", recordTime=datetime(2021, 3, 4, tzinfo=UTC))
    writer.add_coordinates_and_sensor_layout("HydroCel GSN 32 1.0")
    writer.addbin(signal_writer)
    writer.write()
    write_table(tmp_path / "sub-1_events.tsv", onset=ONSETS, label=LABELS)
    [trials] = read_directory(tmp_path)
    assert (trials.label.tolist(), trials.date[0]) == (LABELS, "2021-03-04")
    assert_allclose(trials.X, slice_trials(signal), atol=0.01)
    assert tmp_path / "sub-1.mff/signal1.bin" in resolve_dataset(DataConfig(tmp_path)).files("1")


def test_persyst_is_read_through_read_raw(tmp_path):
    (tmp_path / "sub-1.dat").write_bytes(np.rint(make_noise().T / 0.01).astype("<i2").tobytes())
    lines = ["[FileInfo]", "File=sub-1.dat", "FileType=Interleaved", f"SamplingRate={RATE}", "HeaderLength=0"]
    lines += ["Calibration=0.01", "WaveformCount=4", "DataType=0", "[Patient]", "Sex=", "Hand=", "BirthDate=-"]
    lines += ["TestDate=01/23/2020", "TestTime=10:00:00", "[ChannelMap]"]
    lines += [f"{name}-Ref={index + 1}" for index, name in enumerate(CHANNELS)]
    lines += ["[Comments]", *(f"{onset},0,0,100,{label}" for onset, label in zip(ONSETS, LABELS, strict=True))]
    (tmp_path / "sub-1.lay").write_text("\n".join(lines) + "\n")
    assert_expected_trials(*read_directory(tmp_path))
    assert tmp_path / "sub-1.dat" in resolve_dataset(DataConfig(tmp_path)).files("1")


def encode_xdf_chunk(tag, content):
    return b"\4" + struct.pack("<IH", len(content) + 2, tag) + content


def encode_xdf_stream(stream_id, stream_type, value_format, rate, labels, timestamps, encoded_samples):
    channels = "".join(f"<channel><label>{label}</label><unit>microvolts</unit></channel>" for label in labels)
    header = (
        f"<info><name>{stream_type}</name><type>{stream_type}</type><channel_count>{len(labels)}</channel_count>"
        f"<nominal_srate>{rate}</nominal_srate><channel_format>{value_format}</channel_format>"
        f"<desc><channels>{channels}</channels></desc></info>"
    )
    samples = [
        b"\x08" + struct.pack("<d", time) + sample for time, sample in zip(timestamps, encoded_samples, strict=True)
    ]
    prefix = struct.pack("<I", stream_id)
    sample_chunk = encode_xdf_chunk(3, prefix + b"\4" + struct.pack("<I", len(samples)) + b"".join(samples))
    return encode_xdf_chunk(2, prefix + header.encode()) + sample_chunk


def test_xdf_markers_follow_timestamps_across_clock_drift_and_gap(tmp_path):
    timestamps = 5000 + np.arange(30 * RATE) / (1.001 * RATE)
    timestamps[9 * RATE :] += 20
    eeg_samples = [sample.astype("<f4").tobytes() for sample in make_noise().T]
    marker_samples = [bytes([1, len(label)]) + label.encode() for label in LABELS]
    content = b"XDF:" + encode_xdf_chunk(1, b"<info><version>1.0</version></info>")
    content += encode_xdf_stream(1, "EEG", "float32", RATE, CHANNELS, timestamps, eeg_samples)
    marker_times = timestamps[(ONSETS * RATE).astype(int)]
    content += encode_xdf_stream(2, "Markers", "string", 0, ["marker"], marker_times, marker_samples)
    (tmp_path / "sub-1.xdf").write_bytes(content)
    [trials] = read_directory(tmp_path)
    assert trials.label.tolist() == LABELS[:2] + LABELS[3:]
    assert_allclose(trials.X, np.delete(slice_trials(make_noise()), 2, axis=0), atol=0.01)
