"""Every form of one-file submission, and the same objects handed over in Python."""

import sys
from functools import partial

import numpy as np
import pytest
import torch
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.pipeline import make_pipeline

from eegboard import InputError
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.synthetic_data import MOTOR_IMAGERY_SPEC, SSVEP_SPEC, build_synthetic_dataset
from eegboard.methods.registry import convert_to_methods, load_methods

IMPORTS = """
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.pipeline import make_pipeline
"""
FUNCTION = f"""{IMPORTS}
def build(kind):
    return make_pipeline(Covariances(kind), MDM())

def plain_mdm(train, kind="oas"):
    return build(kind).fit(train.X, train.y)
"""
MODULE = """
from torch import nn

class Power(nn.Module):
    def forward(self, X):
        return X.square().mean(dim=-1).log()

class PowerNet(nn.Sequential):
    def __init__(self, n_chans, n_outputs):
        super().__init__(Power(), nn.Linear(n_chans, n_outputs))
"""
GRID = """
name: CSP + SVM
paradigms: [LeftRightImagery, MotorImagery]
citations: [https://doi.org/10.1007/BF01129656]
pipeline:
  - {name: Covariances, from: pyriemann.estimation, parameters: {estimator: oas}}
  - {name: CSP, from: pyriemann.spatialfilters}
  - {name: SVC, from: sklearn.svm, parameters: {kernel: linear}}
param_grid:
  csp__nfilter: [2, 4]
"""
ERP = """
name: ERP + MDM
paradigms: [P300]
pipeline:
  - {name: ERPCovariances, from: pyriemann.estimation, parameters: {estimator: oas, classes: [1]}}
  - {name: MDM, from: pyriemann.classification}
"""
BANK = """
name: Bank
paradigms: [FilterBankSSVEP]
pipeline:
  - {name: ExtendedSSVEPSignal, from: moabb.pipelines.features}
  - {name: Covariances, from: pyriemann.estimation, parameters: {estimator: oas}}
  - {name: MDM, from: pyriemann.classification}
"""
CCA = "name: CCA\nparadigms: [SSVEP]\npipeline: [{name: SSVEP_CCA, from: moabb.pipelines.classification}]"
PIPELINE = f"{IMPORTS}\nlast = MDM()\npipe = make_pipeline(Covariances('oas'), last)\n"
DICTIONARY = f"{PIPELINE}PIPELINE = dict(name='Dict', paradigms=['MotorImagery'], pipeline=pipe)"


def compute_accuracy(method, input_spec=MOTOR_IMAGERY_SPEC, settings=None):
    experiment = build_experiments([build_synthetic_dataset(input_spec)], [], [method], settings=settings)[0]
    fold = run_fold(experiment.build_job(0))
    return np.mean(fold.scores.argmax(axis=1) == experiment.prepared.info.y[fold.test])


@pytest.mark.parametrize(
    ("file", "text", "name", "band"),
    [
        ("a.py", FUNCTION, "plain-mdm", None),
        ("my_pipe.py", PIPELINE, "my-pipe", None),
        ("a.py", DICTIONARY, "Dict", (8, 32)),
        ("a.py", MODULE, "power-net", None),
        ("my_net.py", MODULE + "net = PowerNet(14, 2)", "my-net", None),
        ("a.yml", GRID, "CSP + SVM", (8, 32)),
        ("a.YAML", "\ufeff" + ERP.replace("\n", "\r\n"), "ERP + MDM", (1, 24)),
        ("a.yml", BANK, "Bank", (7, 45)),
        ("a.yml", CCA, "CCA", (7, 45)),
    ],
    ids=["function", "pipeline", "dictionary", "class", "instance", "grid", "numbered", "bank", "epochs"],
)
def test_each_file_form_gives_one_method_that_learns(tmp_path, file, text, name, band):
    (tmp_path / file).write_text(text, encoding="utf-8")
    (method,) = convert_to_methods(tmp_path / file)
    assert (method.name, method.band) == (name, band)
    settings = {"lr": 0.05, "epochs": 10} if "lr" in method.parameters else {}
    assert compute_accuracy(method, SSVEP_SPEC if "SSVEP" in text else MOTOR_IMAGERY_SPEC, settings) > 0.9


def test_declared_method_takes_precedence_over_functions_and_imports(tmp_path):
    declared = (
        "from eegboard import method\nfrom eegboard.methods.zoo.chance import chance\nmine = method(lambda train: 1)"
    )
    (tmp_path / "a.py").write_text(f"{FUNCTION}\n{declared}")
    assert [item.name for item in convert_to_methods(tmp_path / "a.py")] == ["<lambda>"]


def test_module_instance_has_same_weights_at_each_load(tmp_path):
    (tmp_path / "a.py").write_text(MODULE + "net = PowerNet(14, 2)")
    jobs = [
        build_experiments([build_synthetic_dataset()], [], [str(tmp_path / "a.py")], settings={"epochs": 1})[
            0
        ].build_job(0)
        for _ in range(2)
    ]
    np.testing.assert_array_equal(*(run_fold(job).scores for job in jobs))


def test_objects_run_in_workers_and_are_left_unfitted(tmp_path):
    def fit_pipeline(train, kind):
        return make_pipeline(Covariances(kind), MDM()).fit(train.X, train.y)

    pipeline = make_pipeline(Covariances("oas"), MDM())
    outputs = run_experiments(
        build_experiments([build_synthetic_dataset()], [], [pipeline, partial(fit_pipeline, kind="oas")]), tmp_path, 1
    )
    assert [item.result.method.name for item in outputs] == ["covariances-mdm", "fit-pipeline"]
    assert outputs[0].result.metrics["accuracy"] > 0.9
    np.testing.assert_array_equal(outputs[0].result.scores, outputs[1].result.scores)
    assert compute_accuracy(pipeline) > 0.9
    assert not hasattr(pipeline[-1], "classes_")


def test_module_instance_is_copied_for_each_fold():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(14 * 256, 2))
    weights = module[1].weight.detach().clone()
    assert compute_accuracy(module, settings={"epochs": 5}) > 0.9
    assert torch.equal(module[1].weight, weights)


def test_pipelines_with_other_parameters_share_no_fold():
    pipelines = [make_pipeline(Covariances(kind), MDM()) for kind in ("oas", "lwf")]
    first, second = (build_experiments([build_synthetic_dataset()], [], [item])[0].identities for item in pipelines)
    assert not set(first) & set(second)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("a.py", "def f(:", "SyntaxError"),
        ("a.py", "import no_such_library", "no_such_library"),
        ("a.py", "x = 1", "defines no method"),
        ("a.yml", "", "name, paradigms and pipeline"),
        ("a.yml", "name: [", "ParserError"),
        ("a.yml", ERP.replace("P300", "P3000"), "Did you mean 'P300'"),
        ("a.yml", ERP.replace("name: MDM", "name: Nothing"), "no attribute 'Nothing'"),
        ("a.yml", ERP.replace("from: pyriemann.classification", ""), "name and from"),
    ],
)
def test_invalid_file_is_refused_with_name_and_cause(tmp_path, file, text, cause):
    (tmp_path / file).write_text(text)
    with pytest.raises(InputError, match=f"(?s){file}.*{cause}"):
        load_methods([str(tmp_path / file)])


def test_invalid_file_stops_no_other_method(tmp_path):
    (tmp_path / "broken_one.py").write_text("def f(:")
    experiments = build_experiments([build_synthetic_dataset()], [], [str(tmp_path / "broken_one.py"), "chance"])
    broken, control = (item.result for item in run_experiments(experiments, tmp_path, 1))
    assert (broken.method.name, broken.status, control.status) == ("broken-one", "failed", "ok")
    assert "SyntaxError" in broken.error


@pytest.mark.parametrize("typo", ["tangent-rl", "absent.py", 3])
def test_unknown_name_is_refused_among_valid_names(typo):
    with pytest.raises(InputError, match=str(typo)):
        load_methods(["chance", typo])


def test_plugin_registers_methods_and_invalid_plugin_stops_no_other(tmp_path, monkeypatch):
    (tmp_path / "lab_methods.py").write_text(PIPELINE)
    (info := tmp_path / "lab-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[eegboard.methods]\nlab-mdm = lab_methods:pipe\nlab-bad = absent:x\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lab_methods", raising=False)
    assert compute_accuracy("lab-mdm") > 0.9
    assert [item.name for item in load_methods(["lab-bad", "lab-mdm"])] == ["lab-bad", "lab-mdm"]
    with pytest.raises(InputError, match=r"lab-bad .* cannot be loaded"):
        convert_to_methods("lab-bad")
