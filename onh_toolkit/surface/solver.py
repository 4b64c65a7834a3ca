"""Levenberg-Marquardt within bounds, on the normal equations of a surface model."""

import numpy as np
from scipy.linalg.lapack import dposv

from onh_toolkit.eye.scan import Array
from onh_toolkit.surface.model import SurfaceModel
from onh_toolkit.surface.window import Window

MAX_STEPS = 200
NEAR = 1e-2  # a step that gains less than this share is near enough to learn the curvature from
TOLERANCE = 1e-7  # of the sum of squares, that a further step could still gain


class ModelEquations:
    """J'J, J'r and r'r of any model in a window as one matrix, in the order of `model.names`."""

    def __init__(self, model: SurfaceModel, window: Window) -> None:
        weights = window.pixel_weights
        rows, columns = np.nonzero(weights)
        self.model, self.count, self.misfits = model, len(rows), dict[bytes, float]()
        self.x, self.y = window.x[columns].astype(np.float32), window.y[rows].astype(np.float32)
        self.root = np.sqrt(weights[rows, columns], dtype=np.float32)
        self.inner = (self.root == 1).astype(np.float32) / np.count_nonzero(self.root == 1)
        depths = window.z[rows, columns]
        self.offset = float(depths.mean())  # single precision must not be spent on it
        self.z = (depths - self.offset).astype(np.float32)

    def misfit(self, values: Array, cost: float) -> float:
        """The RMS residual, without the surround, at values that have been tried."""
        return self.misfits[values.tobytes()]

    def __call__(self, values: Array) -> Array:
        params = dict(zip(self.model.names, values.tolist(), strict=True))
        params["z0"] -= self.offset
        rows = self.model.jacobian(params, self.x, self.y)
        rows[-1] -= self.z
        self.misfits[values.tobytes()] = float(rows[-1] ** 2 @ self.inner) ** 0.5
        rows *= self.root
        return (rows @ rows.T).astype(float)


class NormalEquations:
    """The same 11 x 11 matrix for the paper's model, several times faster.

    Whatever the centre, the background lies in the span of x, y, x², y² and 1. So only the
    cup's five derivatives change from step to step, and the chain rule is applied to the small
    matrix instead of to every pixel.
    """

    def __init__(self, window: Window) -> None:
        valid = ~np.isnan(window.z.ravel())
        # Rows: the cup's five derivatives, the residual, the five fixed terms, depth.
        grids = np.empty((12, *window.z.shape), np.float32)
        self.offset = window.z.ravel()[valid].mean()  # single precision must not be spent on it
        x, y = window.x.astype(np.float32), window.y.astype(np.float32)[:, None]
        for grid, term in zip(
            grids[6:], (x, y, x * x, y * y, 1, window.z - self.offset), strict=True
        ):
            grid[:] = term
        self.rows = grids.reshape(12, -1)
        if not valid.all():
            self.rows = self.rows.compress(valid, axis=1)
        self.count, self.views = self.rows.shape[1], tuple(self.rows[:8])
        self.products = np.empty((11, 11))
        self.products[6:, 6:] = (self.rows[6:] @ self.rows[6:11].T)[:5]
        self.chain = np.eye(11)[[0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 5]]

    def misfit(self, values: Array, cost: float) -> float:
        return float(cost / self.count) ** 0.5

    def __call__(self, params: Array) -> Array:
        x0, y0, zm, r0, s, a, b, c, d, z0 = params.tolist()
        rows, products, chain = self.rows, self.products, self.chain
        u, v, cup, slope, t, residual, x, y = self.views
        np.subtract(x, x0, out=u)
        np.subtract(y, y0, out=v)
        r = np.sqrt(u * u + v * v + 1e-12)
        np.subtract(r, r0, out=t)
        np.tanh(t * (-0.5 / s), out=cup)  # twice the sigmoid, less one
        np.subtract(1, cup * cup, out=slope)
        t *= slope
        np.divide(slope, r, out=r)
        u *= r
        v *= r
        level = z0 - self.offset + zm / 2 + (c * x0 - a) * x0 + (d * y0 - b) * y0
        terms = np.array([a - 2 * c * x0, b - 2 * d * y0, c, d, level, -1], np.float32)
        np.dot(terms, rows[6:], out=residual)
        residual += cup * (zm / 2)
        products[:6] = (rows[:11] @ rows[:6, :, None])[..., 0]  # twice as fast as one product
        products[6:, :6] = products[:6, 6:].T

        k = zm / (4 * s)
        chain.put(
            _CHAIN_CELLS,
            [
                *(k, -2 * c, 2 * c * x0 - a),
                *(k, -2 * d, 2 * d * y0 - b),
                *(0.5, 0.5, k, k / s, -x0, -y0),
                *(-2 * x0, x0 * x0, -2 * y0, y0 * y0),
            ],
        )
        return chain.dot(products).dot(chain.T)


_CHAIN_CELLS = np.ravel_multi_index(
    (
        [0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 7, 8, 8],
        [0, 6, 10, 1, 7, 10, 2, 10, 3, 4, 10, 10, 6, 10, 7, 10],
    ),
    (11, 11),
)


def minimise(
    equations: NormalEquations | ModelEquations, start: Array, low: Array, high: Array
) -> tuple[list[tuple[Array, float]], bool]:
    """The parameters and RMS residual at the start and after each step, and if they converged.

    A parameter whose bounds are equal is fixed.
    """
    params = np.minimum(np.maximum(start, low), high)
    system, damping = equations(params), 1e-3
    curvature, path = system[:-1, :-1], [(params, system[-1, -1])]
    converged = near = False
    for _ in range(MAX_STEPS):
        gradient, cost = system[-1, :-1], system.item(-1)
        held = np.where(gradient > 0, low, high) == params
        damped = curvature.copy()
        diagonal = damped.reshape(-1)[:: len(system)]
        diagonal += np.where(held, 1e30, damping * (diagonal + 1e-6))
        _, step, singular = dposv(damped, gradient)
        promised = float(gradient.dot(step))
        if not singular and promised <= TOLERANCE * cost + 1e-12 * equations.count:
            converged = True
            break
        trial = np.minimum(np.maximum(params - step, low), high)
        if not singular and (gained := cost - (trial_system := equations(trial)).item(-1)) > 0:
            # Nielsen's rule: a step that gains far less than promised has overshot.
            damping *= max(0.1, 1 - (2 * min(gained / promised, 1) - 1) ** 3)
            was_near, near = near, gained < NEAR * cost
            if not (was_near and near):
                curvature = trial_system[:-1, :-1]
            if near:
                curvature = _secant(curvature, trial - params, trial_system[-1, :-1] - gradient)
            params, system = trial, trial_system
            path.append((params, system[-1, -1]))
        else:
            curvature, damping = system[:-1, :-1], max(damping * 5, 1e-2)
    return [(params, equations.misfit(params, cost)) for params, cost in path], converged


def _secant(curvature: Array, step: Array, change: Array) -> Array:
    """The BFGS update. A real eye's residuals are large, so J'J alone converges only linearly."""
    expected = curvature.dot(step)
    seen, assumed = float(change.dot(step)), float(expected.dot(step))
    if not seen > 0.05 * assumed > 0:
        return curvature
    return curvature + change[:, None] * (change / seen) - expected[:, None] * (expected / assumed)
