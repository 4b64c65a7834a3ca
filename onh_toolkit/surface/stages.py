"""The paper's fit: a parabola, its deepest pixels, a refit, and then Levenberg-Marquardt."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onh_toolkit.eye.images import fit_parabola, rms
from onh_toolkit.eye.topography import Array
from onh_toolkit.surface.model import PARAMETERS, Params, derivatives, mean_params, model_surface
from onh_toolkit.surface.solver import Limits, levenberg_marquardt
from onh_toolkit.surface.window import BLOCK_MM, Window

Derivatives = Callable[[Params, Array, Array], Array]
NO_CUP = mean_params("normal") | {"zm": 0.0}
DEEPEST_PIXELS = 50
CUP_MM = 0.5  # the radius that the refit leaves out, and where r0 starts


class Step(NamedTuple):
    """One moment of a fit: parabola, deepest, refit, iteration, cupless, or a model's start."""

    stage: str
    params: dict[str, float]
    rms: float


def fit_stages(window: Window, given: Params, limits: Limits) -> tuple[list[Step], bool, Array]:
    """Fit the model to a window. The last stage is the result.

    `given` values replace starting ones. The paper sets no `limits`.
    Returns the stages, whether they converged, and the (n, 2) pixels that placed the cup.
    """
    x, y, z, valid = window.x, window.y, window.z, ~np.isnan(window.z)

    # 1. The parabolic surface, with no cup.
    terms, surface = fit_parabola(x, y, z, valid)
    residual = np.where(valid, z - surface, -np.inf)
    parabola = Step("parabola", NO_CUP | _background(terms), rms(residual[valid]))

    # 2. The deepest pixels of its residual, clear of a tenth of the width, give x0, y0 and zm.
    top, left = round(len(y) / 10), round(len(x) / 10)
    inner = residual[top : len(y) - top, left : len(x) - left]
    count = max(3, round(DEEPEST_PIXELS * BLOCK_MM**2 / abs((x[1] - x[0]) * (y[1] - y[0]))))
    rows, columns = np.divmod(np.argpartition(inner.ravel(), -count)[-count:], inner.shape[1])
    deepest = np.array([x[columns + left], y[rows + top], inner[rows, columns]])
    x0, y0, zm = (deepest.sum(axis=1) / count).tolist()
    cup = {"x0": x0, "y0": y0, "zm": zm, "r0": CUP_MM, "s": 0.1, **given}

    # 3. The parabola again, about that centre and without the cup.
    u, v = x - cup["x0"], y - cup["y0"]
    terms, _ = fit_parabola(u, v, z, valid & (u * u + (v * v)[:, None] > CUP_MM**2))

    # 4. All ten parameters together.
    stages, converged = iterate(window, NO_CUP | _background(terms) | cup, limits)
    first = [parabola, parabola._replace(stage="deepest"), stages[0]._replace(stage="refit")]
    return first + stages[1:], converged, deepest[:2].T


def iterate(
    window: Window, start: Params, limits: Limits, model: Derivatives = derivatives
) -> tuple[list[Step], bool]:
    """Run Levenberg-Marquardt on a model's derivatives. Give every step, and if they converged."""
    weights = window.pixel_weights
    used, grid = weights > 0, np.empty((3, *weights.shape), np.float32)
    level = float(window.z[used].mean())  # single precision must not be spent on it
    grid[0], grid[1], grid[2] = window.x, window.y[:, None], window.z - level
    x, y, z = (each[used] for each in grid)
    # Only a window with a surround has weights, and the surround is no part of the misfit.
    root = np.sqrt(weights[used], dtype=np.float32) if np.ndim(window.weights) else None
    inner = slice(None) if root is None else root == 1

    def jacobian(p: Params) -> Array:
        rows = model({**p, "z0": p["z0"] - level}, x, y)
        rows[-1] -= z
        return rows if root is None else rows * root

    path, converged = levenberg_marquardt(jacobian, start, limits)
    return [Step("iteration", p, rms(misfit[inner])) for p, misfit in path], converged


def fit_cupless(window: Window, centre: tuple[float, float], given: Params) -> Step:
    """Fit an eye that has no cup: zm is 0, and r0 and s are the normal group's means."""
    (x0, y0), valid = centre, ~np.isnan(window.z)
    terms, _ = fit_parabola(window.x - x0, window.y - y0, window.z, valid)
    params = NO_CUP | {"x0": x0, "y0": y0} | _background(terms) | dict(given)
    residual = window.z - model_surface(params, window.x, window.y)
    return Step("cupless", params, rms(residual[valid]))


def _background(terms: Array) -> dict[str, float]:
    return dict(zip(PARAMETERS[5:], terms.tolist(), strict=True))
