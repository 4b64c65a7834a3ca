"""The ten-parameter surface: a sigmoid cup in a parabolic background."""

from collections.abc import Mapping

import numpy as np

from onh_toolkit import published
from onh_toolkit.scan import Array

PARAMETERS = ("x0", "y0", "zm", "r0", "s", "a", "b", "c", "d", "z0")
Params = Mapping[str, float]


def model_surface(params: Params, x: Array, y: Array) -> Array:
    """Depth in mm, (rows, columns), at the columns' positions `x` and the rows' positions `y`."""
    p = params
    u, v = np.asarray(x) - p["x0"], np.asarray(y)[:, None] - p["y0"]
    # The paper's zm / (1 + exp(t)), in a form that cannot overflow.
    cup = p["zm"] / 2 * (1 - np.tanh((np.sqrt(u * u + v * v) - p["r0"]) / (2 * p["s"])))
    return cup + ((p["a"] + p["c"] * u) * u + p["z0"]) + (p["b"] + p["d"] * v) * v


def region_radius(params: Params) -> float:
    """The radius of region R, inside which the cup has at least a tenth of its depth."""
    return params["r0"] + float(np.log(9)) * params["s"]


def mean_params(group: str) -> dict[str, float]:
    """The paper's mean eye of the group "normal" or "glaucoma", centred."""
    means = published.MEASURES[f"{group}_mean"]
    return {name: float(means.get(name, 0.0)) for name in PARAMETERS}
