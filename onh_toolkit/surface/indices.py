"""The paper's six indices, on an image's own pixels. Sums are rescaled for any that are missing."""

import numpy as np

from onh_toolkit.eye.images import less_parabola, rms
from onh_toolkit.eye.topography import Array
from onh_toolkit.surface.model import Params, region_radius

INDICES = ("fR", "fp", "gr", "grN", "grT", "z500")


class CupRegion:
    """The square of pixels about region R, with forward differences towards +x and +y in it.

    x, y: the columns' and rows' positions. u, v: the same, from the cup's centre.
    gradient: the radial gradient Gr in mm/mm, which is negative on a cup's wall.
    inside: region R. measured: where the depth and the gradient are known.
    """

    def __init__(self, x: Array, y: Array, z: Array, p: Params) -> None:
        dx, dy = float(x[1] - x[0]), float(y[0] - y[1])
        radius = max(region_radius(p), 2 * dx, 2 * dy)
        left, right = np.flatnonzero(np.abs(x[:-1] - p["x0"]) <= radius)[[0, -1]] + (0, 1)
        top, bottom = np.flatnonzero(np.abs(y[1:] - p["y0"]) <= radius)[[0, -1]] + (1, 2)
        self.x, self.y, self.depth = x[left:right], y[top:bottom], z[top:bottom, left:right]
        u = self.u = (self.x - p["x0"]).astype(z.dtype)
        v = self.v = (self.y - p["y0"]).astype(z.dtype)[:, None]
        r = np.sqrt(u * u + v * v + 1e-12)
        gx = (z[top:bottom, left + 1 : right + 1] - self.depth) / dx
        gy = (z[top - 1 : bottom - 1, left:right] - self.depth) / dy
        self.gradient = (u * gx + v * gy) / r
        self.inside, self.measured = r <= radius, ~np.isnan(self.gradient)
        self._wall = np.where(self.gradient < -1, -self.gradient, 0)

    def steepness(self, part: Array | bool = True) -> float:
        """Compute gr in a part of R: ln of the sum of -Gr where that is over 1, and at least 0."""
        wanted = self.inside & part
        if not (seen := np.count_nonzero(wanted & self.measured)):
            return np.nan
        slopes = float(np.vdot(self._wall, wanted))
        return float(np.log(max(slopes * np.count_nonzero(wanted) / seen, 1)))


def region_indices(region: CupRegion, model: Array) -> dict[str, float]:
    """Compute the five indices of region R, from its depths and the model's, both less z0."""
    seen = region.inside & region.measured
    depths = region.depth[seen]
    count = min(len(depths), round(500 * len(depths) / np.count_nonzero(region.inside)))
    return {
        "fR": rms(depths - model[seen]),
        "gr": region.steepness(),
        "grN": region.steepness(region.u > 0),
        "grT": region.steepness(region.u <= 0),
        "z500": float(np.partition(depths, -count)[-count:].mean(dtype=float)),
    }


def parabola_misfit(x: Array, y: Array, z: Array) -> float:
    """Compute fp: the RMS residual of the best parabolic surface, with no cup."""
    return rms(less_parabola(x, y, z)[~np.isnan(z)])
