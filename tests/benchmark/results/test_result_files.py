"""Result and prior files are data, of a stated size, that every later release must open."""

import base64
import json
import os
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from eegboard import InputError
from eegboard.benchmark.results import array_serialization, store
from eegboard.benchmark.results.result import Result
from eegboard.datasets import priors

FORMAT_1_PATH = Path(__file__).parents[2] / "data" / "result-format-1.json"  # never to be rewritten


def write_modified_result(directory, change):
    content = json.loads(FORMAT_1_PATH.read_text())
    change(content)
    (path := directory / "altered.json").write_text(json.dumps(content))
    return path


def encode_zeros(rows, columns, values):
    return f"float32 {rows}x{columns} {base64.b64encode(zlib.compress(bytes(4 * values))).decode()}"


def test_non_finite_curve_survives_round_trip(tmp_path):
    fold = (
        store.read_record(Result, FORMAT_1_PATH).folds[0].model_copy(update={"curves": {"loss": [1.0, np.inf, np.nan]}})
    )
    store.write_record(fold, tmp_path / "fold.json")
    np.testing.assert_array_equal(
        store.read_record(type(fold), tmp_path / "fold.json").curves["loss"], [1, np.inf, np.nan]
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content.update(format=3, novelty=1), "has format 3, and this eegboard reads formats 1 and 2"),
        (lambda content: content["folds"].pop(), "1 of the task's 2 folds"),
        (lambda content: content["folds"][0]["cost"].update(cpu_seconds="NaN"), "cpu_seconds"),
        (lambda content: content["folds"][0].update(scores=encode_zeros(16, 4, 10**6)), "do not match its shape"),
        (
            lambda content: content["folds"][0].update(scores=encode_zeros(16, 3, 48)),
            "a score for each test trial and class",
        ),
        (lambda content: content["folds"][0].update(scores=encode_zeros(10**6, 10**6, 1)), "limit of 512 MiB"),
        (lambda content: content["folds"][0].update(scores="object 16x4 gAQ="), "array of float32"),
        (lambda content: content["task"].update(classes=["a"] * 10**4), "10000 classes .* past the limit"),
    ],
)
def test_invalid_result_is_refused_with_its_cause(change, cause, tmp_path):
    with pytest.raises(InputError, match=rf"altered\.json.*{cause}"):
        store.read_record(Result, write_modified_result(tmp_path, change))


def test_limit_on_arrays_applies_to_total_of_file(monkeypatch):
    total = 2 * 32 * 4 + 2 * 16 * 4 + 2 * 16 * 4 * 4 + (32 + 4) * 3 * 2
    monkeypatch.setattr(array_serialization, "MAX_ARRAY_BYTES", total)
    for _ in range(2):
        assert store.read_record(Result, FORMAT_1_PATH).status == "ok"
    monkeypatch.setattr(array_serialization, "MAX_ARRAY_BYTES", total - 1)
    with pytest.raises(InputError, match="unpack to more than the limit"):
        store.read_record(Result, FORMAT_1_PATH)


def test_oversized_result_or_pipe_is_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(513 << 20)
    os.mkfifo(tmp_path / "pipe.json")
    monkeypatch.setattr(Path, "read_bytes", lambda path: pytest.fail(f"{path} was read"))
    with pytest.raises(InputError, match=r"large\.json has 513 MiB, and the limit is 512 MiB"):
        store.read_record(Result, tmp_path / "large.json")
    with pytest.raises(InputError, match=r"pipe\.json is not a file"):
        store.read_record(Result, tmp_path / "pipe.json")


def test_oversized_prior_is_refused_unread(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "large.npz", "w") as archive:
        archive.writestr("features.npy", b"")
        archive.filelist[0].file_size = 1025 << 20
    monkeypatch.setattr(np, "load", lambda *_, **__: pytest.fail("np.load was called"))
    with pytest.raises(InputError, match=r"large\.npz.*1025 MiB, and the limit is 1024 MiB"):
        priors.read_prior(tmp_path / "large.npz")


def test_pickle_in_prior_is_not_executed(tmp_path):
    class TouchOnLoad:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    metadata = {"label": ["a"], "stimulus": ["a"], "encoder": "", "revision": "", "note": ""}
    np.savez(tmp_path / "prior.npz", format=1, features=np.array([[TouchOnLoad()]]), **metadata)
    with pytest.raises(InputError, match="allow_pickle"):
        priors.read_prior(tmp_path / "prior.npz")
    assert not (tmp_path / "ran").exists()
