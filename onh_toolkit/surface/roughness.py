"""The model's surface made as rough as a real eye's, for teaching."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter

from onh_toolkit.eye.scan import SYNTHETIC, Scan
from onh_toolkit.eye.status import Status
from onh_toolkit.eye.topography import Array, centred_axis
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.model import Params, model_surface, region_radius
from onh_toolkit.surface.result import SurfaceFit
from onh_toolkit.surface.window import cut_window

PIXELS, PIXEL_MM = 128, 2.9 / 128
BUMP_MM = 0.07  # the SD of a bump: about a large vessel
# The bumps' height, set so that the paper's mean eyes get about the paper's indices.
RETINA_MM, SHARE_OF_CUP_DEPTH = 0.05, 0.25


def rough_eye(params: Params, roughness: float = 1.0) -> tuple[Scan, SurfaceFit]:
    """Make a synthetic right eye of this model, and a fit that has exactly these parameters.

    A smooth surface has no misfit and too gentle a wall, so its indices are no real eye's.
    `roughness` 1 adds bumps that mend this, higher in a deeper cup; 0 adds none.
    """
    axis = centred_axis(PIXELS, PIXEL_MM)
    radius = np.hypot(axis - params["x0"], -axis[:, None] - params["y0"])
    in_cup = np.exp(-((radius / region_radius(params)) ** 4) / 2)
    height = RETINA_MM + SHARE_OF_CUP_DEPTH * params["zm"] * in_cup
    depth = model_surface(params, axis, -axis) + roughness * height * _bumps()
    scan = Scan.from_arrays(depth, (PIXEL_MM, PIXEL_MM), "OD", SYNTHETIC)
    window = cut_window(scan, (0, 0))
    return scan, SurfaceFit(dict(params), Status.OK, "", window=window, blur_mm=0)


def reshaped_eye(
    scan: Scan, fit: SurfaceFit, params: Params, roughness: float = 1.0
) -> tuple[Scan, SurfaceFit]:
    """Give a fitted eye other parameters, and `roughness` times what its model left over."""
    fitted, wanted = (fit.model.surface(each, scan.x, scan.y) for each in (fit.params, params))
    scan = replace(scan, depth=wanted + roughness * (scan.depth - fitted))
    paper = None
    if not fit.model.is_papers:
        paper = fit_surface(scan)
        if paper.status == Status.FAILED:  # region R then stays where it was
            paper = fit.paper
    window = paper.window if paper else fit.window
    return scan, replace(fit, params=dict(params), base=paper, window=window)


@cache
def _bumps() -> Array:
    noise = np.random.default_rng(0).normal(size=(PIXELS, PIXELS))
    bumps = gaussian_filter(noise, BUMP_MM / PIXEL_MM, mode="wrap")
    return np.tanh(bumps / bumps.std())
