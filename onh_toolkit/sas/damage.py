"""How much of an eye's departure from the healthy mean is damage.

An eye is taken as a healthy eye, which varies as the healthy training eyes do, plus some of the
training set's typical damage and a few smooth focal losses. The estimate is their posterior
mean, built up one loss at a time on the packet's deepest level.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import softmax

from onh_toolkit.sas.features import Coder
from onh_toolkit.sas.images import Grid
from onh_toolkit.sas.packet import atoms
from onh_toolkit.scan import Array

FOCAL_SIGMAS_MM = (0.15, 0.22, 0.32)
FOCAL_SIZE = 0.25  # the prior SD of a focal loss: mm, or a share of the mean brightness
SPACING_MM = 0.1
ROUNDS = 3
MAIN_AXES = 10
# Chosen on synthetic eyes. Healthy variation has heavier tails than a Gaussian, hence the caution.
UNSEEN, CAUTION, NO_LOSS_LOG_ODDS = 3.0, 2.0, 2.0


class DamageModel:
    """healthy: the healthy mean point. typical: the glaucoma mean less that."""

    def __init__(
        self, coder: Coder, grid: Grid, points: Array, labels: Array, deepens: bool
    ) -> None:
        self.coder = coder
        self.healthy = points[labels == 0].mean(axis=0, dtype=float)
        self.typical = points[labels == 1].mean(axis=0, dtype=float) - self.healthy
        deepest = "a" * (grid.levels - 1)
        filters = np.vstack([atoms(coder.packet, deepest + letter, 1) for letter in "av"])
        self.coarse = np.flatnonzero(
            np.max(np.divmod(coder.kept, grid.size), axis=0) < len(filters)
        )
        self.factor = cholesky(_healthy_covariance(points[labels == 0][:, self.coarse]), lower=True)

        centres = np.arange(grid.axis[0] + SPACING_MM, grid.axis[-1], SPACING_MM)[:, None]
        self.bumps = np.exp([-(((grid.axis - centres) / s) ** 2) / 2 for s in FOCAL_SIGMAS_MM])
        focal = np.vstack([np.kron(each, each) for each in self.bumps @ filters.T])
        # A focal loss is likelier where, and in the direction that, glaucoma differs on average.
        usual = focal @ self.typical[self.coarse] / np.linalg.norm(focal, axis=1)
        self.sizes = FOCAL_SIZE * (np.ones_like(usual) if deepens else np.sign(usual))
        usual = np.maximum(usual * self.sizes, 0)
        chance = (usual / (usual.max() + 1e-12) + 0.1) ** 2
        self.log_prior = np.append(0.0, np.log(chance / chance.sum()))
        shapes = np.vstack([self.typical[self.coarse], focal * (self.sizes / coder.scale)[:, None]])
        self.shapes = solve_triangular(self.factor, shapes.T, lower=True, check_finite=False).T

    def damage(self, point: Array) -> Array:
        """The part of a point that is damage."""
        left = solve_triangular(self.factor, (point - self.healthy)[self.coarse], lower=True)
        # A rough eye is rough everywhere, and that is no evidence of a loss.
        noise = np.mean(left**2) * CAUTION + 1e-12
        precision = np.einsum("ij,ij->i", self.shapes, self.shapes) / noise + 1
        amounts = np.zeros(len(self.shapes))
        for _ in range(ROUNDS):
            best = np.maximum(self.shapes @ left / noise, 0) / precision
            evidence = (best**2 * precision - np.log(precision)) / 2 + self.log_prior
            step = best * softmax(np.append(evidence, NO_LOSS_LOG_ODDS))[:-1]
            amounts += step
            left = left - step @ self.shapes
        count = self.bumps.shape[1]
        weights = (amounts[1:] * self.sizes).reshape(-1, count, count)
        image = (self.bumps.transpose(0, 2, 1) @ weights @ self.bumps).sum(axis=0)
        focal = self.coder.packet.transform(image).ravel()[self.coder.kept] / self.coder.scale
        return amounts[0] * self.typical + focal


def _healthy_covariance(points: Array) -> Array:
    """The sample covariance, widened for the ways of varying that few eyes do not show."""
    centred = (points - points.mean(axis=0)) / np.sqrt(len(points) - 1)
    _, sizes, axes = np.linalg.svd(centred.astype(float), full_matrices=False)
    minor = min(MAIN_AXES, len(points) // 3)
    unseen = UNSEEN * sizes[minor:] ** 2 @ axes[minor:] ** 2
    return (axes.T * sizes**2) @ axes + np.diag(unseen + 1e-3 * unseen.mean() + 1e-12)
