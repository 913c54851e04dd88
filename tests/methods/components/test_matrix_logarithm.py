import numpy as np
import pytest
from scipy.linalg import logm

from eegboard.methods.components import matrix_logarithm
from eegboard.methods.components.matrix_logarithm import compute_whitened_logarithms


def build_matrices(size, condition_numbers, scale=1.0):
    """Return matrices with log-uniform spectra, and their exact logarithms."""
    rng = np.random.default_rng(0)
    bases = np.linalg.qr(rng.normal(size=(len(condition_numbers), size, size))).Q
    eigenvalues = scale * np.geomspace(1, condition_numbers, size).T[:, None]
    return (bases * eigenvalues) @ bases.mT, (bases * np.log(eigenvalues)) @ bases.mT


@pytest.mark.parametrize("size", [1, 5, 24, 64, 128])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e9])
def test_error_is_bounded_for_any_condition_number(size, scale):
    matrices, expected = build_matrices(size, np.geomspace(1, 1e9, 40), scale)
    errors = np.linalg.matrix_norm(compute_whitened_logarithms(matrices, np.eye(size)) - expected, ord=2)
    assert errors.max() < 1e-3


def test_well_conditioned_matrices_are_not_decomposed(monkeypatch):
    matrices, _ = build_matrices(32, [10, 1000, 1e6])
    decomposed_counts = []

    def count_matrices(remaining, function):
        decomposed_counts.append(len(remaining))
        return remaining

    monkeypatch.setattr(matrix_logarithm, "map_eigenvalues", count_matrices)
    compute_whitened_logarithms(matrices, np.eye(32))
    assert decomposed_counts == [1]


def test_asymmetric_whitener_matches_scipy():
    matrices, _ = build_matrices(30, [50])
    whitener = np.eye(30) + np.random.default_rng(1).normal(0, 0.05, (30, 30))
    expected = logm(whitener @ matrices[0] @ whitener.T)
    np.testing.assert_allclose(compute_whitened_logarithms(matrices, whitener)[0], expected, atol=1e-3)
