"""Each probe detects its own planted shortcut in simulated recordings, and none raises false alarms."""

import json

import numpy as np
import pytest
from scipy.signal import butter, sosfilt

from eegboard import Dataset, Recording, Trials
from eegboard.benchmark.audit.probes import _evaluate_predictions
from eegboard.benchmark.audit.record import read_audits
from eegboard.benchmark.audit.run import audit_task
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_tasks
from eegboard.leaderboard.site.audit_report import render_audit_report
from eegboard.leaderboard.site.build import build_site
from eegboard.methods.registry import find_methods
from tests.helpers.runner import plan_experiment

SFREQ, CUE_COUNT, CUE_SECONDS = 160, 40, 4
CHANNELS = ["F7", "F8", "C3", "C4", "T7", "VEOG"]


def simulate_dataset(effect=None, seed=0):
    """Noise, with `effect` added for the class "right". The second and third seconds after a cue hold no effect."""

    def read_subject(subject):
        generator = np.random.default_rng([seed, int(subject)])
        labels = generator.permutation(np.resize(["left", "right"], CUE_COUNT))
        if effect == "trial-order":
            labels = np.resize(["left", "right"], CUE_COUNT)
        if effect == "subject-identity":
            labels = np.where((generator.random(CUE_COUNT) < 0.15) ^ (int(subject) % 2 == 0), "left", "right")
        onsets = 2.0 + CUE_SECONDS * np.arange(CUE_COUNT)
        signal = generator.normal(0, 10, (len(CHANNELS), SFREQ * (CUE_SECONDS * CUE_COUNT + 4)))
        times = np.arange(SFREQ) / SFREQ
        for start in (onsets[labels == "right"] * SFREQ).astype(int):
            if effect in ("eog", "eog channel"):
                signal[0 if effect == "eog" else 5, start : start + SFREQ] += 20 * np.sin(2 * np.pi * times)
            elif effect == "emg":
                noise = generator.normal(0, 30, SFREQ)
                signal[4, start : start + SFREQ] += sosfilt(butter(6, 55, "high", fs=SFREQ, output="sos"), noise)
            elif effect == "prestimulus":
                signal[3, start - SFREQ : start] += 20 * np.sin(2 * np.pi * 10 * times)
            elif effect == "brain":
                signal[2, start : start + SFREQ] += 20 * np.sin(2 * np.pi * (10 * times + generator.random()))
        yield Recording(signal, SFREQ, CHANNELS, onsets, labels)

    return Dataset("planted", ["1", "2", "3", "4"], lambda subject: (), read_subject, window=(0, 1), simulated=True)


def run_audit(dataset, directory, protocol="pooled", methods=()):
    return audit_task(build_tasks([dataset], [protocol])[0], directory, methods, jobs=1)


@pytest.mark.parametrize("effect", ["eog", "eog channel", "emg", "prestimulus", "trial-order", "subject-identity"])
def test_planted_shortcut_is_detected_by_its_probe(effect, tmp_path):
    audit = run_audit(simulate_dataset(effect), tmp_path)
    detected_probes = {probe.probe for probe in audit.probes if probe.detected}
    if effect == "subject-identity":  # the classes before a trial also show its subject's class balance
        detected_probes.discard("trial-order")
    assert detected_probes == {effect.split()[0]}
    assert all(probe.interval[0] <= probe.score <= probe.interval[1] and probe.chance == 0.5 for probe in audit.probes)


def test_at_most_two_of_forty_clean_datasets_have_detections(tmp_path):
    audits = [
        run_audit(simulate_dataset("brain" if seed % 2 else None, seed), tmp_path, "loso" if seed % 4 < 2 else "pooled")
        for seed in range(40)
    ]
    assert all(probe.score is not None for audit in audits for probe in audit.probes)
    assert sum(any(probe.detected for probe in audit.probes) for audit in audits) <= 2


def test_ablations_locate_signal_in_region_and_band(tmp_path):
    (method,) = find_methods("tangent-lr")
    audit = run_audit(simulate_dataset("brain"), tmp_path, "loso", [(method, {})])
    scores = {ablation.name: ablation.score for ablation in audit.ablations["tangent-lr"]}
    informative_parts = [
        "all data",
        "without the eye channels",
        "trials that the eye probe gets wrong",
        "central",
        "8-13 Hz",
    ]
    assert min(scores[name] for name in informative_parts) > 0.9
    assert max(scores["frontal"], scores["temporal"]) < 0.65 and scores["0.5-4 Hz"] is None
    assert read_audits([tmp_path]) == {audit.task_version: audit} and not (tmp_path / "results").exists()
    report = render_audit_report(audit.model_copy(update={"dataset": "<b>"}))
    assert "<svg" in report and "<b>" not in report


def test_task_page_shows_audit(tmp_path):
    run_experiments([plan_experiment("chance", simulate_dataset("eog"), "pooled")], tmp_path, 1)
    run_audit(simulate_dataset("eog"), tmp_path)
    build_site([tmp_path / "results"], tmp_path / "site")
    (page_path,) = tmp_path.glob("site/tasks/*.html")
    assert "eog: detected" in page_path.read_text(encoding="utf-8")


def test_command_prints_object_for_each_probe(cli, tmp_path):
    process = cli("audit", "--dataset", "sim-things", "--subjects", "1", "--protocol", "zero-shot-50", "--json")
    probes = json.loads(process.stdout)
    assert process.returncode == 0 and len(probes) == 6
    assert all(probe["detected"] is False and "no training trials" in probe["message"] for probe in probes)
    assert len(list(tmp_path.glob("eegboard-out/audits/*.html"))) == 1


def test_interval_reflects_spread_between_identified_subjects():
    y = np.repeat(np.arange(6), 10)
    trials = Trials.create_from_arrays(np.zeros((60, 1, 2)), 1, ["Cz"], subject=y, label="rest")
    outcome = _evaluate_predictions(np.where(y < 3, y, 0), y, trials, chance=1 / 6)
    assert (outcome.score, outcome.standard_error) == pytest.approx((0.5, 0.25))
