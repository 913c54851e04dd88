"""Runs the manual's Python examples at a small size.

The tests of submissions run those of submitting.md. The example in clusters.md needs a SLURM cluster, and is not run.
"""

import subprocess
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest

import eegboard
from eegboard.datasets.priors import read_prior
from tests.helpers.lab_files import make_noise, make_raw, save_raw
from tests.helpers.manual import ROOT_DIRECTORY, read_code_blocks


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def evaluated_results(monkeypatch):
    """The results of all calls of `eegboard.evaluate`, which is patched to use one worker and one epoch."""
    results = []
    evaluate = eegboard.evaluate

    def evaluate_briefly(dataset, protocol, method, **options):
        if method == "eegnet":
            options["settings"] = {"epochs": 1}
        outputs = evaluate(dataset, protocol, method, jobs=1, **options)
        results.extend(output.result for output in outputs)
        return outputs

    monkeypatch.setattr(eegboard, "evaluate", evaluate_briefly)
    return results


def run_examples(page_name, **variables):
    """Save the page's Python files, execute its other Python blocks with `variables`, and return their namespace."""
    code_blocks = read_code_blocks(page_name, "python")
    assert code_blocks, f"{page_name} has no Python example."
    namespace = {"__name__": "__main__", **variables}
    for block in code_blocks:
        if block.file_name:
            Path(block.file_name).write_text(block.code, encoding="utf-8")
        else:
            exec(compile(block.code, page_name, "exec"), namespace)
    return namespace


def test_analysis_example_reads_published_results(capsys):
    Path("leaderboard").symlink_to(ROOT_DIRECTORY / "leaderboard")
    run_examples("analysis.md")
    assert Path("scores.pdf").read_bytes().startswith(b"%PDF")
    latex_table = capsys.readouterr().out.partition(r"\begin{table}")[2]
    assert all(method_name in latex_table for method_name in ["house", "eegnet", "csp-lda"])


def test_datasets_examples_accept_directory_epochs_and_array(evaluated_results):
    channel_names = ["Fp1", "Fp2", "C3", "Cz", "C4"]
    for subject in range(1, 5):
        raw = make_raw(make_noise(subject, len(channel_names)), channel_names)
        save_raw(raw, Path(f"study/sub-{subject}_raw.fif"))
    X = np.random.default_rng(0).normal(0, 10, (40, len(channel_names), 500))
    y = np.resize(["left", "right"], 40)
    metadata = pd.DataFrame({"label": y, "subject": "1", "session": np.repeat(["1", "2"], 20)})
    epochs = mne.EpochsArray(X * 1e-6, mne.create_info(channel_names, 250, "eeg"), metadata=metadata, verbose=False)
    epochs_1, epochs_2 = epochs[:20], epochs[20:]
    for subject_epochs in (epochs_1, epochs_2):
        subject_epochs.metadata = subject_epochs.metadata[["label"]]
    variables = {"epochs": epochs, "epochs_1": epochs_1, "epochs_2": epochs_2, "names": channel_names}

    run_examples("datasets.md", X=X, y=y, subject=np.repeat(["1", "2"], 20), **variables)

    assert [result.error for result in evaluated_results if result.status != "ok"] == []
    assert {result.method.name for result in evaluated_results} == {"tangent-lr", "eegnet", "csp-lda"}


def test_features_example_writes_prior_file():
    run_examples("features.md")
    assert list(read_prior("image.npz").label) == ["cat", "dog"]


def test_gate_example_passes_on_unchanged_repository():
    Path("baseline").mkdir()
    suite = '[[run]]\ndataset = "sim-motor"\nprotocol = "loso"\nsubjects = "1-2"\nmethod = "chance"\n'
    Path("baseline/suite.toml").write_text(suite)
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Add the suite"]):
        git_command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments]
        subprocess.run(git_command, check=True, capture_output=True)
    run_examples("gate.md")["test_scores_are_unchanged"]()


def test_own_methods_examples_run_pipelines_network_and_classifier(evaluated_results):
    run_examples("own-methods.md")
    assert len(evaluated_results) == 2
    eegboard.evaluate("sim-motor", "loso", "paper_net.py", subjects="1-2", settings={"epochs": 1})
    eegboard.evaluate("sim-motor", "loso", "shallow.py", subjects="1-2", settings={"max_epochs": 1})
    assert [(result.status, result.error) for result in evaluated_results] == [("ok", "")] * 4


def test_protocols_example_runs_custom_protocol(evaluated_results):
    run_examples("protocols.md")
    (result,) = evaluated_results
    assert (result.status, result.task.protocol) == ("ok", "leave-one-run-out")


def test_workbench_example_defines_method_above_chance():
    block = read_code_blocks("workbench.md", "python")[0]
    Path("log_power.py").write_text(block.code, encoding="utf-8")
    (output,) = eegboard.evaluate("sim-motor", "pooled", "log_power.py", subjects="1", jobs=1)
    assert output.result.status == "ok", output.result.error
    assert output.result.summary()["accuracy"] > 0.35  # four classes


def test_zero_shot_example_defines_unpaired_dataset():
    dataset = run_examples("zero-shot.md")["dataset"]
    assert (dataset.name, len(dataset.subjects)) == ("sim-things-unpaired", 1)
