"""Cups that the paper's least squares misses: one lost in a mound, and one split by vessels."""

from dataclasses import replace
from math import dist

import numpy as np
from scipy.ndimage import grey_closing

from onh_toolkit.eye.images import closeness, less_parabola, peak, rms, smooth
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Status
from onh_toolkit.eye.topography import MIN_VALID_SHARE, Array
from onh_toolkit.surface.model import PARAMETERS, Params, model_surface
from onh_toolkit.surface.result import SurfaceFit
from onh_toolkit.surface.safeguards import Request, follow_cup, without_cup
from onh_toolkit.surface.stages import iterate
from onh_toolkit.surface.window import BLOCK_MM, MIDDLE, Window, cut_window

CENTRAL_MM = 0.8
DISC_MM = 0.6  # centres farther apart than this are not of the same cup
DEEP_CUP_MM, WIDE_CUP_MM, NARROW_CUP_MM = 0.6, 0.75, 0.6
GOOD_FIT, FAIR_FIT, POOR_FIT = 0.4, 0.5, 0.55  # what is left unexplained
RETINA_MM = (1.1, 2.2)  # the ring about the disc that gives the retina's level
PIT_WINDOW_MM = 1.4  # so small that even a mound is a parabola in it
VESSEL_MM = 0.6  # the widest ridge that is taken for vessels
DISC_RADIUS_MM, MIN_HEIGHT_SD = 0.9, 3  # a disc must stand out from the retina's own unevenness
MIN_MOUND_MM, MOUND_SHARE, MAX_MOUND_CUP_MM = 0.04, 0.35, 0.5  # the share is of the cup's depth
MIN_PIT_MM, MAX_PIT_RADIUS_MM, MIN_RIM_MM = 0.1, 0.55, 0.03
PIT_MISFIT, WHOLE_MISFIT = 0.85, 0.7  # the most that a cup measured apart may leave unexplained
SAME_CUP_MM, SAME_CUP_RATIO = 0.2, 1.4  # a cup this near, or at most this much wider, is the pit
MIN_WHOLE_RATIO, MIN_WHOLE_SHIFT_MM = 1.25, 0.1  # a whole cup is wider than its part, and beside it
MIN_SECOND_HOLLOW = 0.22  # of the depth of the first
_ANGLES = np.radians(np.arange(0, 360, 30))[:, None]
_COS, _SIN = np.cos(_ANGLES), np.sin(_ANGLES)


class DiscRelief:
    """The smoothed depth below the retina round the disc, in mm, at the columns `x` and rows `y`.

    centre, pit: the x and y of the most uneven place near mid-image, and of its sharpest hollow.
    height, depth: how far the disc rises above the retina, and sinks below it.
    """

    def __init__(self, scan: Scan) -> None:
        field = cut_window(scan, MIDDLE, size=6.0, block=2 * BLOCK_MM)
        x, y = self.x, self.y = field.x, field.y
        residual = less_parabola(x, y, field.z)
        fine, coarse, broad = (smooth(x, y, residual, mm) for mm in (0.08, 0.3, 0.8))
        uneven = smooth(x, y, np.abs(coarse - broad) + np.abs(fine - coarse), 0.4)
        self.centre = peak(x, y, uneven * closeness(x, y, MIDDLE, 1.5))
        self.pit = peak(x, y, (fine - coarse) * closeness(x, y, self.centre, 0.5))
        radius = np.hypot(x - self.centre[0], y[:, None] - self.centre[1])
        retina = ~np.isnan(field.z) & (radius > RETINA_MM[0]) & (radius < RETINA_MM[1])
        self.z = less_parabola(x, y, fine, retina)
        disc = self.z[radius < DISC_RADIUS_MM]
        self.height, self.depth = float(-disc.min()), float(disc.max())
        if not retina.any() or self.height < MIN_HEIGHT_SD * rms(self.z[retina]):
            self.height = 0.0

    @property
    def is_mound(self) -> bool:
        """Whether the disc is raised enough, and its cup shallow enough, to mislead the fit."""
        is_raised = self.height > max(MOUND_SHARE * self.depth, MIN_MOUND_MM)
        return is_raised and self.depth < MAX_MOUND_CUP_MM

    def rim(self, cup: Params) -> float:
        """Measure how far the surface rises from a cup's floor on the side where it rises least."""
        steps = np.linspace(0, cup["r0"] + 0.3, 12)
        depths = _rays(self.x, self.y, self.z, cup, steps)
        floor = depths[:, steps <= cup["r0"] / 2].max()
        return float(floor - depths[:, steps > cup["r0"] / 2].min(axis=1).max())


def missed_cup(scan: Scan, fit: SurfaceFit) -> SurfaceFit | None:
    """Fit the true cup, or no cup, if least squares has settled on something else."""
    found, off_centre = fit.status == Status.OK, dist(fit.centre, MIDDLE)
    is_wide = fit.params["r0"] > WIDE_CUP_MM
    # A large cup fills a 10° image, and leaves too little retina to tell it from a mound's foot.
    if found and is_wide and (off_centre < CENTRAL_MM or fit.unexplained < GOOD_FIT):
        return None
    # Only a shallow cup is lost in a mound, and a mound's foot lies off the middle.
    is_deep = fit.params["zm"] > DEEP_CUP_MM and off_centre < DISC_MM
    if not found or is_wide or (fit.unexplained > POOR_FIT and not is_deep):
        relief = DiscRelief(scan)
        if relief.is_mound and (better := _in_mound(scan, fit, relief)):
            return better
        if relief.height > relief.depth:
            return None
    may_be_part = found and fit.unexplained > FAIR_FIT and fit.params["r0"] < NARROW_CUP_MM
    if may_be_part and (cup := cup_under_vessels(scan, fit.params)):
        return _holding(scan, cup, "vessels split the cup")
    return None


def cup_in_mound(scan: Scan, relief: DiscRelief) -> dict[str, float] | None:
    """Fit the cup in a small window on the pit, if that is a closed hollow."""
    window = cut_window(scan, relief.pit, PIT_WINDOW_MM)
    valid = ~np.isnan(window.z)
    if valid.mean() < MIN_VALID_SHARE:
        return None
    x0, y0 = relief.pit
    start = {"x0": x0, "y0": y0, "zm": 0.2, "r0": 0.2, "s": 0.05, "z0": window.z[valid].mean()}
    cup, f = _fit_cup(window, start, r0=(0.05, MAX_PIT_RADIUS_MM), s=(0.01, 0.12))
    flat = rms(less_parabola(window.x, window.y, window.z)[valid])
    stands_out = cup["zm"] >= MIN_PIT_MM and f < PIT_MISFIT * flat and cup["r0"] < MAX_PIT_RADIUS_MM
    return cup if stands_out and relief.rim(cup) >= MIN_RIM_MM else None


def cup_under_vessels(scan: Scan, found: Params) -> dict[str, float] | None:
    """Fit the cup with narrow ridges levelled, if `found` is only part of it."""
    x0, y0, r0 = found["x0"], found["y0"], found["r0"]
    window = cut_window(scan, (x0, y0), block=2 * BLOCK_MM)
    x, y = window.x, window.y
    hollow = smooth(x, y, window.z - model_surface({**found, "zm": 0}, x, y), 0.05)
    # The rest of the cup would be a second hollow, close by and behind a ridge.
    steps = np.linspace(0, r0 + 0.8, 20)
    rays = _rays(x, y, hollow, found, steps)
    behind = (rays - np.maximum(np.minimum.accumulate(rays, axis=1), 0))[:, steps > r0]
    if behind.max() < MIN_SECOND_HOLLOW * hollow.max():
        return None
    size = [round(VESSEL_MM / abs(axis[1] - axis[0])) | 1 for axis in (y, x)]
    levelled = grey_closing(hollow, size)
    start = {"x0": x0, "y0": y0, "zm": hollow.max(), "r0": max(1.5 * r0, 0.5), "s": 0.1}
    cup, f = _fit_cup(replace(window, z=levelled), start, r0=(0.05, 0.9), s=(0.01, 0.2))
    shift = np.hypot(cup["x0"] - x0, cup["y0"] - y0)
    is_whole = cup["r0"] > MIN_WHOLE_RATIO * r0 and MIN_WHOLE_SHIFT_MM < shift < cup["r0"]
    return cup if is_whole and f < WHOLE_MISFIT * levelled.std() else None


def _in_mound(scan: Scan, fit: SurfaceFit, relief: DiscRelief) -> SurfaceFit | None:
    """Refit a raised disc, where the paper's cup tends to settle on the retina at the foot."""
    found = fit.status == Status.OK
    if cup := cup_in_mound(scan, relief):
        is_near = dist(fit.centre, (cup["x0"], cup["y0"])) < SAME_CUP_MM
        agrees = found and (is_near or fit.params["r0"] < SAME_CUP_RATIO * cup["r0"])
        return None if agrees else _holding(scan, cup, "the cup lies in a mound")
    on_the_disc = found and dist(fit.centre, relief.centre) < DISC_MM
    if on_the_disc or relief.height < 2 * relief.depth:
        return None
    raised = without_cup(scan, relief.centre, {}, fit)
    if raised.status == Status.FAILED:
        return raised
    reason = f"no cup: the disc is raised {relief.height:.2f} mm above the retina"
    return replace(raised, reason=reason, mound=relief.height)


def _holding(scan: Scan, cup: Params, why: str) -> SurfaceFit | None:
    """Fit the background about a cup that was measured apart from it."""
    fit = follow_cup(scan, (cup["x0"], cup["y0"]), Request(fixed=cup))
    if fit.status != Status.OK:
        return None
    return replace(fit, reason=f"{why}, so it was measured apart from the rim")


def _rays(x: Array, y: Array, image: Array, cup: Params, steps: Array) -> Array:
    """Take the image's nearest pixels along rays from the cup's centre, as (directions, steps)."""
    columns = np.rint((cup["x0"] + _COS * steps - x[0]) / (x[1] - x[0])).astype(int)
    rows = np.rint((cup["y0"] + _SIN * steps - y[0]) / (y[1] - y[0])).astype(int)
    return image[rows.clip(0, len(y) - 1), columns.clip(0, len(x) - 1)]


def _fit_cup(
    window: Window, start: Params, r0: tuple[float, float], s: tuple[float, float]
) -> tuple[dict[str, float], float]:
    """Fit the model on a level background, and give the cup's five parameters and the misfit."""
    limits = {"x0": window.x_bounds, "y0": window.y_bounds, "zm": (0, 2.5), "r0": r0, "s": s}
    _, params, f = iterate(window, dict.fromkeys(PARAMETERS, 0.0) | dict(start), limits)[0][-1]
    return {name: params[name] for name in limits}, f
