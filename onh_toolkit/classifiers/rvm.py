"""Sparse Bayesian logistic regression: the engine of a relevance vector machine.

Each weight has a Gaussian prior of its own precision. Basis functions are added, re-estimated or
dropped one at a time, whichever raises the evidence most (Tipping and Faul 2003).
"""

import numpy as np
from scipy.special import expit

from onh_toolkit.eye.topography import Array

BIAS_PRECISION = 1e-2  # the bias is always kept, under this broad prior
LEAST_GAIN = 0.01  # in log evidence
MAX_STEPS, MAX_TURNS, LEAST_STRIDE = 500, 20, 1e-3


def sparse_logistic(basis: Array, labels: Array) -> tuple[Array, Array]:
    """Fit the weights and prior precisions of the columns of `basis`, whose first is constant.

    A column that is not relevant has the weight 0 and an infinite precision.
    """
    precision, weights = np.full(basis.shape[1], np.inf), np.zeros(basis.shape[1])
    precision[0] = BIAS_PRECISION
    squares, changes = basis * basis, np.zeros(len(weights))
    for step in range(MAX_STEPS + 1):
        kept = np.isfinite(precision)
        design = basis[:, kept]
        weights[~kept] = 0
        weights[kept], covariance = _posterior(design, labels, precision[kept], weights[kept])
        p = expit(design @ weights[kept])
        overlap = (design.T * (p * (1 - p))) @ basis
        sparsity = (p * (1 - p)) @ squares - np.sum(overlap * (covariance @ overlap), axis=0)
        quality = (labels - p) @ basis
        # For a kept column, both are wanted as if it were left out.
        variance = np.diag(covariance)
        sparsity[kept], quality[kept] = 1 / variance - precision[kept], weights[kept] / variance
        sparsity = np.maximum(sparsity, 1e-12)
        excess = quality**2 - sparsity
        best = np.divide(sparsity**2, excess, out=np.full(len(excess), np.inf), where=excess > 0)
        gain = _evidence(best, sparsity, quality) - _evidence(precision, sparsity, quality)
        # The gain is approximate, so a column could go in and out for ever.
        gain[0] = gain[changes >= MAX_TURNS] = 0
        column = gain.argmax()
        if gain[column] < LEAST_GAIN or step == MAX_STEPS:
            break
        precision[column] = best[column]
        changes[column] += 1
    return weights, precision


def _evidence(precision: Array, sparsity: Array, quality: Array) -> Array:
    """Compute what each column adds to the log evidence, given the others."""
    return (quality**2 / (precision + sparsity) - np.log1p(sparsity / precision)) / 2


def _posterior(
    design: Array, labels: Array, precision: Array, weights: Array
) -> tuple[Array, Array]:
    """Find the most probable weights by Newton's method, and Laplace's covariance about them."""
    for _ in range(100):
        p = expit(design @ weights)
        covariance = np.linalg.inv((design.T * (p * (1 - p))) @ design + np.diag(precision))
        step = covariance @ ((labels - p) @ design - precision * weights)
        stride = np.abs(design @ step).max()
        weights = weights + step / max(1, stride / 4)  # a long step could overshoot
        if stride < LEAST_STRIDE:
            break
    return weights, covariance
