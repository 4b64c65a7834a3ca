"""Our guarded rule, for eyes far from both groups, which the paper's rule can call normal."""

import numpy as np
from scipy.special import chdtri

from onh_toolkit.eye.topography import Array
from onh_toolkit.surface.bayes import GaussianGroups

# The quadratic rule fades between the distances that these shares of a group lie beyond.
FADE_TAILS = (1e-2, 1e-5)
# An eye begins to be unlike both groups, and is wholly so, at these two shares; or when one
# feature is worse by these many SDs than either group expects from the eye's other features.
UNLIKE_TAILS, UNLIKE_SDS = (2e-2, 1e-2), (2.5, 3.2)
BLAMED_SDS = (1.0, 2.0)  # in a far eye, a feature is blamed as it gets this much worse
# The milder values that are tried, in the normal group's SDs from its mean.
MILDER_SDS = np.arange(-3, 7, 0.2)


class GuardedGroups(GaussianGroups):
    """The two groups with further rules. Each gives (eyes, features) shares of the log-odds."""

    def novelty(self, values: Array) -> Array:
        """Give the Mahalanobis distance from the nearer group, over that where fading begins."""
        return np.sqrt(self._distance(values) / chdtri(len(self.gap), FADE_TAILS[0]))

    def linear(self, values: Array) -> Array:
        """Apply the linear rule with no correlations, in which every feature pulls its own way."""
        return (values - self.means.mean(axis=0)) * self.gap / (self.sds**2).mean(axis=0)

    def faded(self, values: Array) -> Array:
        """Apply the quadratic rule near the groups, and fade to the linear one far from them."""
        shares, distance = self.quadratic(values), self._distance(values)
        fade = np.interp(distance, chdtri(len(self.gap), FADE_TAILS), [0, 1])[:, None]
        shares = (1 - fade) * shares + fade * self.linear(values)
        total = shares.sum(axis=1)
        excess = clip_to_features(total, values, self.means) - total
        weights = np.abs(shares) + 1e-12
        return shares + excess[:, None] * weights / weights.sum(axis=1, keepdims=True)

    def guarded(self, values: Array) -> Array:
        """Apply `faded`, but never score an unusual eye lower for one feature being worse."""
        shares, worse = self.faded(values), np.sign(self.gap)
        total, unlike = shares.sum(axis=1), self._unlike(values)
        linear = self.linear(values).sum(axis=1)
        # Beyond the normal mean on every feature, an eye stays normal.
        unlike[((values - self.means[0]) * worse <= 0).all(axis=1)] = 0
        rises = np.zeros(values.shape)
        for feature in np.flatnonzero(unlike.any(axis=0)):
            rows = np.flatnonzero(unlike[:, feature])
            tried = self.means[0, feature] + worse[feature] * self.sds[0, feature] * MILDER_SDS
            no_worse = np.minimum if worse[feature] > 0 else np.maximum
            milder = np.repeat(values[rows], len(tried), axis=0)
            milder[:, feature] = no_worse(values[rows, feature, None], tried).ravel()
            floor = self.faded(milder).sum(axis=1).reshape(-1, len(tried)).max(axis=1)
            rise = np.maximum(floor, linear[rows]) - total[rows]
            rises[rows, feature] = unlike[rows, feature] * np.maximum(rise, 0)
        # Only the greatest rise applies. The features that asked for one share it.
        asked = rises.sum(axis=1, keepdims=True)
        return shares + rises * rises.max(axis=1, keepdims=True) / np.maximum(asked, 1e-300)

    def _unlike(self, values: Array) -> Array:
        """Rate how far each of (eyes, features) is worse than either group expects, from 0 to 1."""
        whitened = self.whitened(values)
        precisions = np.sqrt((self.whitening**2).sum(axis=2))[:, None]
        surprise = (whitened @ self.whitening.mT / precisions * np.sign(self.gap)).min(axis=0)
        as_a_whole = np.interp(self._distance(values), chdtri(len(self.gap), UNLIKE_TAILS), [0, 1])
        blamed = as_a_whole[:, None] * np.interp(surprise, BLAMED_SDS, [0, 1])
        return np.maximum(np.interp(surprise, UNLIKE_SDS, [0, 1]), blamed)

    def _distance(self, values: Array) -> Array:
        """Give the squared Mahalanobis distance from the nearer group."""
        return (self.whitened(values) ** 2).sum(axis=2).min(axis=0)


def clip_to_features(log_odds: Array, values: Array, means: Array) -> Array:
    """Clip the log-odds between the least and the greatest of the per-feature log-odds."""
    gap = means[1] - means[0]
    alone = 4 * (values - means.mean(axis=0)) / np.where(gap == 0, np.inf, gap)
    return np.clip(log_odds, alone.min(axis=1), alone.max(axis=1))
