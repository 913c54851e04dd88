import subprocess
from pathlib import Path

import pytest

METHOD_SOURCE = """
import numpy as np
from eegboard import method
from features import compute_features

class NearestMean:
    def __init__(self, X, y):
        self.classes_ = np.unique(y)
        self.means = np.array([compute_features(X[y == name]).mean(axis=0) for name in self.classes_])

    def decision_function(self, X):
        return -((compute_features(X)[:, None] - self.means) ** 2).sum(axis=-1)

@method(band=(8, 30))
def nearest(train):
    return NearestMean(train.X, train.y)
"""
FEATURES_SOURCE = """
import numpy as np
def compute_features(X):
    return np.log(X.var(axis=-1))
"""
SUITE = '[[run]]\ndataset = "sim-motor"\nprotocol = "loso"\nsubjects = "1-2"\nmethod = "nearest.py"\n'


class Project:
    """A user's git repository in the current directory."""

    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    def replace(self, name, old_text, new_text):
        text = Path(name).read_text()
        assert old_text in text
        self.write(name, text.replace(old_text, new_text))

    def run_git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def commit(self):
        self.run_git("add", "--all")
        self.run_git("commit", "--quiet", "--message", "Change")


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    project = Project()
    project.write("nearest.py", METHOD_SOURCE)
    project.write("features.py", FEATURES_SOURCE)
    project.write("baseline/suite.toml", SUITE)
    project.run_git("init", "--quiet")
    project.commit()
    return project
