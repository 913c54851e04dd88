"""Cues are read from the right source, and an ambiguous source is refused."""

import edfio
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegboard import InputError
from eegboard.datasets.public import load_trials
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
    save_edf,
    save_raw,
    slice_trials,
    write_table,
)


def test_biosemi_status_gives_cues_at_first_sample_and_step_down(tmp_path):
    status = np.full(make_noise().shape[1], 65536.0)
    status[:RATE] += 2
    status[RATE : 2 * RATE] += 1
    status[9 * RATE] += 2
    signals = [
        edfio.BdfSignal(values, RATE, label=name, physical_dimension="uV")
        for values, name in zip(make_noise(), CHANNELS, strict=True)
    ]
    signals.append(edfio.BdfSignal(status, RATE, label="Status", physical_range=(-(2**23), 2**23 - 1)))
    edfio.Bdf(signals).write(tmp_path / "sub-01.bdf")
    [trials] = read_directory(tmp_path)
    assert trials.label.tolist() == ["2", "1", "2"]
    assert_allclose(trials.X, slice_trials(make_noise(), [0, 1, 9]), atol=0.01)


def test_events_of_cropped_fif_count_from_first_sample(tmp_path):
    save_raw(make_raw(make_noise(), first_sample=400), tmp_path / "sub-01/a_raw.fif")
    assert_expected_trials(*read_directory(tmp_path))
    mne.write_events(tmp_path / "sub-01/a-eve.fif", np.c_[ONSETS * RATE + 400, [0] * 8, [7, 8] * 4].astype(int))
    assert_expected_trials(*read_directory(tmp_path), labels=["7", "8"] * 4)


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("onset\tduration\ttrial_type", "{0}\tn/a\t{1}"),
        ("\ufeffEvents of Monday;;\r\n\r\nTrial Type;ONSET;", "{1};{0:.0f},0;\r\n;;"),
        ("sep=,\nOnset, Label", '{0}, "{1}" '),
    ],
)
def test_events_table_is_read_as_spreadsheets_save_it(tmp_path, head, row):
    save_edf(tmp_path / "sub-01_eeg.edf", make_noise(), labels=["other"])
    lines = [head, *map(row.format, ONSETS, LABELS)]
    (tmp_path / "sub-01_events.csv").write_text("\n".join(lines), encoding="utf-8")
    assert_expected_trials(*read_directory(tmp_path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"time,label\n1,a", "has no column 'onset'"),
        (b"onset,colour\n1,a", "has no column of classes"),
        (b"onset,label\n1,a\nsoon,b", "line 3: onset 'soon' is not a number"),
        (b"onset,label\n1,5,a", "line 2: 3 values under a header of 2"),
        (b"onset;label\n1,234;a", "may mark thousands or decimals"),
        (b"onset,label,Label\n1,a,b", "two columns named 'label'"),
        ("onset,label\n1,a".encode("utf-16"), "is not UTF-8"),
        (b"\n", "is empty"),
    ],
)
def test_invalid_events_table_is_rejected(tmp_path, content, cause):
    save_edf(tmp_path / "sub-01.edf", make_noise())
    (tmp_path / "sub-01_events.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"sub-01_events\.csv.*{cause}"):
        read_directory(tmp_path)


def test_repeated_events_are_merged_and_late_events_reported(tmp_path):
    save_edf(
        tmp_path / "sub-1.edf", make_noise(), onsets=[*ONSETS, 2, 29, 40], labels=[*LABELS, "left", "left", "left"]
    )
    [trials] = read_directory(tmp_path)
    assert trials.label.tolist() == LABELS
    assert "1 of 9 trials left out: the window leaves the recording" in join_notes(trials)
    assert "events left out, as they lie outside the recording: 1" in join_notes(trials)


def test_two_classes_on_one_cue_are_rejected(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(), onsets=[*ONSETS, 2], labels=[*LABELS, "right"])
    with pytest.raises(InputError, match=r"sub-1\.edf: the cue at 2 s is both left and right"):
        read_directory(tmp_path)


def test_event_in_only_one_file_changes_no_class(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(), labels=["769", "770"] * 4)
    save_edf(tmp_path / "sub-2.edf", make_noise(1), onsets=[1, *ONSETS], labels=["1023", *["769", "770"] * 4])
    assert [trials.label.tolist() for trials in read_directory(tmp_path, classes="769=left,770=right")] == [LABELS] * 2


def make_trigger(codes, name="Trigger", resting_level=0, width=12, rate=RATE):
    levels = np.full(30 * rate, float(resting_level))
    for onset, code in zip(ONSETS, np.broadcast_to(codes, 8), strict=True):
        levels[round(onset * rate) :][:width] = code
    return edfio.EdfSignal(levels, rate, label=name, physical_range=(-32768, 32767))


def test_class_spellings_are_merged(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise())
    save_edf(tmp_path / "sub-2.edf", make_noise(1), labels=["Left", "RIGHT"] * 4)
    for classes in (None, "left,right"):
        assert load_trials(tmp_path, classes=classes).label.tolist() == LABELS * 2


@pytest.mark.parametrize(("classes", "message"), [("left,rigth", "'rigth'.*: right"), ("a,b", "left, right")])
def test_absent_class_is_rejected_with_available_events(tmp_path, classes, message):
    save_edf(tmp_path / "sub-1.edf", make_noise())
    with pytest.raises(InputError, match=message):
        load_trials(tmp_path, classes=classes)


def test_return_to_resting_level_is_no_cue(tmp_path):
    trigger = make_trigger([255, 253] * 4, "Status", resting_level=254)
    save_edf(tmp_path / "sub-1.edf", make_noise(), labels=[], extra_signals=[trigger])
    assert_expected_trials(*read_directory(tmp_path), labels=["255", "253"] * 4)


def test_trigger_at_other_rate_does_not_resample_eeg(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(), labels=[], extra_signals=[make_trigger([1, 2] * 4, rate=4 * RATE)])
    assert_expected_trials(*read_directory(tmp_path), labels=["1", "2"] * 4)


def test_analogue_trigger_noise_does_not_compete_with_annotations(tmp_path):
    trigger = edfio.EdfSignal(500 + make_noise(1)[0] / 15, RATE, label="Trigger", physical_dimension="uV")
    save_edf(tmp_path / "sub-1.edf", make_noise(), extra_signals=[trigger])
    assert_expected_trials(*read_directory(tmp_path))


def test_headset_marker_channel_with_classes_is_selected(tmp_path):
    markers = [
        make_trigger(range(1, 9), "MarkerIndex", width=1),
        make_trigger(1, "MarkerType", width=1),
        make_trigger([2, 1] * 4, "MarkerValueInt", width=1),
    ]
    save_edf(tmp_path / "sub-1.edf", make_noise(), labels=[], extra_signals=markers)
    assert_expected_trials(*read_directory(tmp_path, classes="1,2"), labels=["2", "1"] * 4)


def test_conflicting_sources_require_event_source(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(), extra_signals=[make_trigger([1, 2] * 4)])
    assert_expected_trials(*read_directory(tmp_path))
    save_edf(tmp_path / "sub-1.edf", make_noise(), extra_signals=[make_trigger([1, 1, 2, 2] * 2)])
    with pytest.raises(InputError, match=r"--event-source among annotations: left \(4\).*Trigger: 1 \(4\)"):
        read_directory(tmp_path)
    assert_expected_trials(*read_directory(tmp_path, event_source="trigger"), labels=list("11221122"))
    with pytest.raises(InputError, match="has no event source 'side'"):
        read_directory(tmp_path, event_source="side")


def test_classes_are_found_in_any_column(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(), labels=[])
    columns = {"event_type": ["cue"] * 8, "side": LABELS, "value": [10, 11, 12, 13] * 2, "block": [1] * 4 + [2] * 4}
    write_table(tmp_path / "sub-1_events.tsv", onset=ONSETS, **columns)
    assert_expected_trials(*read_directory(tmp_path, classes="left,right"))
    with pytest.raises(InputError, match="--event-source among block"):
        read_directory(tmp_path, classes="1,2")
    write_table(tmp_path / "sub-1_events.tsv", onset=ONSETS, response=LABELS[::-1], **columns)
    with pytest.raises(InputError, match=r"--event-source among response.*; side"):
        read_directory(tmp_path, classes="left,right")
    assert_expected_trials(*read_directory(tmp_path, event_source="Side"))


@pytest.mark.parametrize("classes", [None, "left,right"])
def test_row_without_onset_is_reported(tmp_path, classes):
    save_edf(tmp_path / "sub-1.edf", make_noise(), labels=[])
    write_table(tmp_path / "sub-1_events.tsv", onset=["n/a", *ONSETS], trial_type=["no_response", *LABELS])
    [trials] = read_directory(tmp_path, classes=classes)
    assert_expected_trials(trials)
    assert "no onset in the recording: 1 (no_response)" in join_notes(trials)


def test_simultaneous_housekeeping_events_require_classes(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(), onsets=[1, 1, *ONSETS], labels=["start", "block", *LABELS])
    with pytest.raises(InputError, match=r"events are: left \(4\), right \(4\).*--classes"):
        read_directory(tmp_path)
    assert_expected_trials(*read_directory(tmp_path, classes="left,right"))


def test_disagreement_of_onset_and_sample_is_resolved_or_rejected(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(), labels=[])
    events_path = tmp_path / "sub-1_events.tsv"
    samples = (ONSETS * RATE).astype(int) + np.arange(8) * 7
    onsets = samples / RATE
    for onset_column, sample_column, note in [
        (onsets.round(3), samples + 1, ""),
        (onsets.round(), samples, "`onset` is rounded"),
        (onsets, samples * 4, "`sample` counts at 512 Hz"),
    ]:
        write_table(events_path, onset=onset_column, sample=sample_column, trial_type=LABELS)
        [trials] = read_directory(tmp_path)
        assert_array_equal(trials.onset, onsets)
        assert note in join_notes(trials) if note else not trials.notes
    for onset_column in (onsets + 0.3, onsets * 1000):
        write_table(events_path, onset=onset_column, sample=samples, trial_type=LABELS)
        with pytest.raises(InputError, match=r"`onset` and `sample` .* disagree"):
            read_directory(tmp_path)
