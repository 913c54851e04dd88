"""`install` selects the pinned Python version, and `.ci/base-ref` selects the exact gate's base commit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT_DIRECTORY = Path(__file__).parents[1]
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def write_executable(path, shell_code):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{shell_code}\n")
    path.chmod(0o755)


@pytest.fixture
def run_install(tmp_path):
    """Runs a copy of `install`. PATH has `shims`, which fail as pyenv's do for a missing version, and then `bin`."""
    shutil.copy(ROOT_DIRECTORY / "install", tmp_path)
    (tmp_path / ".python-version").write_text(f"{PYTHON_VERSION}\n")
    for name in ["python", "python3", f"python{PYTHON_VERSION}"]:
        write_executable(tmp_path / "shims" / name, "echo 'pyenv: version is not installed' >&2; exit 127")
    (tmp_path / "bin").mkdir()
    for name in ["dirname", "tr"]:
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))

    def run_script():
        environment = {"PATH": f"{tmp_path / 'shims'}:{tmp_path / 'bin'}"}
        return subprocess.run([tmp_path / "install", "--help"], env=environment, capture_output=True, text=True)

    return run_script


def test_install_skips_failing_shim(tmp_path, run_install):
    write_executable(tmp_path / f"bin/python{PYTHON_VERSION}", f'exec "{sys.executable}" "$@"')
    process = run_install()
    assert process.returncode == 0, process.stderr
    unwrapped_usage = "".join(process.stdout.split())  # pip wraps its usage line, also inside a long path
    assert f"{tmp_path}/.venv/bin/python-mpipinstall" in unwrapped_usage


def test_install_requests_missing_version_from_uv(tmp_path, run_install):
    write_executable(tmp_path / "bin/uv", f'echo "$@" > "{tmp_path}/arguments"; [ "$1" = --version ]')
    process = run_install()
    assert f"--python {PYTHON_VERSION} python -m venv {tmp_path}/.venv" in (tmp_path / "arguments").read_text()
    assert process.returncode == 2
    assert "uv could not install it" in process.stderr


def test_install_reports_missing_version_in_one_line(tmp_path, run_install):
    process = run_install()
    assert process.returncode == 2
    (message,) = process.stderr.splitlines()
    assert f"needs Python {PYTHON_VERSION}" in message
    assert not (tmp_path / ".venv").exists()


def test_install_preserves_environment_of_other_version(tmp_path, run_install):
    write_executable(tmp_path / ".venv/bin/python", "echo 3.11")
    process = run_install()
    assert process.returncode == 2
    assert "Delete .venv" in process.stderr
    assert (tmp_path / ".venv/bin/python").exists()


def run_git(directory, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.check_output(command, cwd=directory, text=True).strip()


def get_base_subject(directory, base_ref=""):
    environment = os.environ | {"BASE_REF": base_ref}
    commit = subprocess.check_output([ROOT_DIRECTORY / ".ci/base-ref"], cwd=directory, env=environment, text=True)
    return run_git(directory, "log", "-1", "--format=%s", commit.strip())


@pytest.fixture
def shallow_clone(tmp_path):
    """A clone of depth 1, of a repository whose commits have the subjects "first", "second" and "third"."""
    run_git(tmp_path, "init", "--quiet", "--initial-branch=main", "origin")
    for subject in ["first", "second", "third"]:
        run_git(tmp_path / "origin", "commit", "--allow-empty", "--message", subject)
    run_git(tmp_path, "clone", "--quiet", "--depth=1", (tmp_path / "origin").as_uri(), "clone")
    return tmp_path / "clone"


@pytest.mark.parametrize(("base_ref", "expected_subject"), [("", "second"), ("HEAD~2", "first"), ("0" * 40, "second")])
def test_base_ref_fetches_history_of_shallow_clone(shallow_clone, base_ref, expected_subject):
    assert get_base_subject(shallow_clone, base_ref) == expected_subject


def test_base_ref_is_merge_base_on_branch(shallow_clone):
    run_git(shallow_clone, "switch", "--quiet", "--create", "feature")
    for subject in ["fourth", "fifth"]:
        run_git(shallow_clone, "commit", "--allow-empty", "--message", subject)
    assert get_base_subject(shallow_clone) == "third"


def test_base_ref_is_head_without_history(shallow_clone):
    run_git(shallow_clone, "remote", "remove", "origin")
    assert get_base_subject(shallow_clone) == "third"
