"""The logarithm of many symmetric positive definite matrices, by matrix products instead of eigendecompositions.

For a scalar c > 0 and Z = (A - cI)(A + cI)⁻¹, log A = log(c) I + 2 artanh(Z). The function 2 artanh(z) / z is
approximated by a polynomial of degree 19 in z², which is evaluated with the Paterson-Stockmeyer scheme. A matrix whose
spectrum lies outside the polynomial's interval is decomposed instead.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from eegboard.methods.components.covariances import Matrices, map_eigenvalues

SPECTRUM_RATIO = 1e4  # the polynomial covers eigenvalues from ||A||_F / SPECTRUM_RATIO to ||A||_F
Z_LIMIT = (math.sqrt(SPECTRUM_RATIO) - 1) / (math.sqrt(SPECTRUM_RATIO) + 1)
POWER_COUNT = 4  # of W = 2 (Z / Z_LIMIT)² - 1, from W⁰ to W³
BLOCK_COUNT = 5  # powers of V = 8W⁴ - 8W² + 1, the Chebyshev polynomial of degree 4, which keeps coefficients small
MIN_POLYNOMIAL_SIZE = 24  # smaller matrices are faster to decompose
BATCH_SIZE = 16  # matrices; the intermediate arrays then fit in the CPU cache


def compute_whitened_logarithms(matrices: Matrices, whitener: Matrices) -> NDArray[np.float32]:
    """Compute ``logm(whitener @ matrix @ whitener.T)`` for each matrix, to within 1e-3 in spectral norm.

    Parameters
    ----------
    matrices : ndarray, shape (n_matrices, n, n)
        Symmetric positive definite matrices.
    whitener : ndarray, shape (n, n)
        An invertible matrix.

    Returns
    -------
    ndarray of float32, shape (n_matrices, n, n)
    """
    logarithms = np.empty(matrices.shape, dtype=np.float32)
    is_approximated = np.zeros(len(matrices), dtype=bool)
    if len(whitener) >= MIN_POLYNOMIAL_SIZE:
        left_factor = whitener.astype(np.float32)
        right_factor = np.ascontiguousarray(left_factor.T)
        for start in range(0, len(matrices), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            whitened = left_factor @ matrices[batch].astype(np.float32, copy=False) @ right_factor
            logarithms[batch], is_approximated[batch] = _approximate_logarithms(whitened)
    remaining = matrices[~is_approximated].astype(np.float64)
    logarithms[~is_approximated] = map_eigenvalues(whitener @ remaining @ whitener.T, np.log)
    return logarithms


def _approximate_logarithms(matrices: Matrices) -> tuple[Matrices, NDArray[np.bool_]]:
    """Return the approximate logarithms, and a mask of the matrices for which the approximation is valid."""
    from scipy.linalg.lapack import spotrf, strtri

    identity = np.eye(matrices.shape[-1], dtype=np.float32)
    flattened = matrices.reshape(len(matrices), -1)
    centres = np.sqrt(np.vecdot(flattened, flattened) / SPECTRUM_RATIO)[:, None, None]
    scaled = matrices / centres
    lower_bound = identity / math.sqrt(SPECTRUM_RATIO)
    is_valid = np.zeros(len(matrices), dtype=bool)
    inverse_factors = np.zeros_like(matrices)
    for index, matrix in enumerate(scaled):
        # A Cholesky factorization succeeds exactly if all eigenvalues are positive. LAPACK takes Fortran order.
        _, status = spotrf((matrix - lower_bound).T, lower=True, clean=False, overwrite_a=True)
        is_valid[index] = status == 0
        if is_valid[index]:
            factor, _ = spotrf((matrix + identity).T, lower=True, overwrite_a=True)
            inverse_factors[index] = strtri(factor, lower=True, overwrite_c=True)[0].T
    Z = identity - 2 * inverse_factors @ inverse_factors.mT

    powers = np.empty((POWER_COUNT, *matrices.shape), dtype=np.float32)
    powers[0] = identity
    powers[1] = 2 / Z_LIMIT**2 * (Z @ Z) - identity
    np.matmul(powers[1], powers[1], out=powers[2])
    np.matmul(powers[2], powers[1], out=powers[3])
    V = 8 * (powers[2] @ powers[2] - powers[2]) + identity
    blocks = (_fit_coefficients() @ powers.reshape(POWER_COUNT, -1)).reshape(BLOCK_COUNT, *matrices.shape)
    polynomial = blocks[-1]
    for block in blocks[-2::-1]:
        polynomial = polynomial @ V
        polynomial += block
    return Z @ polynomial + np.log(centres) * identity, is_valid


@cache
def _fit_coefficients() -> NDArray[np.float32]:
    """Fit the coefficient of Vⁱ Wʲ at index (i, j), by least squares at Chebyshev nodes."""
    w = np.polynomial.chebyshev.chebpts1(256)
    z = Z_LIMIT * np.sqrt((w + 1) / 2)
    v = 8 * w**4 - 8 * w**2 + 1
    basis = np.polynomial.polynomial.polyvander2d(v, w, [BLOCK_COUNT - 1, POWER_COUNT - 1])
    coefficients = np.linalg.lstsq(basis * z[:, None], 2 * np.arctanh(z))[0]
    return coefficients.reshape(BLOCK_COUNT, POWER_COUNT).astype(np.float32)
