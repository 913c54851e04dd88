"""`eegboard verify --base-ref`."""

from pathlib import Path

import pytest

SOURCE_PATH = Path("leaderboard/methods/log_power.py")


@pytest.fixture
def review_changes(result_path, workspace):
    """Commit the example as Ada's, and return a function that commits a pull request and reviews it."""

    def commit_and_verify(author, options=""):
        workspace.commit(author)
        return workspace.run_command(f"verify --base-ref HEAD^1 {options}")

    workspace.run_git("init", "--quiet")
    workspace.commit("ada")
    return commit_and_verify


def test_pull_request_that_changes_only_source_fails(review_changes):
    SOURCE_PATH.write_text("raise RuntimeError('different source')\n")
    outcome = review_changes("ada")
    assert (outcome.exit_code, outcome.stdout.count("is not the source that was scored")) == (1, 2)
    assert "maintainer must decide" not in outcome.stdout


def test_pull_request_that_sets_verified_mark_fails(review_changes, result_path):
    result_path.write_text(result_path.read_text().replace('"verified": false', '"verified": true'))
    outcome = review_changes("ada")
    assert outcome.exit_code == 1
    assert "provenance.verified" in outcome.stdout


@pytest.mark.parametrize(("author", "expected_exit_code"), [("ada", 0), ("eve", 1)])
def test_only_author_may_remove_method(review_changes, workspace, author, expected_exit_code):
    for path in [SOURCE_PATH, *workspace.read_results("log-power")]:
        path.unlink()
    outcome = review_changes(author)
    assert outcome.exit_code == expected_exit_code
    assert outcome.stdout.count("removes the work of ada@example.org") == 3 * expected_exit_code


@pytest.mark.parametrize(("labels", "expected_exit_code"), [("train.y", 0), ("train.y[:5]", 1)])
def test_new_method_without_results_is_checked(review_changes, workspace, labels, expected_exit_code):
    source = workspace.method_source.replace("def log_power", "def second").replace("train.y", labels)
    SOURCE_PATH.with_name("second.py").write_text(source)
    outcome = review_changes("eve", "--check-methods")
    assert outcome.exit_code == expected_exit_code
    assert "Checking second" in outcome.stdout
