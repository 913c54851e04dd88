import subprocess
import sys
from pathlib import Path

from eegboard import load_results

SCRIPT_PATH = Path(__file__).parents[2] / "docs/examples/study.py"


def test_study_runs_on_real_recordings(real_data, tmp_path):
    recording_path = real_data("MNE-eegbci-data") / "files/eegmmidb/1.0.0/S016/S016R04.edf"
    arguments = [recording_path, "--subjects", "1-3", "--epochs", "2", "--n-iter", "2"]
    process = subprocess.run(
        [sys.executable, "-P", SCRIPT_PATH, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    results = load_results(tmp_path / "eegboard-out")
    assert [result.status for result in results] == ["ok"] * 5
    (tuned,) = [result for result in results if result.folds[0].best_params]
    assert all(0.001 <= fold.best_params["lr"] <= 0.1 for fold in tuned.folds)
    assert (tmp_path / "scores.pdf").read_bytes().startswith(b"%PDF")
    assert "tangent-lr" in (tmp_path / "scores.tex").read_text(encoding="utf-8")
    assert process.stdout.split("Predictions:")[1].count("_hand") == 15
