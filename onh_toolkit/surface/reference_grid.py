"""The indices of a fit. They sum and count pixels, so we first bring every image to one grid."""

from dataclasses import replace
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.images import resample
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Status
from onh_toolkit.eye.topography import Array, centred_axis, require_valid, sector_masks
from onh_toolkit.published import PIXEL_MM
from onh_toolkit.surface import indices
from onh_toolkit.surface.result import SurfaceFit

# The blur lowers the classifier's indices by up to 0.4 SD, and the paper's tables had none.
UNBLURRED = {f"{name}_unblurred": name for name in ("z500", "grT", "fp", "fR")}


def cup_region(scan: Scan, fit: SurfaceFit) -> indices.CupRegion:
    """Cut out region R, with depths less z0. The paper's model places it, whatever was fitted."""
    return indices.CupRegion(*_image(scan, fit), fit.paper.params)


def surface_indices(scan: Scan, fit: SurfaceFit, sectors: bool = False) -> dict[str, float]:
    """Compute the six indices, and with `sectors` the steepness of each, such as `gr_TI`.

    Raises `ScanError` if the fit failed or R is mostly holes.
    """
    (x, y, z), p = _image(scan, fit), fit.paper.params
    region = indices.CupRegion(x, y, z, p)
    for side, name in ((region.u > 0, "nasal"), (region.u <= 0, "temporal")):
        half = region.inside & side
        share = np.count_nonzero(half & region.measured) / np.count_nonzero(half)
        require_valid(share, f"the cup's {name} half")
    model = fit.model.surface(fit.params, region.x.astype(z.dtype), region.y.astype(z.dtype))
    found = indices.region_indices(region, model - p["z0"])
    step = 2 if fit.blur_mm else 1  # a blurred image has nothing between that could change fp
    found["fp"] = indices.parabola_misfit(x[:-1:step], y[1::step], z[1::step, :-1:step])
    parts = sector_masks(region.u, region.v) if sectors else {}
    by_sector = {f"gr_{name}": region.steepness(part) for name, part in parts.items()}
    return {name: found[name] for name in indices.INDICES} | by_sector


def all_indices(scan: Scan, fit: SurfaceFit) -> dict[str, Any]:
    """Add the `UNBLURRED` indices to all the others, if the pixels are fine enough to differ."""
    row = surface_indices(scan, fit, sectors=True)
    if fit.blur_mm and scan.pixel_mm <= 2 * fit.blur_mm:
        sharp = surface_indices(scan, replace(fit, blur_mm=0))
        row |= {column: sharp[name] for column, name in UNBLURRED.items()}
    return row


def _image(scan: Scan, fit: SurfaceFit) -> tuple[Array, Array, Array]:
    """Give x, y and the depths less z0, over the window and one more column and row."""
    if fit.status == Status.FAILED or fit.window is None:
        raise ScanError(fit.reason, fit.cause)
    window, depth = fit.window, scan.depth - fit.paper.params["z0"]
    (left, right), (bottom, top) = window.x_bounds, window.y_bounds
    if fit.blur_mm is None:
        columns = (left < scan.x) & (scan.x < right + scan.spacing[0])
        rows = (bottom < scan.y) & (scan.y < top + scan.spacing[1])
        return scan.x[columns], scan.y[rows], depth[np.ix_(rows, columns)]
    width, height = round((right - left) / PIXEL_MM), round((top - bottom) / PIXEL_MM)
    x = window.centre[0] + PIXEL_MM / 2 + centred_axis(width + 1, PIXEL_MM)
    y = window.centre[1] + PIXEL_MM / 2 - centred_axis(height + 1, PIXEL_MM)
    z, measured = resample(scan, depth, x, y, fit.blur_mm)
    z[~measured] = np.nan
    return x, y, z
