"""The surface model of Swindale et al. (2000): a sigmoid cup in a parabolic background.

With u = x - x0, v = y - y0 and r the distance from (x0, y0), all in mm:

    z = zm / (1 + exp((r - r0) / s)) + a u + b v + c u² + d v² + z0
"""

from collections.abc import Mapping

import numpy as np

from onh_toolkit import published
from onh_toolkit.eye.topography import Array

PARAMETERS = ("x0", "y0", "zm", "r0", "s", "a", "b", "c", "d", "z0")
Params = Mapping[str, float]


def model_surface(params: Params, x: Array, y: Array) -> Array:
    """Compute the model's depth in mm, (rows, columns), at the columns `x` and the rows `y`."""
    u, v = np.asarray(x) - params["x0"], np.asarray(y)[:, None] - params["y0"]
    return cup_in_background(params, u, v) + params["z0"]


def cup_in_background(p: Params, u: Array, v: Array) -> Array:
    """Compute z less z0, at offsets from the cup's centre."""
    return p["zm"] * _sigmoid(p, np.sqrt(u * u + v * v)) + _parabola(p, u, v)


def derivatives(p: Params, x: Array, y: Array) -> Array:
    """Stack the derivative of z by each of `PARAMETERS`, and then z itself, at the points x, y."""
    u, v = x - p["x0"], y - p["y0"]
    r = np.sqrt(u * u + (v * v + 1e-12))
    rows = np.empty((11, *r.shape), r.dtype)
    rows[2] = cup = _sigmoid(p, r)
    rows[3] = wall = cup * (1 - cup) * (p["zm"] / p["s"])
    rows[4] = wall * (r - p["r0"]) / p["s"]
    wall /= r
    rows[0] = wall * u - (p["a"] + 2 * p["c"] * u)
    rows[1] = wall * v - (p["b"] + 2 * p["d"] * v)
    rows[5], rows[6], rows[7], rows[8], rows[9] = u, v, u * u, v * v, 1
    rows[10] = p["zm"] * cup + _parabola(p, u, v) + p["z0"]
    return rows


def region_radius(params: Params) -> float:
    """Give the radius of region R, inside which the cup has at least a tenth of its depth."""
    return params["r0"] + float(np.log(9)) * params["s"]


def mean_params(group: str) -> dict[str, float]:
    """Give the paper's mean eye of the group "normal" or "glaucoma", centred."""
    means = published.MEASURES[f"{group}_mean"]
    return {name: float(means.get(name, 0)) for name in PARAMETERS}


def _sigmoid(p: Params, r: Array) -> Array:
    """Compute 1 / (1 + exp((r - r0) / s)), in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh((r - p["r0"]) * (-0.5 / p["s"]))


def _parabola(p: Params, u: Array, v: Array) -> Array:
    return (p["a"] + p["c"] * u) * u + (p["b"] + p["d"] * v) * v
