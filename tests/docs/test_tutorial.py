"""Runs every code block of docs/tutorial.md in order, on four of its eight subjects."""

import os
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from tests.helpers.manual import read_code_blocks

SUBJECTS = range(1, 5)


def run_code_block(block, directory, environment):
    """Save or run `block`, and return its standard output."""
    if block.file_name:
        (directory / block.file_name).write_text(block.code, encoding="utf-8")
        return ""
    if block.language == "python":
        command = [sys.executable, "-P", "-c", block.code.replace("range(1, 9)", repr(SUBJECTS))]
    else:
        shell_function = f'eegboard() {{ {shlex.quote(sys.executable)} -P -m eegboard "$@"; }}'
        command = ["bash", "-ec", f"{shell_function}\n{block.code}"]
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, f"{block.code}\n{process.stdout}\n{process.stderr}"
    return process.stdout


def test_tutorial_produces_table_and_figure(tmp_path, real_data):
    physionet_directory = real_data("MNE-eegbci-data")
    for subject in SUBJECTS:
        for run in (4, 8, 12):
            file_name = f"S{subject:03}R{run:02}.edf"
            if not (physionet_directory / f"files/eegmmidb/1.0.0/S{subject:03}" / file_name).exists():
                pytest.skip(f"MNE_DATA holds no {file_name}, and tests download no recordings")
    environment = os.environ | {"MNE_DATASETS_EEGBCI_PATH": str(physionet_directory.parent)}

    outputs = [run_code_block(block, tmp_path, environment) for block in read_code_blocks("tutorial.md")]

    assert "T0" in outputs[1]
    assert "left_hand" in outputs[2]
    assert list((tmp_path / "eegboard-out/inspect").iterdir())
    assert "band-power" in (tmp_path / "eegboard-out/site/index.html").read_text(encoding="utf-8")
    assert (tmp_path / "scores.pdf").read_bytes().startswith(b"%PDF")
    subject_scores = pd.read_csv(tmp_path / "subject_scores.csv")
    subject_counts = subject_scores["method"].value_counts().to_dict()
    assert subject_counts == dict.fromkeys(["band-power", "tangent-lr", "eye-channels"], len(SUBJECTS))
    table_lines = (tmp_path / "table.tex").read_text().splitlines()
    for method_name, mean_accuracy in subject_scores.groupby("method")["accuracy"].mean().items():
        assert any(method_name in line and f"{100 * mean_accuracy:.1f}" in line for line in table_lines)
