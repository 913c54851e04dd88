"""`eegboard verify --retrain`."""

import hashlib
import json
from pathlib import Path


def test_honest_results_verify_without_authors_file(result_path, workspace):
    Path("log_power.py").unlink()
    plain_outcome, retrained_outcome = map(workspace.run_command, workspace.example_commands[1])
    assert "6 of 6 results verified." in plain_outcome.stdout
    assert (retrained_outcome.exit_code, retrained_outcome.stdout.count("gives its scores")) == (0, 6)


def test_one_forged_trial_fails_in_same_environment(result_path, workspace):
    workspace.forge_result(result_path, 1)
    outcome = workspace.run_command(f"verify {result_path} --retrain 1")
    assert outcome.exit_code == 1
    assert "other scores for 1 of 192 trials" in outcome.stdout


def test_difference_on_another_cpu_is_not_comparable_and_never_ok(result_path, workspace):
    workspace.forge_result(result_path, 4, cpu="another")
    outcome = workspace.run_command(f"verify {result_path} --retrain 2")
    assert outcome.stdout.startswith("not comparable")
    assert f"({-4 / 192:+.3f})" in outcome.stdout
    assert outcome.stdout.splitlines()[-1] == "0 of 1 results verified; 1 not comparable."


def test_false_lane_fails(result_path, workspace):
    result_path.write_text(result_path.read_text().replace('"inductive"', '"adaptive"'))
    outcome = workspace.run_command(f"verify {result_path} --retrain 1")
    assert outcome.exit_code == 1
    assert "method.lane" in outcome.stdout


def test_method_that_crashes_ends_only_its_worker(result_path, workspace):
    source = workspace.method_source.replace("    power =", "    __import__('os')._exit(3)\n    power =")
    Path("leaderboard/methods/log_power.py").write_text(source)
    content = json.loads(result_path.read_text())
    content["provenance"]["source_hash"] = hashlib.sha256(source.encode()).hexdigest()
    result_path.write_text(json.dumps(content))
    outcome = workspace.run_command(f"verify {result_path} --retrain 1")
    assert outcome.exit_code == 1
    assert "cannot be retrained" in outcome.stdout
