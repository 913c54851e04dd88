"""`eegboard regress`: its Markdown, its JUnit file, its limits and its exit status."""

from xml.etree import ElementTree

import pytest

SUITE = '[[run]]\ndataset = "sim-motor"\nprotocol = "loso"\nsubjects = "1-3"\nmethod = "nearest.py"\n'
METHOD_SOURCE = """
import time
import numpy as np

class NearestMean:
    def __init__(self, train):
        self.classes_ = np.unique(train.y)
        self.means = np.array([np.log(train.X[train.y == name].var(-1)).mean(0) for name in self.classes_])
        self.sign = 1

    def decision_function(self, X):
        return -self.sign * ((np.log(X.var(-1))[:, None] - self.means) ** 2).sum(axis=-1)

def nearest(train):
    return NearestMean(train)
"""


@pytest.fixture
def run_gate(cli, tmp_path):
    """Record a baseline, and return a function that gives the gate's process and its JUnit test suite."""

    def run_command(*arguments):
        process = cli("regress", "--jobs", 1, "--junit", "gate.xml", *arguments)
        return process, ElementTree.parse(tmp_path / "gate.xml").getroot()[0]

    (tmp_path / "baseline").mkdir()
    (tmp_path / "baseline" / "suite.toml").write_text(SUITE)
    (tmp_path / "nearest.py").write_text(METHOD_SOURCE)
    process, report = run_command("--update", "--seeds", "0,1,2")
    assert process.returncode == 0, process.stderr
    assert 0.25 < float(report.find("testcase/properties/property[@name='accuracy']").get("value")) < 1
    return run_command


def test_junit_file_is_replaced_on_every_exit(run_gate, tmp_path):
    (tmp_path / "nearest.py").write_text("raise ValueError('\\x1b[31m<b> & |')\n")
    process, report = run_gate()
    assert process.returncode == 1
    assert report.find("testcase/failure").get("type") == "failed"
    assert " [31m<b> & |" in report.find("testcase/failure").get("message")
    (tmp_path / "nearest.py").write_text(METHOD_SOURCE)
    (tmp_path / "baseline" / "suite.toml").write_text(SUITE.replace("sim-motor", "absent"))
    process, report = run_gate()
    assert (process.returncode, report.get("errors")) == (2, "1")
    assert "absent" in report.find("testcase/error").get("message")


def test_report_names_subject_whose_accuracy_fell(run_gate, tmp_path):
    (tmp_path / "nearest.py").write_text(METHOD_SOURCE.replace("sign = 1", "sign = 1 if '2' in train.subject else -1"))
    (tmp_path / "baseline" / "suite.toml").write_text(f"{SUITE}max_subject_drop = 0.05\n")
    process, _ = run_gate()
    assert process.returncode == 1
    assert "accuracy of subject 2 fell" in process.stdout
    assert "Subjects that fell most: 2 (-0." in process.stdout
    process, _ = run_gate("--update", "--seeds", "0,1,2")
    assert "Accuracy (previous)" in process.stdout
    assert ", -0." in process.stdout
