"""Methods of several files."""

import pytest

from eegboard import InputError
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.synthetic_data import build_synthetic_dataset
from eegboard.methods.registry import find_methods, load_methods

PIPELINE_FILE = """
from pyriemann.estimation import Covariances
from sklearn.pipeline import make_pipeline
from lab_steps import classifier as _classifier

pipeline = make_pipeline(Covariances("oas"), _classifier)
"""
RIEMANN_STEP = "from pyriemann.classification import MDM\nclassifier = MDM()\n"
CONSTANT_STEP = "from sklearn.dummy import DummyClassifier\nclassifier = DummyClassifier()\n"
FUNCTION_FILE = "def lab_method(train):\n    pass\n"


def write_directory(directory, **texts):
    directory.mkdir(exist_ok=True)
    for stem, text in texts.items():
        (directory / f"{stem}.py").write_text(text)
    return str(directory)


def test_directories_with_equal_file_names_run_their_respective_code(tmp_path):
    methods = [
        write_directory(tmp_path / "lab_riemann", method=PIPELINE_FILE, lab_steps=RIEMANN_STEP),
        write_directory(tmp_path / "lab_constant", method=PIPELINE_FILE, lab_steps=CONSTANT_STEP),
    ]
    outputs = run_experiments(build_experiments([build_synthetic_dataset()], [], methods), tmp_path / "output", 1)
    results = [output.result for output in outputs]
    assert [result.method.name for result in results] == ["lab-riemann", "lab-constant"]
    assert results[0].metrics["accuracy"] > 0.9
    assert results[1].metrics["accuracy"] == pytest.approx(0.5, abs=0.1)


def test_entry_file_may_import_its_method(tmp_path):
    directory = write_directory(tmp_path / "lab", method="from lab_fit import lab_method", lab_fit=FUNCTION_FILE)
    (method,) = find_methods(directory)
    assert (method.name, method.source, method.origin) == ("lab-method", tmp_path / "lab/method.py", directory)


def test_only_python_file_is_entry_file(tmp_path):
    directory = write_directory(tmp_path / "lab", single=FUNCTION_FILE)
    assert find_methods(directory)[0].source == tmp_path / "lab/single.py"


def test_directory_without_entry_file_is_refused_and_stops_no_other_method(tmp_path):
    directory = write_directory(tmp_path / "lab", first=FUNCTION_FILE, second=FUNCTION_FILE)
    with pytest.raises(InputError, match=r"has no method\.py"):
        load_methods([directory])
    assert [method.name for method in load_methods([directory, "chance"])] == ["lab", "chance"]


def test_file_with_dictionary_of_pipelines_gives_a_method_for_each(tmp_path):
    text = "from sklearn.svm import SVC\npipelines = {'Soft': SVC(C=0.1), 'Hard': SVC(C=10)}\n"
    methods = find_methods(write_directory(tmp_path / "lab", method=text))
    assert [(method.name, method.parameters["C"].default) for method in methods] == [("Soft", 0.1), ("Hard", 10)]
