"""Whole commands that train little or nothing, on a small simulated task and on one with ten times the subjects."""

import pytest

DATASET_SOURCE = (
    "from eegboard.datasets.simulated.motor import build_sim_motor\n\ndataset = build_sim_motor(subjects={})\n"
)
RUN_ARGUMENTS = ["run", "--dataset", "data.py", "--protocol", "loso", "--method", "chance", "--out", "out"]
COMMANDS = {
    "cold run": RUN_ARGUMENTS,
    "cached run": RUN_ARGUMENTS,
    "verify": ["verify", "out", "--dataset", "data.py"],
    "board": ["board", "out", "--site", "site"],
}


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["check", "tangent-lr"]], ids=" ".join)
def test_command_time_without_data(benchmark, cli, arguments):
    assert benchmark.pedantic(cli, arguments, rounds=3).returncode == 0


@pytest.mark.parametrize("subject_count", [4, 40])
@pytest.mark.parametrize("name", COMMANDS)
def test_command_time_with_data(benchmark, cli, tmp_path, name, subject_count):
    """A cold run reads the data, starts workers, creates an MLflow database, logs to it and builds the site."""
    (tmp_path / "data.py").write_text(DATASET_SOURCE.format(subject_count))
    cache_environment = {"EEGBOARD_CACHE": str(tmp_path / "cache")} if name == "cold run" else {}
    if not cache_environment:
        cli(*RUN_ARGUMENTS)
    process = benchmark.pedantic(cli, COMMANDS[name], {"env": cache_environment}, rounds=1)
    assert process.returncode == 0, process.stderr
