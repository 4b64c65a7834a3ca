"""The paper's classifier: one multivariate normal for each group, and Bayes' rule."""

from typing import Self

import numpy as np
from scipy.special import expit

from onh_toolkit.eye.topography import Array

FEATURES = ("c", "d", "z500", "grT", "fp", "fR", "r0")


class GaussianGroups:
    """The normal group and then the glaucoma group, each with its own mean and covariance."""

    def __init__(self, means: Array, covariances: Array) -> None:
        self.means, self.covariances, self.gap = means, covariances, means[1] - means[0]
        self.sds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        variances, axes = np.linalg.eigh(covariances / self.sds[:, None] / self.sds[:, :, None])
        # Symmetric whitening keeps each whitened axis as near to its own feature as any can be.
        self.whitening = (axes / np.sqrt(variances)[:, None]) @ axes.mT / self.sds[:, :, None]
        self.log_widths = np.log(self.sds) + np.einsum("gij,gj->gi", axes**2, np.log(variances)) / 2

    @classmethod
    def fit(cls, values: Array, labels: Array) -> Self:
        """Estimate the groups from (eyes, features) and each eye's 0 or 1."""
        groups = [values[labels == label] for label in (0, 1)]
        ridge = np.diag(values.var(axis=0)) * 1e-9  # or features that repeat would be singular
        means = np.array([group.mean(axis=0) for group in groups])
        return cls(means, np.array([np.cov(group.T) + ridge for group in groups]))

    def quadratic(self, values: Array) -> Array:
        """Compute ln p(x | glaucoma) - ln p(x | normal), split among the (eyes, features)."""
        normal, glaucoma = -(self.whitened(values) ** 2) / 2 - self.log_widths[:, None]
        return glaucoma - normal

    def whitened(self, values: Array) -> Array:
        """Give the offsets from each group's mean in its SDs, as (groups, eyes, features)."""
        return (values - self.means[:, None]) @ self.whitening


def posterior(log_ratios: Array, prior_log_odds: float = 0.0) -> Array:
    """Apply Bayes' rule to (eyes, features) log-likelihood ratios, and give P(G)."""
    return expit(log_ratios.sum(axis=1) + prior_log_odds)
