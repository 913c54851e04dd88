import os
from pathlib import Path

import numpy as np
import pytest

from eegboard import InputError, method
from eegboard.datasets.cache import trial_cache
from tests.helpers.runner import make_dataset, plan_experiment

DATASET_SOURCE = """
from pathlib import Path
import numpy as np
from eegboard import Dataset, Trials
DIRECTORY = Path(__file__).parent
def list_files(subject):
    return sorted(DIRECTORY.glob(f"{subject}-*.npy"))
def read_subject(subject):
    with (DIRECTORY / "reads").open("a") as log:
        log.write(subject)
    for path in list_files(subject):
        X = np.load(path) * 1
        yield Trials.create_from_arrays(X, 64, ["Cz"], subject=subject, label=list(path.stem[2:] * 5))
DATA = Dataset("mine", ["1", "2"], list_files, read_subject, band=None, protocols=["loso"])
"""


@pytest.fixture
def dataset_path(tmp_path):
    for subject in (1, 2):
        np.save(tmp_path / f"{subject}-ab.npy", np.random.default_rng(subject).normal(0, 10, (10, 1, 64)))
    (tmp_path / "data.py").write_text(DATASET_SOURCE)
    return tmp_path / "data.py"


def prepare_task(dataset):
    return plan_experiment("chance", str(dataset) if isinstance(dataset, Path) else dataset).prepared


def test_dataset_file_is_read_again_only_if_recordings_change(dataset_path, tmp_path):
    version, reads = prepare_task(dataset_path).info.version, (tmp_path / "reads").read_text()
    assert (prepare_task(dataset_path).info.version, (tmp_path / "reads").read_text()) == (version, reads)
    np.save(tmp_path / "2-ab.npy", np.random.default_rng(3).normal(0, 10, (10, 1, 64)))
    assert prepare_task(dataset_path).info.version != version


def test_renamed_file_gives_new_labels(dataset_path, tmp_path):
    before = prepare_task(dataset_path)
    (tmp_path / "2-ab.npy").rename(tmp_path / "2-ba.npy")
    after = prepare_task(dataset_path)
    assert (before.cached.trials.label[10], after.cached.trials.label[10]) == ("a", "b")
    assert before.info.version != after.info.version


def test_task_version_follows_output_of_reader_and_not_its_text(dataset_path):
    version = prepare_task(dataset_path).info.version
    dataset_path.write_text(DATASET_SOURCE.replace("read_subject", "read_trials"))
    assert prepare_task(dataset_path).info.version == version
    dataset_path.write_text(DATASET_SOURCE.replace("* 1\n", "* 2\n"))
    assert prepare_task(dataset_path).info.version != version


def test_datasets_from_one_closure_share_neither_trials_nor_version():
    weak, weak_again, strong = (prepare_task(make_dataset(gain=gain)) for gain in (1.5, 1.5, 3))
    assert weak.cached.cache_key == weak_again.cached.cache_key
    assert weak.info.version != strong.info.version
    np.testing.assert_allclose(strong.cached.trials.X[1, 0], 2 * weak.cached.trials.X[1, 0], rtol=1e-6)


@pytest.mark.parametrize("suffix", [".f32", ".npz"])
def test_corrupt_entry_is_rebuilt(suffix, tmp_path, monkeypatch):
    monkeypatch.setenv("EEGBOARD_CACHE", str(tmp_path))
    cached = prepare_task(make_dataset()).cached
    path, X, labels = cached.signals.path.with_suffix(suffix), np.array(cached.trials.X), cached.trials.label
    content = path.read_bytes()
    offsets = range(0, len(content), len(content) // 25)
    overwritten_contents = [content[:offset] + b"\xff" * 9 + content[offset + 9 :] for offset in offsets]
    for corrupt_content in (b"", content[:-7], *overwritten_contents):
        path.write_bytes(corrupt_content)
        trials = prepare_task(make_dataset()).cached.trials
        assert np.array_equal(trials.X, X) and np.array_equal(trials.label, labels)


def test_cache_hit_needs_no_write_access(dataset_path, tmp_path, monkeypatch):
    def refuse_write(*arguments, **keywords):
        raise PermissionError

    monkeypatch.setenv("EEGBOARD_CACHE", str(tmp_path / "cache"))
    cache_key = prepare_task(dataset_path).cached.cache_key
    monkeypatch.setattr(trial_cache, "FileLock", refuse_write)
    monkeypatch.setattr(os, "mkdir", refuse_write)
    assert prepare_task(dataset_path).cached.cache_key == cache_key


def test_transform_is_computed_once_for_all_folds(tmp_path, monkeypatch):
    def compute_variance(X, sfreq, channels):
        with (tmp_path / "calls").open("a") as log:
            print(len(X), file=log)
        return X.var(axis=-1)

    monkeypatch.setenv("EEGBOARD_CACHE", str(tmp_path))
    declared = method(lambda train: None, name="variance", transform=compute_variance)
    experiments = [plan_experiment(declared, seeds=[seed]) for seed in (0, 1)]
    for experiment in experiments:
        for index in range(4):
            features = experiment.build_job(index).signals.open_memmap()
            np.testing.assert_allclose(features, experiment.prepared.cached.trials.X.var(axis=-1), rtol=1e-6)
    assert sum(map(int, (tmp_path / "calls").read_text().split())) < 2 * len(features)


def test_transform_that_mixes_trials_is_refused():
    declared = method(lambda train: None, name="centred", transform=lambda X, *_: X - X.mean(axis=0))
    with pytest.raises(InputError, match="changes with the other trials"):
        plan_experiment(declared).build_job(0)
