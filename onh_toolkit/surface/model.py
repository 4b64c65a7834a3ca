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


def cup_in_background(p: Params, u: Array, v: Array, cup: Array | None = None) -> Array:
    """Compute z less z0 at offsets from the cup's centre. `cup` is the sigmoid, if it is known."""
    if cup is None:
        cup = _sigmoid((np.sqrt(u * u + v * v) - p["r0"]) / p["s"])
    return p["zm"] * cup + (p["a"] + p["c"] * u) * u + (p["b"] + p["d"] * v) * v


def derivatives(params: Params, x: Array, y: Array) -> Array:
    """Stack the derivative of z by each of `PARAMETERS`, and then z itself, at the points x, y.

    The optimiser spends its time here, so each row is computed in its place.
    """
    p, rows = params, np.empty((11, len(x)), x.dtype)
    by_x0, by_y0, cup, by_r0, by_s, u, v, uu, vv, one, z = rows
    np.square(np.subtract(x, p["x0"], u), uu)
    np.square(np.subtract(y, p["y0"], v), vv)
    one[:] = 1
    r = np.sqrt(uu + vv + 1e-12)
    cup[:] = _sigmoid(t := (r - p["r0"]) * (1 / p["s"]))
    np.multiply(cup - cup * cup, p["zm"] / p["s"], by_r0)
    np.multiply(by_r0, t, by_s)
    wall = by_r0 / r
    np.subtract((wall - 2 * p["c"]) * u, p["a"], by_x0)
    np.subtract((wall - 2 * p["d"]) * v, p["b"], by_y0)
    np.add(cup_in_background(p, u, v, cup), p["z0"], z)
    return rows


def region_radius(params: Params) -> float:
    """Give the radius of region R, inside which the cup has at least a tenth of its depth."""
    return params["r0"] + float(np.log(9)) * params["s"]


def mean_params(group: str) -> dict[str, float]:
    """Give the paper's mean eye of the group "normal" or "glaucoma", centred."""
    means = published.MEASURES[f"{group}_mean"]
    return {name: float(means.get(name, 0)) for name in PARAMETERS}


def _sigmoid(t: Array) -> Array:
    """Compute 1 / (1 + exp(t)), in a form that cannot overflow."""
    return 0.5 - 0.5 * np.tanh(0.5 * t)
