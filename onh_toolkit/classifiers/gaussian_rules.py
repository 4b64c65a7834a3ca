"""Log-likelihood ratios from two Gaussian groups: the paper's rule, and ours for far eyes."""

import numpy as np
from scipy.special import chdtri

from onh_toolkit.classifiers.base import within_votes
from onh_toolkit.eye.scan import Array

# The quadratic rule fades between the distances that these shares of a group lie beyond.
FADE_TAILS = (1e-2, 1e-5)
# An eye begins to be unlike both groups, and is wholly so, at these two shares; or when one
# feature is worse by these many SDs than either group expects from the eye's other features.
UNLIKE_TAILS, UNLIKE_SDS = (2e-2, 1e-2), (2.5, 3.2)
BLAMED_SDS = (1.0, 2.0)  # in a far eye, a feature is blamed as it gets this much worse
# The milder values that are tried, in the normal group's SDs from its mean.
MILDER_SDS = np.arange(-3, 7, 0.2)


class GaussianGroups:
    """The normal and glaucoma groups. Each rule gives (eyes, features) shares of the log-odds."""

    def __init__(self, means: Array, covariances: Array) -> None:
        self.means, self.gap = means, means[1] - means[0]
        self.sds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        variances, axes = np.linalg.eigh(covariances / self.sds[:, None] / self.sds[:, :, None])
        # Symmetric whitening keeps each whitened axis as near to its own feature as any can be.
        self.whitening = (axes / np.sqrt(variances)[:, None]) @ axes.mT / self.sds[:, :, None]
        self.log_widths = np.log(self.sds) + np.einsum("gij,gj->gi", axes**2, np.log(variances)) / 2

    def novelty(self, values: Array) -> Array:
        """The Mahalanobis distance from the nearer group, over the distance where fading begins."""
        return np.sqrt(self.quadratic(values)[1] / chdtri(len(self.gap), FADE_TAILS[0]))

    def quadratic(self, values: Array) -> tuple[Array, Array]:
        """The paper's rule, and the squared distance from the nearer group."""
        squares = self._whitened(values) ** 2
        normal, glaucoma = -squares / 2 - self.log_widths[:, None]
        return glaucoma - normal, squares.sum(axis=2).min(axis=0)

    def linear(self, values: Array) -> Array:
        """With no correlations and one variance, so that every feature pulls its own way."""
        return (values - self.means.mean(axis=0)) * self.gap / (self.sds**2).mean(axis=0)

    def faded(self, values: Array) -> Array:
        """The quadratic rule near the groups and the linear one far away, within every vote."""
        shares, distance = self.quadratic(values)
        fade = np.interp(distance, chdtri(len(self.gap), FADE_TAILS), [0, 1])[:, None]
        shares = (1 - fade) * shares + fade * self.linear(values)
        total = shares.sum(axis=1)
        excess = within_votes(total, values, self.means) - total
        weights = np.abs(shares) + 1e-12
        return shares + excess[:, None] * weights / weights.sum(axis=1, keepdims=True)

    def guarded(self, values: Array) -> Array:
        """`faded`, but an eye unlike both groups scores no lower for one feature being worse."""
        shares, worse = self.faded(values), np.sign(self.gap)
        total, unlike = shares.sum(axis=1), self._unlike(values)
        linear = self.linear(values).sum(axis=1)
        # Beyond the normal mean on every feature, an eye stays normal.
        unlike[((values - self.means[0]) * worse <= 0).all(axis=1)] = 0
        lifts = np.zeros(values.shape)
        for feature in np.flatnonzero(unlike.any(axis=0)):
            rows = np.flatnonzero(unlike[:, feature])
            tried = self.means[0, feature] + worse[feature] * self.sds[0, feature] * MILDER_SDS
            no_worse = np.minimum if worse[feature] > 0 else np.maximum
            milder = np.repeat(values[rows], len(tried), axis=0)
            milder[:, feature] = no_worse(values[rows, feature, None], tried).ravel()
            floor = self.faded(milder).sum(axis=1).reshape(-1, len(tried)).max(axis=1)
            lift = np.maximum(floor, linear[rows]) - total[rows]
            lifts[rows, feature] = unlike[rows, feature] * np.maximum(lift, 0)
        # Only the greatest lift applies. The features that asked for one share it.
        asked = lifts.sum(axis=1, keepdims=True)
        return shares + lifts * lifts.max(axis=1, keepdims=True) / np.maximum(asked, 1e-300)

    def _unlike(self, values: Array) -> Array:
        """(eyes, features), from 0 in an ordinary eye to 1."""
        whitened = self._whitened(values)
        precisions = np.sqrt((self.whitening**2).sum(axis=2))[:, None]
        surprise = (whitened @ self.whitening.mT / precisions * np.sign(self.gap)).min(axis=0)
        distance = (whitened**2).sum(axis=2).min(axis=0)
        as_a_whole = np.interp(distance, chdtri(len(self.gap), UNLIKE_TAILS), [0, 1])
        blamed = as_a_whole[:, None] * np.interp(surprise, BLAMED_SDS, [0, 1])
        return np.maximum(np.interp(surprise, UNLIKE_SDS, [0, 1]), blamed)

    def _whitened(self, values: Array) -> Array:
        """(groups, eyes, features)"""
        return (values - self.means[:, None]) @ self.whitening
