import hashlib
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from eegboard import InputError
from eegboard.datasets.builtin import eegmat, muse_p300, ssvep_exo
from eegboard.datasets.builtin.downloads import fetch_verified_file, get_data_directory

CONTENT = b"samples"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


def test_missing_file_is_downloaded_once(tmp_path, served_directory, server_url, requested_hosts):
    (served_directory / "record [1].fif").write_bytes(CONTENT)
    for _ in range(2):
        path = fetch_verified_file(server_url, tmp_path / "local", "record [1].fif", SHA256)
        assert path == tmp_path / "local/record [1].fif"
        assert path.read_bytes() == CONTENT
    assert len(requested_hosts) == 1


@pytest.mark.parametrize("served_name", ["run.edf", "other.edf"], ids=["wrong checksum", "not found"])
def test_failed_download_leaves_no_file(tmp_path, served_directory, server_url, served_name):
    (served_directory / served_name).write_bytes(b"an error page")
    with pytest.raises(InputError, match=r"run\.edf is missing and cannot be downloaded from http://127"):
        fetch_verified_file(server_url, tmp_path / "local", "run.edf", SHA256)
    assert list((tmp_path / "local").iterdir()) == []


def test_corrupt_local_file_is_rejected_and_not_modified(tmp_path, server_url, requested_hosts):
    (tmp_path / "run.edf").write_bytes(b"edited")
    with pytest.raises(InputError, match=r"run\.edf is corrupt"):
        fetch_verified_file(server_url, tmp_path, "run.edf", SHA256)
    assert (tmp_path / "run.edf").read_bytes() == b"edited"
    assert not requested_hosts


def test_dataset_variable_overrides_mne_data(data_directory, monkeypatch, tmp_path):
    assert get_data_directory("EEGBCI") == data_directory
    monkeypatch.setenv("MNE_DATA", str(tmp_path / "all"))
    monkeypatch.setenv("MNE_DATASETS_EEGBCI_PATH", str(tmp_path / "physionet"))
    assert get_data_directory("EEGBCI") == tmp_path / "physionet"
    assert get_data_directory("BNCI") == tmp_path / "all"


@pytest.mark.parametrize(
    ("module", "subject", "path_prefix", "file_count"),
    [
        (eegmat, "1", "Subject01_", 2),
        (ssvep_exo, "1", "subject01/", 4),
        (muse_p300, "2", "subject2/session2/", 3),
    ],
    ids=["eegmat", "ssvep-exo", "muse-p300"],
)
def test_real_files_are_downloaded_and_match_shipped_checksums(
    real_data, tmp_path, served_directory, server_url, monkeypatch, module, subject, path_prefix, file_count
):
    source_directory = real_data(module.MANIFEST.local_directory)
    checksums = pd.read_csv(module.MANIFEST.checksum_path)
    checksums = checksums[checksums["path"].str.startswith(path_prefix)]
    checksums.to_csv(tmp_path / "checksums.csv", index=False)
    for relative_path in checksums["path"]:
        (served_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source_directory / relative_path, served_directory / relative_path)
    manifest = replace(module.MANIFEST, base_url=server_url, checksum_path=tmp_path / "checksums.csv")
    monkeypatch.setattr(module, "MANIFEST", manifest)
    monkeypatch.setenv("MNE_DATA", str(tmp_path / "data"))

    paths = module.DATASETS[0].files(subject)
    assert len(paths) == file_count
    assert paths == [tmp_path / "data" / manifest.local_directory / path for path in checksums["path"]]
    assert all(path.is_file() for path in paths)


@pytest.mark.parametrize(("module", "file_count"), [(eegmat, 72), (ssvep_exo, 54), (muse_p300, 45)])
def test_subjects_partition_manifest(monkeypatch, module, file_count):
    monkeypatch.setattr(
        "eegboard.datasets.builtin.downloads.fetch_verified_file", lambda url, directory, path, sha256: path
    )
    (dataset,) = module.DATASETS
    paths_by_subject = [dataset.files(subject) for subject in dataset.subjects]
    assert all(paths == sorted(paths) and paths for paths in paths_by_subject)
    assert sum(map(len, paths_by_subject)) == len(set().union(*paths_by_subject)) == file_count
