"""The geometry of a model's embeddings: distances between subjects, and similarities between classes and anchors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from eegboard._utils.errors import InputError
from eegboard.benchmark.analysis.metrics import Labels, Values, compute_defined_mean
from eegboard.benchmark.results.result import Result

MAX_SHUFFLED_SUBJECT_COUNT = 10


@dataclass(frozen=True)
class Geometry:
    """Statistics of unit-length embeddings.

    Attributes
    ----------
    distances : ndarray of shape (n_subjects, n_subjects)
        Squared Fréchet distances between subjects.
    mean_distance : float
        The mean of `distances` over pairs of subjects.
    shuffled_distance : float
        The same mean with trials assigned to subjects at random, which is the bias due to the sample size.
    similarities : ndarray of shape (n_classes, n_classes)
        The cosine of each class's centroid with each anchor or, without anchors, with each centroid.
    anchor_similarity, held_out_anchor_similarity : float
        The mean cosine of a centroid with its class's anchor, over all trials and over the fold's test trials.
        NaN without anchors.
    """

    distances: Values
    mean_distance: float
    shuffled_distance: float
    similarities: Values
    anchor_similarity: float
    held_out_anchor_similarity: float


def compute_geometry(result: Result) -> Geometry:
    """Compute the geometry of the first fold's embeddings, scaled to unit length so that models are comparable.

    Raises
    ------
    InputError
        If `result` has no valid embeddings, or a subject has fewer than two trials.
    """
    task = result.task
    if not result.folds or result.folds[0].embeddings is None:
        raise InputError(f"It has no embeddings: {result.method.name} did not finish, or its model has no `embed`.")
    fold, embeddings = result.folds[0], result.folds[0].embeddings
    class_count, subject_count = len(task.classes), len(task.subjects)
    if len(embeddings) != len(task.y):
        raise InputError(f"Expected an embedding for each of {len(task.y)} trials, got {len(embeddings)}.")
    if not np.isfinite(embeddings).all() or not embeddings.any():
        raise InputError("Its embeddings are not finite, or are all zero. Run the method again to recompute them.")
    expected_anchor_shape = (class_count, embeddings.shape[1])
    if fold.anchors is not None and fold.anchors.shape != expected_anchor_shape:
        raise InputError(f"Expected anchors of shape {expected_anchor_shape}, got {fold.anchors.shape}.")
    trial_counts = np.bincount(task.subject, minlength=subject_count)
    if trial_counts.min() < 2:
        subject = task.subjects[trial_counts.argmin()]
        raise InputError(f"Subject {subject} has {trial_counts.min()} trials, and a covariance needs at least 2.")

    points = _normalize_rows(embeddings)
    distances = compute_frechet_distances([points[task.subject == index] for index in range(subject_count)])
    shuffled_subjects = np.random.RandomState(0).permutation(task.subject)
    shuffled_subject_count = min(subject_count, MAX_SHUFFLED_SUBJECT_COUNT)
    shuffled_groups = [points[shuffled_subjects == index] for index in range(shuffled_subject_count)]
    centroids = _compute_centroids(points, task.y, class_count)
    held_out_centroids = _compute_centroids(points[fold.test], task.y[fold.test], class_count)
    anchors = np.full_like(centroids, np.nan) if fold.anchors is None else _normalize_rows(fold.anchors)
    return Geometry(
        distances=distances,
        mean_distance=_compute_pair_mean(distances),
        shuffled_distance=_compute_pair_mean(compute_frechet_distances(shuffled_groups)),
        similarities=centroids @ (centroids if fold.anchors is None else anchors).T,
        anchor_similarity=float(compute_defined_mean((centroids * anchors).sum(axis=1))),
        held_out_anchor_similarity=float(compute_defined_mean((held_out_centroids * anchors).sum(axis=1))),
    )


def compute_frechet_distances(groups: Sequence[Values]) -> Values:
    """Compute |m1 - m2|² + tr(C1 + C2 - 2 (C1 C2)^½) between the Gaussians fitted to each pair of groups.

    With C = RᵀR, the trace of the square root is the nuclear norm of R1 R2ᵀ, which stays exact when C is singular.

    Parameters
    ----------
    groups : sequence of ndarray of shape (n_trials, n_features)

    Returns
    -------
    ndarray of shape (n_groups, n_groups)
    """
    means = [group.mean(axis=0) for group in groups]
    factors = [np.linalg.qr(group - group.mean(axis=0), mode="r") / np.sqrt(len(group) - 1) for group in groups]
    distances = np.zeros((len(groups), len(groups)))
    for index_a, index_b in combinations(range(len(groups)), 2):
        factor_a, factor_b = factors[index_a], factors[index_b]
        mean_term = np.sum((means[index_a] - means[index_b]) ** 2)
        covariance_term = np.sum(factor_a**2) + np.sum(factor_b**2) - 2 * np.linalg.norm(factor_a @ factor_b.T, "nuc")
        distances[index_a, index_b] = distances[index_b, index_a] = max(mean_term + covariance_term, 0)
    return distances


def _normalize_rows(vectors: np.ndarray) -> Values:
    double_vectors = vectors.astype(np.float64)
    norms = np.linalg.norm(double_vectors, axis=1, keepdims=True)
    return np.asarray(double_vectors / np.where(norms > 0, norms, 1))


def _compute_centroids(points: Values, y: Labels, class_count: int) -> Values:
    """Return each class's mean direction, or NaN for a class without trials."""
    return _normalize_rows(np.stack([compute_defined_mean(points[y == index].T) for index in range(class_count)]))


def _compute_pair_mean(distances: Values) -> float:
    return float(compute_defined_mean(distances[np.triu_indices(len(distances), 1)]))
