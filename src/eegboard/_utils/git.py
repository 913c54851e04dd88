"""Calls of the git executable."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from eegboard._utils.errors import InputError


def run_git(directory: Path, *arguments: str, environment: Mapping[str, str] | None = None) -> str:
    """Run git in `directory` and return its standard output. Raises `InputError` with git's message if it fails."""
    command = ["git", "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", *arguments]
    process = subprocess.run(command, cwd=directory, env=os.environ | dict(environment or {}), capture_output=True)
    if process.returncode:
        raise InputError(f"git {arguments[0]} failed in {directory}: {os.fsdecode(process.stderr).strip()}")
    return os.fsdecode(process.stdout)


def resolve_base_ref(directory: Path, revision: str) -> str:
    """Return the hash of the commit `revision` in the repository of `directory`. Raises `InputError` if it has none."""
    try:
        return run_git(directory, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    except InputError:
        raise InputError(
            f"--base-ref {revision!r} names no commit of this repository. In a shallow clone, fetch it first."
        ) from None


def get_head_commit(directory: Path) -> str:
    """Return the hash of the commit that is checked out in `directory`, or "" outside a repository or without git."""
    try:
        return run_git(directory, "rev-parse", "--verify", "HEAD").strip()
    except (InputError, OSError):
        return ""
