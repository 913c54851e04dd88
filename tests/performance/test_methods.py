"""Every built-in method in one cold run, on simulated trials and on ten times as many. Run it with -s.

Each network trains for exactly two epochs. It prints the seconds that each method's folds took.
"""

import json
import subprocess
import sys

import pytest

from eegboard.methods.registry import get_offline_methods

MOTOR_SOURCE = """
from eegboard.datasets.simulated.motor import build_sim_motor

dataset = build_sim_motor(2, 1, trials_per_run={})
"""
THINGS_SOURCE = "from eegboard.datasets.sim_things import sim_things\n\ndataset = sim_things(1, seen={}, unseen=50)\n"
SETTINGS = {"epochs": 2, "align_epochs": 2, "classify_epochs": 2, "patience": 0}
PYTHON_SCRIPT = f"""
import json, eegboard
methods = {[*get_offline_methods()]}
outputs = eegboard.evaluate(["motor.py", "things.py"], ["loso", "zero-shot-50"], methods, settings={SETTINGS})
print(json.dumps([output.summary() for output in outputs]))
"""
COMMAND = [
    *["-m", "eegboard", "run", "--json", "--dataset=motor.py", "--dataset=things.py"],
    *["--protocol=loso", "--protocol=zero-shot-50"],
    *(f"--method={name}" for name in get_offline_methods()),
    *(f"--set={key}={value}" for key, value in SETTINGS.items()),
]


@pytest.mark.parametrize("arguments", [COMMAND, ["-c", PYTHON_SCRIPT]], ids=["command line", "python"])
@pytest.mark.parametrize("scale", [1, 10])
def test_builtin_method_times(benchmark, tmp_path, monkeypatch, scale, arguments):
    (tmp_path / "motor.py").write_text(MOTOR_SOURCE.format(48 * scale))
    (tmp_path / "things.py").write_text(THINGS_SOURCE.format(100 * scale))
    monkeypatch.setenv("EEGBOARD_CACHE", str(tmp_path / "cache"))
    options = {"cwd": tmp_path, "capture_output": True, "text": True}
    process = benchmark.pedantic(subprocess.run, [[sys.executable, "-P", *arguments]], options)
    assert process.returncode == 0, process.stderr
    seconds = {
        row["method"]: round(row["wall_seconds"], 2) for row in json.loads(process.stdout) if row["status"] == "ok"
    }
    benchmark.extra_info.update(seconds)
    print(f"\n{benchmark.name}: {seconds}")
    assert seconds.keys() == get_offline_methods().keys()
