"""A user's file behaves in a fold as it does in a script, and no change to what it uses goes unseen."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

from eegboard.benchmark.results import store
from tests.helpers.runner import make_dataset, run_methods, write_method_file

DATASET = make_dataset(subjects=2)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)


def run_file(path, seeds=(0,)):
    outputs = run_methods(Path("out"), path, dataset=DATASET, seeds=seeds)
    assert [output.result.error for output in outputs] == [""] * len(seeds)
    return outputs[0]


def test_top_level_statements_hold_in_fold_of_their_method_alone(tmp_path):
    top_level = "helper.FIRST_CHANNEL = 1; np.seterr(divide='raise'); os.environ['LAB_MODE'] = 'on'"
    assertion = "assert np.geterr()['divide'] == 'raise' and os.environ['LAB_MODE'] == 'on'"
    ablated_path = write_method_file(tmp_path, assertion, "ablated", top_level)
    plain_path = write_method_file(tmp_path, "assert 'LAB_MODE' not in os.environ")
    with np.errstate():
        ablated, plain = run_methods(tmp_path, ablated_path, plain_path)
    assert plain.result.metrics["accuracy"] > 0.8 > 0.65 > ablated.result.metrics["accuracy"]


@pytest.mark.parametrize(
    ("top_level", "statement"),
    [
        ("import pickle", "model = pickle.loads(pickle.dumps(model))"),
        ("import threading; LOCK = threading.Lock()", "assert not LOCK.locked()"),
        ("import functools\n@functools.cache\ndef get_three(): return 3", "assert get_three() == 3"),
        (
            "import joblib\ndef negate(x): return -x",
            "assert joblib.Parallel(2)(joblib.delayed(negate)(x) for x in [1]) == [-1]",
        ),
        *(
            (
                "import multiprocessing\nhelper.FIRST_CHANNEL = 2\ndef get_channel(): return helper.FIRST_CHANNEL",
                f"with multiprocessing.get_context({context!r}).Pool(1) as pool: assert pool.apply(get_channel) == 2",
            )
            for context in ("forkserver", "spawn", "fork")
        ),
    ],
    ids=["pickle", "lock", "cache", "joblib", "forkserver", "spawn", "fork"],
)
def test_file_may_pickle_and_start_processes(top_level, statement, tmp_path):
    assert run_file(write_method_file(tmp_path, statement, top_level=top_level)).folds_computed == 2


def test_data_loader_workers_find_class_of_file(tmp_path):
    top_level = (
        "import torch\nclass Rows(torch.utils.data.Dataset):\n"
        "    def __len__(self): return 2\n    def __getitem__(self, index): return index"
    )
    statement = "assert list(torch.utils.data.DataLoader(Rows(), None, num_workers=1)) == [0, 1]"
    assert run_file(write_method_file(tmp_path, statement, top_level=top_level)).folds_computed == 2


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated eagerly")
def test_annotations_may_name_type_checking_imports(tmp_path):
    top_level = "import typing\nif typing.TYPE_CHECKING:\n    from eegboard import TrainingSet, Scale"
    path = Path(write_method_file(tmp_path, top_level=top_level))
    path.write_text(path.read_text().replace("(train, jitter=0.01)", "(train: TrainingSet, jitter: Scale = 0.01)"))
    (output,) = run_methods(tmp_path, str(path), dataset=DATASET, settings={"jitter": "0.02"})
    assert (output.result.status, output.result.method.settings) == ("ok", {"jitter": 0.02})


@pytest.mark.parametrize(
    "statement",
    [
        "model.embed = lambda X: X[:, :0, 0]",
        "model.embed = lambda X: X; model.anchors_ = np.zeros((2, 7, 7))",
        "model.embed = lambda X: X * np.nan",
        "model.curves_ = {'loss': None}",
        "model.n_parameters_ = 'many'",
    ],
)
def test_invalid_optional_output_costs_no_scores(statement, tmp_path):
    output = run_file(write_method_file(tmp_path, statement))
    assert store.read_result(output.path).metrics["accuracy"] > 0.8


@pytest.mark.parametrize("scale", [1e-12, 1e6])
def test_embeddings_of_any_scale_are_stored_beside_result(scale, tmp_path):
    output = run_file(write_method_file(tmp_path, f"model.embed = lambda X: X.var(axis=-1) * {scale}"))
    embeddings = store.read_result(output.path).folds[0].embeddings.astype(float)
    assert embeddings[1::2, 0].mean() / embeddings[::2, 0].mean() == pytest.approx(1.3**2, rel=0.1)
    assert '"embeddings"' not in output.path.read_text()


@pytest.mark.parametrize(
    ("top_level", "expression"),
    [
        ("CHANNEL = int(open('value.txt').read())", "CHANNEL"),
        ("", "int(open('value.txt').read())"),
        ("import importlib", "importlib.import_module('value').CHANNEL"),
        ("", "int(os.environ['CHANNEL'])"),
        ("import subprocess", "int(subprocess.check_output(['cat', 'value.txt']))"),
    ],
    ids=["top level", "open", "dynamic import", "environment", "child process"],
)
def test_changed_input_is_neither_reused_nor_pooled(top_level, expression, tmp_path, monkeypatch):
    def set_channel(channel):
        Path("value.txt").write_text(str(channel))
        Path("value.py").write_text(f"CHANNEL = {channel}" + " " * channel)
        monkeypatch.setenv("CHANNEL", str(channel))

    path = write_method_file(tmp_path, f"helper.FIRST_CHANNEL = {expression}", top_level=top_level)
    set_channel(0)
    before, repeat = run_file(path), run_file(path)
    set_channel(1)
    other_seed, after = run_file(path, seeds=[1]), run_file(path)
    assert [output.folds_computed for output in (before, repeat, other_seed, after)] == [2, 0, 2, 2]
    assert before.result.metrics["accuracy"] > 0.8 > 0.7 > after.result.metrics["accuracy"]
    assert before.result.revision == repeat.result.revision != after.result.revision == other_seed.result.revision
    assert str(tmp_path) not in after.path.read_text().replace(path, "")


def test_new_seed_is_checked_against_result_without_folds(tmp_path, monkeypatch):
    path = write_method_file(tmp_path, "helper.FIRST_CHANNEL = int(os.environ.get('CHANNEL', 0))")
    first, second = run_file(path), run_file(path, seeds=[1])
    monkeypatch.setenv("CHANNEL", "1")
    assert first.result.revision == second.result.revision != run_file(path, seeds=[2]).result.revision


def test_checkpoint_that_method_writes_is_not_an_input(tmp_path):
    path = write_method_file(tmp_path, "np.save('checkpoint.npy', train.X); np.load('checkpoint.npy')")
    assert [run_file(path).folds_computed for _ in range(2)] == [2, 0]


def test_file_edited_between_folds_fails_run(tmp_path):
    Path("value.txt").write_text("0")
    os.utime("value.txt", (0, 0))
    statement = "open('value.txt', 'a+').write(fold); os.utime('value.txt', (0, 0))"
    (output,) = run_methods(tmp_path, write_method_file(tmp_path, statement), dataset=DATASET)
    assert output.result.error == "value.txt changed during the run. Run it again."
