import re
import shlex
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import Result
from eegboard.cli import app

PAGE = (Path(__file__).parents[3] / "docs" / "submitting.md").read_text(encoding="utf-8")


class Workspace:
    """The commands and files of docs/submitting.md, and operations on the current directory."""

    example_files = dict(re.findall(r"`(\w+\.(?:py|yml))`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL))  # noqa: RUF012
    example_commands = tuple(block.splitlines() for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    method_source = example_files["log_power.py"]

    def run_command(self, command):
        arguments = shlex.split(command.removeprefix("eegboard "), comments=True)
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    def run_git(self, *arguments, author="ada"):
        command = ["git", "-c", f"user.name={author}", "-c", f"user.email={author}@example.org", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def commit(self, author="ada"):
        self.run_git("add", "--all")
        self.run_git("commit", "--quiet", "--message", "Change", author=author)

    def read_results(self, name=None):
        results = {path: store.read_result(path) for path in store.find_result_files([Path("leaderboard/results")])}
        return {path: result for path, result in results.items() if name in (None, result.method.name)}

    def read_site(self):
        paths = [path for path in Path("site").rglob("*.*") if path.is_file() and path.suffix != ".js"]
        return "\n".join(path.read_text(errors="replace") for path in paths)

    def forge_result(self, path, trial_count, **environment):
        """Correct up to `trial_count` wrong predictions in each fold, and make the metrics agree."""
        result, folds = store.read_result(path), []
        for fold in result.folds:
            y, scores = result.task.y[fold.test], fold.scores.copy()
            wrong_indices = np.flatnonzero(scores.argmax(axis=1) != y)[:trial_count]
            scores[wrong_indices] = np.eye(scores.shape[1])[y[wrong_indices]]
            folds.append(fold.model_copy(update={"scores": scores}))
        fields = {name: getattr(result, name) for name in Result.model_fields}
        forged_result = Result(**fields | {"folds": folds, "environment": result.environment | environment})
        store.write_result(forged_result.model_copy(update={"metrics": forged_result.summary()}), path)

    def write_recording(self, directory, subject):
        """Write a recording whose first channel is stronger in the class "left", and whose last channel is flat."""
        import mne

        signal = np.random.default_rng(subject).normal(0, 1e-5, (5, 128 * 84))
        onsets, labels = 2 + 2 * np.arange(40), np.resize(["left", "right"], 40)
        for onset in onsets[labels == "left"]:
            signal[0, onset * 128 : (onset + 2) * 128] *= 1.2
        signal[-1] = 0
        raw = mne.io.RawArray(signal, mne.create_info(["C3", "Cz", "C4", "Pz", "Oz"], 128, "eeg"), verbose="error")
        path = Path(directory, f"sub-{subject:02}", "run-1_raw.fif")
        path.parent.mkdir(parents=True)
        raw.set_annotations(mne.Annotations(onsets, 0, labels)).save(path, verbose="error")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty current directory."""
    (tmp_path / "repository").mkdir()
    monkeypatch.chdir(tmp_path / "repository")
    return Workspace()


@pytest.fixture(scope="session")
def documented_submission(tmp_path_factory):
    """A directory in which the first example of docs/submitting.md was followed, and each command's outcome."""
    directory, workspace = tmp_path_factory.mktemp("submission"), Workspace()
    (directory / "log_power.py").write_text(workspace.method_source)
    with chdir(directory):
        return directory, [workspace.run_command(command) for command in workspace.example_commands[0]]


@pytest.fixture
def result_path(documented_submission, workspace):
    """The path of the example's result under `loso`, after copying that directory into the workspace."""
    shutil.copytree(documented_submission[0], Path.cwd(), dirs_exist_ok=True)
    return next(Path("leaderboard/results/sim-motor/loso").glob("log-power-*"))
