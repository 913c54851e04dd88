"""A fold with an equal cache key is never computed twice, and a fold with another key is never reused."""

import os
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from eegboard import method
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.results import environment
from eegboard.datasets.priors import Prior
from tests.helpers.runner import make_dataset, plan_experiment, run_methods, write_method_file

NOTEBOOK_SOURCE = """
class Model:
    def predict_proba(self, X):
        return LEVEL if X in {"a", "b", "c"} else Model

def fit(train):
    from eegboard import fit_network
    return Model()
"""


@pytest.fixture(autouse=True)
def isolated_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)


def edit_file(path, old_text, new_text):
    """Make an edit that the modification time does not show."""
    path = Path(path)
    status = path.stat()
    assert old_text in path.read_text()
    path.write_text(path.read_text().replace(old_text, new_text))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_changed_source_helper_setting_seed_or_data_is_recomputed(tmp_path):
    path = write_method_file(tmp_path)
    outputs = run_methods(tmp_path, path)
    edit_file(path, "** 2", "** 4")
    outputs += run_methods(tmp_path, path)
    edit_file("helper.py", "+ 1", "+ 9")
    outputs += run_methods(tmp_path, path)
    outputs += run_methods(tmp_path, path, settings={"jitter": "0.02"})
    outputs += run_methods(tmp_path, path, seeds=[1])
    outputs += run_methods(tmp_path, path, dataset=make_dataset(gain=1.4))
    assert [output.folds_computed for output in outputs] == [4] * 6
    assert len({output.result.scores.tobytes() for output in outputs}) == 6
    assert run_methods(tmp_path, path, settings={"jitter": "0.01"})[0].folds_computed == 0  # the default value


def test_comments_docstrings_and_formatting_change_no_key(tmp_path):
    path = write_method_file(tmp_path)
    before = plan_experiment(path)
    edit_file(path, "class Nearest:", "# A comment.\n\nclass Nearest:\n    'A docstring.'")
    edit_file("helper.py", "(axis=-1)", "(\n        axis=-1,\n    )")
    after = plan_experiment(path)
    assert (after.identities, after.info.code_hash) == (before.identities, before.info.code_hash)


@pytest.mark.parametrize(
    ("statement", "helper_path"),
    [
        ("from parts import deep", "parts/deep.py"),
        ("import parts.deep", "parts/__init__.py"),
        ("import sys; sys.path.append(__file__.replace('mine/nearest.py', 'lib')); import far", "../lib/far.py"),
    ],
)
def test_key_covers_local_modules_in_any_directory(statement, helper_path, tmp_path):
    path = Path(write_method_file(tmp_path / "mine", top_level=statement))
    for module_path in (path.parent / helper_path, path.parent / "parts/deep.py"):
        module_path.parent.mkdir(exist_ok=True)
        module_path.write_text("A = 1")
    identities = plan_experiment(str(path)).identities
    assert plan_experiment(str(path)).identities == identities
    edit_file(path.parent / helper_path, "1", "2")
    assert set(plan_experiment(str(path)).identities).isdisjoint(identities)


def test_local_file_does_not_shadow_library(tmp_path):
    path = write_method_file(tmp_path)
    for name in ("numpy", "random"):
        (tmp_path / f"{name}.py").write_text("raise RuntimeError")
    assert run_methods(tmp_path, path)[0].result.status == "ok"


@pytest.mark.parametrize("value", ["n.json", "~/n.json", ["a", ("n.json",)], {"weights": Path("n.json")}])
def test_key_covers_files_named_anywhere_in_setting(value, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path = write_method_file(tmp_path)
    edit_file(path, "jitter=0.01", "jitter=None")
    Path("n.json").write_text("14")
    before = plan_experiment(path, settings={"jitter": value})
    edit_file("n.json", "14", "15")
    after = plan_experiment(path, settings={"jitter": value})
    assert set(after.identities).isdisjoint(before.identities) and after.info.code_hash != before.info.code_hash


def test_key_covers_versions_of_imported_packages(tmp_path, monkeypatch):
    site_directory = tmp_path / "site-packages"
    (site_directory / "mylab-1.dist-info").mkdir(parents=True)
    (site_directory / "mylab.py").touch()
    monkeypatch.syspath_prepend(site_directory)
    path = write_method_file(tmp_path, top_level="import mylab")
    experiments = []
    for version in "12":
        (site_directory / "mylab-1.dist-info/METADATA").write_text(f"Name: mylab\nVersion: {version}\n")
        experiments.append(plan_experiment(path))
        assert experiments[-1].identities
    assert set(experiments[0].identities).isdisjoint(experiments[1].identities)


def test_key_covers_libraries_and_device_but_not_file_formats(monkeypatch):
    experiment = plan_experiment("chance")
    identities = experiment.identities
    assert {"eegboard.benchmark.execution.fold", "eegboard.benchmark.execution.scoring"} <= set(experiment.code.files)
    covered_modules = [name for name in experiment.code.files if ".results." in name or ".analysis." in name]
    assert covered_modules == ["eegboard.benchmark.analysis.metrics"]  # a search selects settings by these metrics
    assert set(replace(experiment, device="cuda").identities).isdisjoint(identities)
    assert plan_experiment("eegnet").device in ("cpu", "cuda")
    monkeypatch.setattr(environment, "get_library_versions", lambda: {"numpy": "99"})
    assert set(plan_experiment("chance").identities).isdisjoint(identities)


def test_builtin_method_has_versions_and_no_code_hash():
    network, control = plan_experiment("eegnet"), plan_experiment("chance")
    assert (network.info.code_hash, control.info.code_hash) == ("", "")
    assert set(network.versions) - set(control.versions) == {"trainer"}


def test_notebook_method_is_identified_by_code_and_state():
    def plan_cell(source=NOTEBOOK_SOURCE, level=1, file_name="<cell 1>"):
        namespace = {"__name__": "__main__", "LEVEL": level}
        exec(compile(source, file_name, "exec"), namespace)
        return plan_experiment(namespace["fit"])

    experiment = plan_cell()
    assert plan_cell(file_name="<cell 2>").identities == experiment.identities
    commented_source = NOTEBOOK_SOURCE.replace("(train):", "(train):\n    'A docstring.'\n    # A comment.")
    assert plan_cell(commented_source).identities == experiment.identities
    edited_sources = [NOTEBOOK_SOURCE.replace('"c"', '"d"'), NOTEBOOK_SOURCE.replace("Model()", "Model")]
    others = [plan_cell(level=2), *map(plan_cell, edited_sources)]
    assert len({other.identities[0] for other in [experiment, *others]}) == 4
    assert "trainer" in experiment.versions
    assert "torch" in experiment.code.libraries  # so it is imported, and seeded, before the method runs


def test_settings_with_equal_repr_have_different_keys(tmp_path):
    path, zeros = write_method_file(tmp_path), np.zeros(5000)
    edit_file(path, "jitter=0.01", "jitter=None")
    values = [lambda: 1, lambda: 2, zeros, np.where(np.arange(5000) == 2500, 1, zeros)]
    assert len({plan_experiment(path, settings={"jitter": value}).identities[0] for value in values}) == 4


def test_method_has_one_identity_from_file_copy_and_import(tmp_path, monkeypatch):
    from_file = plan_experiment(write_method_file(tmp_path / "mine"))
    from_copy = plan_experiment(write_method_file(tmp_path / "copy"))
    monkeypatch.syspath_prepend(tmp_path / "mine")
    for name in ("nearest", "helper"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    from eegboard._utils.code.source_importer import register_module_sources

    register_module_sources({})
    module = import_module("nearest")
    from_import = plan_experiment(module.nearest)
    assert from_file.identities == from_copy.identities == from_import.identities
    assert from_import.info.origin == "mine/nearest.py"

    module.helper.FIRST_CHANNEL = 1  # drops the only informative channel
    (modified,) = run_methods(tmp_path, module.nearest)
    assert modified.result.method.code_hash != from_file.info.code_hash
    assert modified.result.metrics["accuracy"] < 0.65


def test_pipelines_with_different_parameters_have_different_files(tmp_path):
    estimators = [DummyClassifier(), DummyClassifier(strategy="most_frequent")]
    experiments = build_experiments([make_dataset()], [], estimators)
    assert [experiment.info.parameters for experiment in experiments] == [{}, {"strategy": "most_frequent"}]
    assert len({experiment.get_result_path(tmp_path) for experiment in experiments}) == 2


def test_task_version_covers_priors(tmp_path):
    def plan_with_prior(value):
        prior = Prior(np.full((2, 5), value, dtype=np.float32), np.array(["a", "b"]), np.array(["a", "b"]))
        dataset = replace(make_dataset(), priors=lambda: {"text": prior})
        return plan_experiment(method(lambda train: None, name="reader", priors=("text",)), dataset)

    before, after = plan_with_prior(1), plan_with_prior(2)
    assert before.info.prior_widths == {"text": 5}
    assert before.prepared.info.version != after.prepared.info.version
    assert before.get_result_path(tmp_path) != after.get_result_path(tmp_path)
    assert before.build_job(0, tmp_path).stage_directory != after.build_job(0, tmp_path).stage_directory
