import pytest

from eegboard import InputError
from eegboard.leaderboard.site.build import build_site
from tests.helpers.result_factory import ACCURACIES, NOISE, write_fake_result

TASK_TABLE = '[[task]]\ndataset = "toy"\nprotocol = "loso"\n'


@pytest.fixture
def build_board(tmp_path):
    def build_with_config(header):
        (tmp_path / "board/board.toml").write_text(f"{header}\n{TASK_TABLE}")
        return build_site([tmp_path / "board"], tmp_path / "site").read_text()

    return build_with_config


def test_overview_has_declared_title_and_only_official_tasks(tmp_path, build_board):
    write_fake_result(tmp_path / "board/results", "honest", ACCURACIES)
    write_fake_result(tmp_path / "board/results", "selective", [1, 1], task={"dataset_subjects": 6, "version": "v2"})
    index_html = build_board('title = "Our <lab>"')
    assert "<h1>Our &lt;lab&gt;</h1>" in index_html and "honest" in index_html and "selective" not in index_html
    assert "2 of 6 subjects" in index_html.partition("Other tasks")[2]


def test_private_site_has_no_subject_class_note_or_error(tmp_path, build_board):
    subjects = [f"secret-subject-{index}" for index in range(6)]
    task = {"subjects": subjects, "classes": ["secret-a", "secret-b"], "left_out": ["secret-note"]}
    write_fake_result(tmp_path / "board/results", "net", ACCURACIES, task=task)
    write_fake_result(tmp_path / "board/results", "weak", 0.5 + NOISE, task=task)
    write_fake_result(tmp_path / "board/results", "bad", ACCURACIES, task=task, status="failed", error="secret-error")
    assert "leads with 82.0 % accuracy" in build_board("private = true")
    for path in (tmp_path / "site").rglob("*.*"):
        assert b"secret-" not in path.read_bytes(), path


def test_declared_references_stand_beside_the_scores(tmp_path, build_board):
    write_fake_result(tmp_path / "board/results", "net", ACCURACIES)
    reference_text = '[[source]]\nname = "Ada 2026"\nfigures = [["toy", "loso", "net", 71.5]]\n'
    (tmp_path / "board/papers.toml").write_text(reference_text)
    build_board('references = "papers.toml"')
    assert "71.5" in (tmp_path / "site/methods/net.html").read_text()
    (tmp_path / "board/papers.toml").write_text(reference_text + 'link = "paper.pdf"')
    with pytest.raises(InputError, match=r"papers\.toml: source\.0\.link"):
        build_board('references = "papers.toml"')
