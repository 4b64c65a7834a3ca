"""The paper's six indices, on one reference grid so that they do not depend on the pixel size."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.images import less_parabola, resample, rms
from onh_toolkit.eye.scan import Array, Scan, centred_axis, sector_masks
from onh_toolkit.eye.status import Status
from onh_toolkit.published import PIXEL_MM
from onh_toolkit.surface.model import region_radius
from onh_toolkit.surface.quality import require_valid
from onh_toolkit.surface.result import SurfaceFit

RESOLUTION_MM = 0.025  # SD of the Gaussian that every image is smoothed with
# The blur lowers the classifier's indices by up to 0.4 SD, and the paper's tables had none.
UNBLURRED = {f"{name}_unblurred": name for name in ("z500", "grT", "fp", "fR")}


@dataclass(frozen=True, eq=False)
class CupRegion:
    """The square about region R on the reference grid.

    x, y: positions of the columns and rows. depth: smoothed.
    gradient: the radial gradient Gr in mm/mm, negative on a cup's wall.
    inside: region R. measured: where depth and gradient come from the scan, not from filling.
    fp: the RMS residual of the whole window from a parabola. centre: the x and y of R's.
    """

    x: Array
    y: Array
    depth: Array
    gradient: Array
    inside: Array
    measured: Array
    fp: float
    centre: tuple[float, float]

    @cached_property
    def _wall(self) -> Array:
        """The slope where it is measured and over 1 in R, and elsewhere 0."""
        return -self.gradient * (self.inside & self.measured & (self.gradient < -1))

    def steepness(self, part: Array | None = None) -> float:
        """ln of the summed wall slopes over 1 in a part of R, rescaled for holes; at least 0."""
        wanted = self.inside if part is None else self.inside & part
        seen = np.count_nonzero(wanted & self.measured)
        if not seen:
            return np.nan
        slopes = float(np.vdot(self._wall, wanted))
        return float(np.log(max(slopes * np.count_nonzero(wanted) / seen, 1)))

    def steepness_by_sector(self) -> dict[str, float]:
        x, y = (self.x - self.centre[0]).astype(np.float32), (self.y - self.centre[1])[:, None]
        sectors = sector_masks(x, y.astype(np.float32))
        return {name: self.steepness(part) for name, part in sectors.items()}


def cup_region(scan: Scan, fit: SurfaceFit) -> CupRegion:
    """Region R, which the paper's model places whatever model was fitted."""
    if fit.status == Status.FAILED or fit.window is None:
        raise ScanError(fit.reason, fit.cause)
    p, window = fit.paper.params, fit.window
    # One more column and row, for the forward differences towards +x and +y.
    width, height = (round((b - a) / PIXEL_MM) for a, b in (window.x_bounds, window.y_bounds))
    x = window.centre[0] + PIXEL_MM / 2 + centred_axis(width + 1, PIXEL_MM)
    y = window.centre[1] + PIXEL_MM / 2 - centred_axis(height + 1, PIXEL_MM)
    z, measured = resample(
        scan, scan.depth - p["z0"], x, y, 0 if fit.as_published else RESOLUTION_MM
    )
    # The smoothed image has nothing between every second pixel that could change fp.
    sparse = np.s_[1::2, :-1:2]
    fp = rms(less_parabola(x[:-1:2], y[1::2], z[sparse], measured[sparse])[measured[sparse]])

    radius = max(region_radius(p), 2 * PIXEL_MM)
    left, right = np.flatnonzero(np.abs(x[:-1] - p["x0"]) <= radius)[[0, -1]] + (0, 1)
    top, bottom = np.flatnonzero(np.abs(y[1:] - p["y0"]) <= radius)[[0, -1]] + (1, 2)
    x, y, depth = x[left:right], y[top:bottom], z[top:bottom, left:right]
    u, v = (x - p["x0"]).astype(np.float32), (y - p["y0"]).astype(np.float32)[:, None]
    r = np.sqrt(u * u + v * v + 1e-12)
    towards_x = z[top:bottom, left + 1 : right + 1] - depth
    towards_y = z[top - 1 : bottom - 1, left:right] - depth
    gradient = (u * towards_x + v * towards_y) / (r * PIXEL_MM)
    depth = np.add(depth, p["z0"], dtype=float)
    measured = measured[top:bottom, left:right]
    return CupRegion(x, y, depth, gradient, r <= radius, measured, fp, fit.paper.centre)


def surface_indices(scan: Scan, fit: SurfaceFit) -> dict[str, float]:
    """fR, fp, gr, grN, grT and z500. Raises `ScanError` if the fit failed or R is mostly holes."""
    return region_indices(cup_region(scan, fit), fit)


def unblurred_indices(scan: Scan, fit: SurfaceFit) -> dict[str, float]:
    """The classifier's indices on the paper's scale, if the pixels are fine enough to differ."""
    if fit.as_published or scan.pixel_mm > 2 * RESOLUTION_MM:
        return {}
    sharp = surface_indices(scan, replace(fit, as_published=True))
    return {column: sharp[name] for column, name in UNBLURRED.items()}


def region_indices(region: CupRegion, fit: SurfaceFit) -> dict[str, float]:
    p = fit.paper.params
    seen, nasal = region.inside & region.measured, region.x > p["x0"]
    for side, name in ((nasal, "nasal"), (~nasal, "temporal")):
        share = np.count_nonzero(seen & side) / np.count_nonzero(region.inside & side)
        require_valid(share, f"the cup's {name} half")
    depths = region.depth[seen]
    model = fit.model.surface(fit.params, region.x.astype(np.float32), region.y.astype(np.float32))
    count = min(len(depths), round(500 * len(depths) / np.count_nonzero(region.inside)))
    return {
        "fR": rms(depths - model[seen]),
        "fp": region.fp,
        "gr": region.steepness(),
        "grN": region.steepness(nasal),
        "grT": region.steepness(~nasal),
        "z500": float(np.partition(depths, -count)[-count:].mean() - p["z0"]),
    }
