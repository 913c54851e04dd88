"""The RBF SVM on BraVL's latents."""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from eegboard.datasets.trials import Names

GAMMA = 1e-3
MAX_MARGINS_PER_BATCH = 2**21

Matrix = NDArray[np.float64]


class BatchedSvm:
    """scikit-learn's `SVC`, with its one-versus-one votes computed by matrix products (200 classes give 19,900 pairs).

    Parameters
    ----------
    latents : ndarray, shape (n_rows, n_features)
    labels : ndarray, shape (n_rows,)
    """

    def __init__(self, latents: Matrix, labels: Names) -> None:
        svc = SVC(gamma=GAMMA).fit(latents, labels)
        self.classes_: Names = svc.classes_
        class_count = len(self.classes_)
        sign = -1 if class_count == 2 else 1  # of two classes, scikit-learn takes the second as positive
        self.support_vectors = svc.support_vectors_
        self.class_boundaries = svc.n_support_.cumsum()[:-1]
        # For each class, the weights of its support vectors against every class, with zeros against itself.
        dual_blocks = np.split(sign * svc.dual_coef_.T, self.class_boundaries)
        self.weights = [np.insert(block, class_index, 0, axis=1) for class_index, block in enumerate(dual_blocks)]
        self.intercepts = np.zeros((class_count, class_count))
        self.intercepts[np.triu_indices(class_count, 1)] = sign * svc.intercept_

    def decision_function(self, latents: Matrix) -> Matrix:
        """Count each class's pairwise votes, and add less than 1/3 for the sum of its margins.

        Parameters
        ----------
        latents : ndarray, shape (n_rows, n_features)

        Returns
        -------
        ndarray, shape (n_rows, n_classes)
        """
        batch_size = max(1, MAX_MARGINS_PER_BATCH // self.intercepts.size)
        batches = [latents[start : start + batch_size] for start in range(0, len(latents), batch_size)]
        return np.concatenate([self._count_votes(batch) for batch in batches])

    def _count_votes(self, latents: Matrix) -> Matrix:
        kernel = rbf_kernel(latents, self.support_vectors, gamma=GAMMA)
        kernel_blocks = np.split(kernel, self.class_boundaries, axis=1)
        class_terms = [block @ weights for block, weights in zip(kernel_blocks, self.weights, strict=True)]
        partial_margins = np.stack(class_terms, axis=1) + self.intercepts
        class_indices = np.arange(len(self.classes_))
        pair_signs = np.sign(class_indices - class_indices[:, None])
        margins = (partial_margins + partial_margins.mT) * pair_signs
        margin_sums = margins.sum(axis=2)
        return np.asarray((margins > 0).sum(axis=2) + margin_sums / (3 * (np.abs(margin_sums) + 1)))
