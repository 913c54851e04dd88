import json

import numpy as np
import pytest
from scipy.linalg import sqrtm
from typer.testing import CliRunner

from eegboard import InputError
from eegboard.benchmark.analysis.embeddings import compute_frechet_distances
from eegboard.cli import app
from eegboard.leaderboard.tables.embedding_report import analyse_embeddings
from tests.helpers.result_factory import write_fake_result

# Subjects 1 and 2 put each of two classes on its own axis; subject 3 puts all on a third axis.
EMBEDDINGS = 5 * np.eye(3)[np.r_[np.arange(200) % 2, [2] * 100]]


def test_frechet_distance_matches_matrix_square_root_formula():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(50, 4)) @ rng.normal(size=(4, 4)), rng.normal(1, 2, (30, 4))
    covariance_a, covariance_b = np.cov(a.T), np.cov(b.T)
    expected = np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(
        covariance_a + covariance_b - 2 * sqrtm(covariance_a @ covariance_b)
    )
    assert compute_frechet_distances([a, b]) == pytest.approx(np.array([[0, expected], [expected, 0]]))


def test_frechet_distance_is_exact_for_singular_covariances():
    a = np.random.default_rng(0).normal(size=(10, 256))
    assert compute_frechet_distances([a, a + 0.5])[0, 1] == pytest.approx(64)


def test_analyse_reports_subject_distances_and_anchor_similarities(tmp_path):
    fold = {"embeddings": EMBEDDINGS, "anchors": 2 * np.eye(2, 3)}
    path = write_fake_result(tmp_path, r"net $\x$", [0.9, 0.8, 0.4], fold=fold)
    arguments = ["analyse", str(path), "--figure", str(tmp_path / "maps.png"), "--json"]
    (analysis,) = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    outlier_distance = 1.5 + 50 / 99  # the means' squared distance, and the variance of the first two subjects
    assert np.array(analysis["distances"]) == pytest.approx(
        np.array([[0, 0, outlier_distance], [0, 0, outlier_distance], [outlier_distance, outlier_distance, 0]]),
        abs=1e-9,
    )
    assert analysis["shuffled_distance"] < 0.05 * analysis["mean_distance"]
    assert np.array(analysis["similarities"]) == pytest.approx(np.eye(2) * 2 / 5**0.5)
    assert (analysis["anchor_similarity"], analysis["held_out_anchor_similarity"]) == pytest.approx((2 / 5**0.5, 1))
    assert (tmp_path / "maps.png").read_bytes().startswith(b"\x89PNG")


def test_without_anchors_centroids_are_compared_with_each_other(tmp_path):
    path = write_fake_result(tmp_path, "net", [0.9, 0.8, 0.4], fold={"embeddings": EMBEDDINGS})
    (analysis,) = analyse_embeddings([path], tmp_path / "maps.svg")
    assert analysis["similarities"] == pytest.approx(np.array([[1, 0.2], [0.2, 1]]))
    assert np.isnan(analysis["anchor_similarity"])


def test_distances_do_not_depend_on_the_unit_of_the_embeddings(tmp_path):
    for index, scale in enumerate((1e-4, 1, 1e4)):
        write_fake_result(tmp_path, f"net-{index}", [0.9, 0.8, 0.4], fold={"embeddings": scale * EMBEDDINGS})
    analyses = analyse_embeddings(sorted(tmp_path.rglob("net-*")), tmp_path / "maps.svg")  # with the .extras files
    assert [analysis["mean_distance"] for analysis in analyses] == pytest.approx([(1.5 + 50 / 99) * 2 / 3] * 3)


@pytest.mark.parametrize(
    ("fold", "message"),
    [
        ({}, "no embeddings"),
        ({"embeddings": EMBEDDINGS[1:]}, "for each of 300 trials"),
        ({"embeddings": EMBEDDINGS + np.inf}, "finite"),
        ({"embeddings": EMBEDDINGS * 0}, "all zero"),
        ({"embeddings": EMBEDDINGS, "anchors": np.eye(2)}, "anchors of shape"),
    ],
)
def test_invalid_embeddings_are_rejected_with_the_file_name(tmp_path, fold, message):
    path = write_fake_result(tmp_path, "net", [0.9, 0.8, 0.4], fold=fold)
    with pytest.raises(InputError, match=f"{path.name}.*{message}"):
        analyse_embeddings([path], tmp_path / "maps.png")
