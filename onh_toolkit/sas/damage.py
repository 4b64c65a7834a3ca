"""How much of an eye's departure from the healthy mean is damage.

An eye is taken as a healthy eye, which varies as the healthy training eyes do, plus some of the
training set's typical damage and a few smooth focal losses. The estimate is their posterior
mean, built up one loss at a time on the packet's deepest level.
"""

import numpy as np
from scipy.special import softmax

from onh_toolkit.sas.features import Coder
from onh_toolkit.sas.images import Grid
from onh_toolkit.sas.kernel import PCA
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
    """One channel's. `deepens`: its focal losses are all positive, as depth's are.

    A focal loss is the outer product of two bumps, so every sum over losses is two small products.
    """

    def __init__(
        self, coder: Coder, grid: Grid, points: Array, labels: Array, deepens: bool
    ) -> None:
        self.coder = coder
        self.healthy = points[labels == 0].mean(axis=0, dtype=float)
        self.typical = points[labels == 1].mean(axis=0, dtype=float) - self.healthy
        deepest = "a" * (grid.levels - 1)
        filters = np.vstack([atoms(coder.packet, deepest + letter, 1) for letter in "av"])
        side = len(filters)
        self.coarse = np.flatnonzero(np.max(np.divmod(coder.kept, grid.size), axis=0) < side)
        self.inverse = _healthy_precision(points[labels == 0][:, self.coarse].astype(float))

        centres = np.arange(grid.axis[0] + SPACING_MM, grid.axis[-1], SPACING_MM)[:, None]
        self.bumps = np.exp([-(((grid.axis - centres) / s) ** 2) / 2 for s in FOCAL_SIGMAS_MM])
        self.filtered = self.bumps @ filters.T * np.sqrt(FOCAL_SIZE / coder.scale)
        pairs = np.einsum("sci,scj->scij", self.filtered, self.filtered).reshape(3, -1, side**2)
        by_axis = self.inverse.reshape([side] * 4).swapaxes(1, 2).reshape(side**2, -1)
        typical = self.typical[self.coarse]
        self.precision = np.append(typical @ self.inverse @ typical, pairs @ by_axis @ pairs.mT)

        # A focal loss is likelier where, and in the direction that, glaucoma differs on average.
        lengths = np.linalg.norm(self.filtered, axis=2)
        usual = self._match(typical)[1:] / (lengths[:, None] * lengths[..., None]).ravel()
        signs = np.ones_like(usual) if deepens else np.sign(usual)
        chance = (np.maximum(usual * signs, 0) / (np.abs(usual).max() + 1e-12) + 0.1) ** 2
        self.signs, self.log_prior = (
            np.append(1, signs),
            np.append(0, np.log(chance / chance.sum())),
        )

    def damage(self, point: Array) -> Array:
        """The part of a point that is damage."""
        own = (point - self.healthy)[self.coarse]
        # A rough eye is rough everywhere, and that is no evidence of a loss.
        noise = CAUTION * own @ self.inverse @ own / len(own) + 1e-12
        precision = self.precision / noise + 1
        amounts = np.zeros(len(precision))
        for _ in range(ROUNDS):
            left = (
                own - amounts[0] * self.typical[self.coarse] - _sum(self.filtered, amounts).ravel()
            )
            best = np.maximum(self.signs * self._match(self.inverse @ left) / noise, 0) / precision
            evidence = (best**2 * precision - np.log(precision)) / 2 + self.log_prior
            amounts += self.signs * best * softmax(np.append(evidence, NO_LOSS_LOG_ODDS))[:-1]
        focal = self.coder.packet.transform(FOCAL_SIZE * _sum(self.bumps, amounts))
        return amounts[0] * self.typical + focal.ravel()[self.coder.kept] / self.coder.scale

    def _match(self, coarse: Array) -> Array:
        """The inner product with the typical damage, then with each focal loss."""
        focal = self.filtered @ coarse.reshape(self.filtered.shape[2], -1) @ self.filtered.mT
        return np.append(self.typical[self.coarse] @ coarse, focal)


def _sum(bumps: Array, amounts: Array) -> Array:
    """The focal losses, each times its amount."""
    return (bumps.mT @ amounts[1:].reshape(*bumps.shape[:2], -1) @ bumps).sum(axis=0)


def _healthy_precision(points: Array) -> Array:
    """The inverse covariance, widened for the ways of varying that few eyes do not show."""
    centred = (points - points.mean(axis=0)) / np.sqrt(len(points) - 1)
    main = PCA.fit(centred, max(1, min(MAIN_AXES, len(points) // 3)))
    unseen = UNSEEN * np.square(centred - main.inverse(main.transform(centred))).sum(axis=0)
    unseen += 1e-3 * unseen.mean() + 1e-9
    scaled = centred / unseen  # Woodbury's identity: there are fewer eyes than coefficients
    inner = np.eye(len(points)) + scaled @ centred.T
    return np.diag(1 / unseen) - scaled.T @ np.linalg.solve(inner, scaled)
