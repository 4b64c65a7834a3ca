"""A probit Gaussian-process classifier with one length scale per feature.

Expectation propagation (EP) and its gradient follow Rasmussen and Williams (2006), sections 3.6
and 5.5.2, with all sites updated at once.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtri

from onh_toolkit.eye.topography import Array
from onh_toolkit.sas.kernel import squared_distances

MAX_SWEEPS, QUICK_SWEEPS = 200, 30
DAMPING, LATE_DAMPING = 0.8, 0.4  # the second, if the quick sweeps have not converged
TUNING_EYES = 320  # enough to place a guarded kernel, at an eighth of the cost of twice as many


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A trained classifier.

    base_rate: the probability that it gives far from every training eye.
    sites: (2, eyes), each EP site's precision, and precision times mean.
    """

    inputs: Array
    lengths: Array
    variance: float
    base_rate: float
    sites: Array
    log_likelihood: float

    @classmethod
    def at(
        cls,
        inputs: Array,
        labels: Array,
        lengths: Array,
        variance: float,
        base_rate: float = 0.5,
        tolerance: float = 1e-6,
        start: Array | None = None,
    ) -> Self:
        """Run EP to convergence with the given kernel, from any sites to `start` with."""
        sites = np.zeros((2, len(labels))) if start is None else start
        kernel, mean = _kernel(inputs, inputs, lengths, variance), _prior_mean(base_rate, variance)
        evidence, *solved = _propagate(kernel, mean, labels, sites, tolerance)
        process = cls(inputs, np.asarray(lengths), float(variance), base_rate, sites, evidence)
        vars(process)["_solved"] = solved  # as a stored model works it out again
        return process

    @classmethod
    def fit(
        cls, inputs: Array, labels: Array, base_rate: float = 0.5, guarded: bool = True
    ) -> Self:
        """Choose the kernel by EP's marginal likelihood, with L-BFGS.

        guarded: hold the length scales near one long scale by a Gaussian prior. Free scales
        overfit few eyes, and fellow eyes, which share a label, draw them short.
        """
        # Evenly by diagnosis and first feature, so that the order of the eyes has no say.
        order = np.lexsort((inputs[:, 0], labels))
        count = min(len(labels), TUNING_EYES) if guarded else len(labels)
        rows = order[np.linspace(0, len(labels) - 1, count).round().astype(int)]
        kernel, sites = _best_kernel(inputs[rows], labels[rows], base_rate, guarded)
        tuned = cls(inputs[rows], kernel[:-1], kernel[-1], base_rate, sites, np.nan)
        # What the tuning eyes predict of the others is near their cavities: it halves the sweeps.
        start, _ = _matched(labels, *tuned.latent(inputs))
        start[:, rows] = sites
        return cls.at(inputs, labels, tuned.lengths, tuned.variance, base_rate, 3e-3, start)

    def latent(self, points: Array) -> tuple[Array, Array]:
        """Predict the mean and variance of the latent function at (n, features) points."""
        inverse, weights = self._solved
        cross = _kernel(points, self.inputs, self.lengths, self.variance)
        explained = np.square(cross * np.sqrt(self.sites[0]) @ inverse.T).sum(axis=1)
        return self._mean + cross @ weights, np.maximum(self.variance - explained, 0)

    def interval(self, points: Array) -> tuple[Array, Array]:
        """Give the central 95% of the latent function, the probit of the true probability."""
        mean, variance = self.latent(points)
        reach = ndtri(0.975) * np.sqrt(variance)
        return mean - reach, mean + reach

    def probit(self, points: Array) -> Array:
        """Compute mean / √(1 + variance), whose normal probability Φ is SAS."""
        mean, variance = self.latent(points)
        return mean / np.sqrt(1 + variance)

    def probit_gradient(self, point: Array) -> Array:
        """Compute the gradient of `probit` at one point."""
        inverse, weights = self._solved
        whitening = inverse * np.sqrt(self.sites[0])
        cross = _kernel(point[None], self.inputs, self.lengths, self.variance)[0]
        slopes = cross[:, None] * (self.inputs - point) / self.lengths**2
        white = whitening @ cross
        mean, total = self._mean + cross @ weights, 1 + self.variance - white @ white
        return (weights + mean / total * (white @ whitening)) @ slopes / np.sqrt(total)

    @property
    def _mean(self) -> float:
        return _prior_mean(self.base_rate, self.variance)

    @cached_property
    def _solved(self) -> tuple[Array, Array]:
        kernel = _kernel(self.inputs, self.inputs, self.lengths, self.variance)
        return _solve(kernel, self.sites, self._mean)


def log_odds_of(probit: Array) -> Array:
    """Convert a probit to log-odds, exact in both tails."""
    return log_ndtr(probit) - log_ndtr(-probit)


def _best_kernel(
    inputs: Array, labels: Array, base_rate: float, guarded: bool
) -> tuple[Array, Array]:
    """Maximise the evidence. Give the length scales and then the variance, and EP's sites."""
    count = inputs.shape[1]
    sd = inputs.std(axis=0) + 1e-12
    centre = np.log([3 * np.linalg.norm(sd)] * count + [4])
    # The ways that the kernel can move: each scale and the variance alone, all scales
    # together, and all with their features' own SDs. Each is one prior SD long.
    moves = np.zeros((count + 1, count + 3))
    np.fill_diagonal(moves, [0.2 if guarded else 1] * count + [1])
    moves[:-1, -2], moves[:-1, -1] = 0.3, 0.6 * np.log(sd / sd.max())
    sites, prior_weight = np.zeros((2, len(labels))), 1 if guarded else 0

    def loss(amounts: Array) -> tuple[float, Array]:
        kernel = centre + moves @ amounts
        value, gradient = log_evidence(kernel, inputs, labels, base_rate, sites, 0.03)
        pull = prior_weight * amounts
        return pull @ amounts / 2 - value, pull - gradient @ moves

    start = np.append(np.zeros(count + 2), 1.5)  # so that weak features are seen at all
    options = {"maxiter": 100, "ftol": 1e-3 if guarded else 2e-4, "maxcor": 30}
    bounds = [(-6, 6)] * len(start)  # separable groups would drive the variance up for ever
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return np.exp(centre + moves @ best.x), sites


def log_evidence(
    log_kernel: Array,
    inputs: Array,
    labels: Array,
    base_rate: float,
    sites: Array,
    tolerance: float,
) -> tuple[float, Array]:
    """Compute EP's log marginal likelihood, and its gradient in the log kernel parameters.

    `sites` is where EP starts, and is updated in place.
    """
    lengths, variance = np.exp(log_kernel[:-1]), np.exp(log_kernel[-1])
    kernel, mean = _kernel(inputs, inputs, lengths, variance), _prior_mean(base_rate, variance)
    value, inverse, weights = _propagate(kernel, mean, labels, sites, tolerance)
    root = np.sqrt(sites[0])
    lower = lapack.dlauum(inverse * root, lower=1, overwrite_c=1)[0]
    pull = (np.outer(weights, weights) - lower - lower.T + np.diag(np.diagonal(lower))) * kernel
    scaled = inputs / lengths
    by_length = pull.sum(axis=1) @ scaled**2 - np.einsum("ij,ij->j", scaled, pull @ scaled)
    by_variance = (pull.sum() + weights.sum() * mean * variance / (1 + variance)) / 2
    return value, np.append(by_length, by_variance)


def _propagate(
    kernel: Array, mean: float, labels: Array, sites: Array, tolerance: float
) -> tuple[float, Array, Array]:
    """Move the sites to EP's fixed point. Gives the log evidence there, and what `_solve` does."""
    precision, shift = sites
    for sweep in range(MAX_SWEEPS):
        np.maximum(precision, 1e-8, out=precision)
        inverse, weights = _solve(kernel, sites, mean)
        kept = np.einsum("ij,ij->j", inverse, inverse)
        cavity_variance = (1 / kept - 1) / precision
        cavity_mean = mean + kernel @ weights - cavity_variance * weights
        matched, log_mass = _matched(labels, cavity_mean, cavity_variance)
        change = matched - sites
        if np.abs(change).max() < tolerance or sweep == MAX_SWEEPS - 1:
            break
        sites += change * (DAMPING if sweep < QUICK_SWEEPS else LATE_DAMPING)

    # The tilted masses, times the Gaussian evidence of the sites over that of their cavities.
    gap = shift - precision * cavity_mean
    value = log_mass.sum() + np.log(np.diagonal(inverse)).sum() - np.log(kept).sum() / 2
    value += ((gap * gap * kept - (shift - precision * mean) * weights) / precision).sum() / 2
    return float(value), inverse, weights


def _matched(labels: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
    """Match the moments of each cavity times its likelihood. Give the sites and the log mass."""
    signs, scale = np.where(labels > 0, 1.0, -1.0), np.sqrt(1 + variance)
    z = signs * mean / scale
    log_mass = log_ndtr(z)
    ratio = np.exp(-z * z / 2 - log_mass) / np.sqrt(2 * np.pi)
    slope, curvature = signs * ratio / scale, ratio * (z + ratio) / scale**2
    return np.array([curvature, slope + mean * curvature]) / (1 - curvature * variance), log_mass


def _solve(kernel: Array, sites: Array, mean: float) -> tuple[Array, Array]:
    """Give the inverse Cholesky factor of I + S½ K S½, and the weights of the posterior mean."""
    precision, shift = sites
    root = np.sqrt(precision)
    balanced = kernel * root
    balanced *= root[:, None]
    balanced.flat[:: len(root) + 1] += 1
    factor = lapack.dpotrf(balanced.T, lower=1, overwrite_a=1)[0]
    inverse = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
    white = blas.dtrmv(inverse, shift / root - root * mean, lower=1)
    return inverse, root * blas.dtrmv(inverse, white, lower=1, trans=1)


def _kernel(points: Array, others: Array, lengths: Array, variance: float) -> Array:
    exponent = squared_distances(points / lengths, others / lengths)
    exponent *= -0.5
    exponent += np.log(variance)
    return np.exp(exponent, out=exponent)


def _prior_mean(base_rate: float, variance: float) -> float:
    return float(ndtri(base_rate) * np.sqrt(1 + variance))
