"""Cups that the paper's least squares misses: one lost in a mound, and one split by vessels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import grey_closing

from onh_toolkit.eye.images import less_parabola, rms, smooth
from onh_toolkit.eye.scan import Array, Scan
from onh_toolkit.surface.model import PARAMETERS, Params, model_surface
from onh_toolkit.surface.solver import NormalEquations, minimise
from onh_toolkit.surface.window import BLOCK_MM, Window, closeness, cut_window, peak

CUP = PARAMETERS[:5]
RETINA_MM = (1.1, 2.2)  # the ring about the disc that gives the retina's level
PIT_WINDOW_MM = 1.4  # so small that even a mound is a parabola in it
VESSEL_MM = 0.6  # the widest ridge that is taken for vessels
MIN_PIT_MM = 0.1
MIN_RIM_MM = 0.03
MIN_SECOND_HOLLOW = 0.22  # of the depth of the first
_ANGLES = np.radians(np.arange(0, 360, 30))[:, None]
_COS, _SIN = np.cos(_ANGLES), np.sin(_ANGLES)


@dataclass(frozen=True, eq=False)
class Relief:
    """The smoothed depth below the retina round the disc, in mm, at the columns `x` and rows `y`.

    centre, pit: the x and y of the disc, and of the sharpest hollow in it.
    height, depth: how far the disc rises above the retina, and sinks below it.
    """

    x: Array
    y: Array
    z: Array
    centre: tuple[float, float]
    pit: tuple[float, float]
    height: float
    depth: float

    @property
    def is_mound(self) -> bool:
        """Whether the disc is raised enough, and its cup shallow enough, to mislead the fit."""
        return self.height > max(0.35 * self.depth, 0.04) and self.depth < 0.5

    def rim(self, cup: Params) -> float:
        """How far the surface rises from a cup's floor on the side where it rises least."""
        steps = np.linspace(0, cup["r0"] + 0.3, 12)
        depths = _rays(self.x, self.y, self.z, cup, steps)
        floor = depths[:, steps <= cup["r0"] / 2].max()
        return float(floor - depths[:, steps > cup["r0"] / 2].min(axis=1).max())


def disc_relief(scan: Scan) -> Relief:
    """Find the disc as the most uneven place near the middle, whether it is raised or sunk."""
    field = cut_window(scan, (0, 0), size=6.0, block=2 * BLOCK_MM)
    x, y, valid = field.x, field.y, ~np.isnan(field.z)
    residual = less_parabola(x, y, field.z)
    fine, coarse = smooth(x, y, residual, 0.08), smooth(x, y, residual, 0.3)
    uneven = smooth(x, y, np.abs(coarse - smooth(x, y, residual, 0.8)) + np.abs(fine - coarse), 0.4)
    centre = peak(x, y, uneven * closeness(x, y, (0, 0), 1.5))

    radius = np.hypot(x - centre[0], y[:, None] - centre[1])
    retina = valid & (radius > RETINA_MM[0]) & (radius < RETINA_MM[1])
    z = less_parabola(x, y, fine, retina)
    disc = radius < 0.9
    pit = peak(x, y, (fine - coarse) * closeness(x, y, centre, 0.5))
    height = float(-z[disc].min())
    if not retina.any() or height < 3 * rms(z[retina]):  # the retina itself is as uneven
        height = 0.0
    return Relief(x, y, z, centre, pit, height, float(z[disc].max()))


def cup_in_mound(scan: Scan, relief: Relief) -> dict[str, float] | None:
    """The cup's five parameters from a small window on the pit, if that is a closed hollow."""
    window = cut_window(scan, relief.pit, PIT_WINDOW_MM)
    valid = ~np.isnan(window.z)
    if valid.mean() < 0.5:
        return None
    start = [*relief.pit, 0.2, 0.2, 0.05, 0, 0, 0, 0, window.z[valid].mean()]
    cup, f = _descend(window, start, r0=(0.05, 0.55), s=(0.01, 0.12))
    flat = rms(less_parabola(window.x, window.y, window.z)[valid])
    stands_out = cup["zm"] >= MIN_PIT_MM and f < 0.85 * flat and cup["r0"] < 0.55
    return cup if stands_out and relief.rim(cup) >= MIN_RIM_MM else None


def cup_under_vessels(scan: Scan, found: Params) -> dict[str, float] | None:
    """The cup's five parameters once narrow ridges are levelled, if `found` is only part of it."""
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
    start = [x0, y0, hollow.max(), max(1.5 * r0, 0.5), 0.1, 0, 0, 0, 0, 0]
    cup, f = _descend(replace(window, z=levelled), start, r0=(0.05, 0.9), s=(0.01, 0.2))
    shift = np.hypot(cup["x0"] - x0, cup["y0"] - y0)
    is_whole = cup["r0"] > 1.25 * r0 and 0.1 < shift < cup["r0"] and f < 0.7 * levelled.std()
    return cup if is_whole else None


def _rays(x: Array, y: Array, image: Array, cup: Params, steps: Array) -> Array:
    """(directions, steps): the image's nearest pixels along rays from the cup's centre."""
    columns = np.rint((cup["x0"] + _COS * steps - x[0]) / (x[1] - x[0])).astype(int)
    rows = np.rint((cup["y0"] + _SIN * steps - y[0]) / (y[1] - y[0])).astype(int)
    return image[rows.clip(0, len(y) - 1), columns.clip(0, len(x) - 1)]


def _descend(
    window: Window, start: list[float], r0: tuple[float, float], s: tuple[float, float]
) -> tuple[dict[str, float], float]:
    limits = [window.x_bounds, window.y_bounds, (0, 2.5), r0, s, *[(-np.inf, np.inf)] * 5]
    values, f = minimise(NormalEquations(window), np.array(start), *np.array(limits).T)[0][-1]
    return dict(zip(CUP, values[:5].tolist(), strict=True)), f
