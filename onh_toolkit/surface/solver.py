"""Levenberg-Marquardt least squares, within any limits."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.linalg.lapack import dposv

from onh_toolkit.eye.topography import Array
from onh_toolkit.surface.model import Params

MAX_STEPS = 200
NEAR = 1e-2  # a step that gains less than this share is near enough to learn the curvature from
TOLERANCE = 1e-7  # of the sum of squares, that a further step could still gain
UNLIMITED = (-np.inf, np.inf)
Limits = Mapping[str, tuple[float, float]]


def levenberg_marquardt(
    jacobian: Callable[[Params], Array], start: Params, limits: Limits
) -> tuple[list[tuple[dict[str, float], Array]], bool]:
    """Minimise a sum of squares. A parameter whose two limits are equal is held.

    `jacobian` stacks the residuals' derivative by each parameter of `start`, and the residuals.
    Returns the parameters and residuals at the start and after each step, and if they converged.
    """

    def evaluate(values: Array) -> tuple[dict[str, float], Array, Array]:
        """Give the parameters by name, the stack, and J'r followed by r'r."""
        params = dict(zip(start, values.tolist(), strict=True))
        rows = jacobian(params)
        return params, rows, rows.dot(rows[-1]).astype(float)

    low, high = np.array([limits.get(name, UNLIMITED) for name in start]).T
    values = np.minimum(np.maximum(list(start.values()), low), high)
    params, rows, sums = evaluate(values)
    path, curvature, damping, near = [(params, rows[-1].copy())], _normal(rows), 1e-3, False
    for _ in range(MAX_STEPS):
        gradient, cost = sums[:-1], sums.item(-1)
        held = np.where(gradient > 0, low, high) == values
        damped = curvature.copy()
        diagonal = damped.ravel()[:: len(sums)]
        diagonal += np.where(held, 1e30, damping * (diagonal + 1e-6))
        _, step, singular = dposv(damped, gradient)
        promised = float(gradient.dot(step))
        if not singular and promised <= TOLERANCE * cost + 1e-12 * rows.shape[1]:
            return path, True
        trial = np.minimum(np.maximum(values - step, low), high)
        params, new_rows, new_sums = (params, rows, sums) if singular else evaluate(trial)
        if (gained := cost - new_sums.item(-1)) > 0:
            # Nielsen's rule: a step that gains far less than promised has overshot.
            damping *= max(0.1, 1 - (2 * min(gained / promised, 1) - 1) ** 3)
            was_near, near = near, gained < NEAR * cost
            if not (was_near and near):
                curvature = _normal(new_rows)
            if near:
                curvature = _secant(curvature, trial - values, new_sums[:-1] - gradient)
            values, rows, sums = trial, new_rows, new_sums
            path.append((params, rows[-1].copy()))
        else:
            curvature, damping = _normal(rows), max(damping * 5, 1e-2)
    return path, False


def _normal(rows: Array) -> Array:
    """Compute J'J. A row at a time is twice as fast as one product of matrices."""
    return (rows @ rows[:-1, :, None])[:, :-1, 0].astype(float)


def _secant(curvature: Array, step: Array, change: Array) -> Array:
    """Update the curvature by BFGS: on a real eye's large residuals, J'J converges slowly."""
    expected = curvature.dot(step)
    seen, assumed = float(change.dot(step)), float(expected.dot(step))
    if not seen > 0.05 * assumed > 0:
        return curvature
    return curvature + change[:, None] * (change / seen) - expected[:, None] * (expected / assumed)
