"""A rough look at an image, which assumes no model of the cup and not even that there is one."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from onh_toolkit.eye.images import blur, closeness, fit_parabola, resample, sample
from onh_toolkit.eye.topography import Array, Topography, centred_axis, once_per_scan

STEP_MM, BLUR_MM = 0.1, 0.05
SEARCH_MM = 7.0  # of a wider field, only the middle is looked at
DISC_MM = 1.0  # the radius within which a disc's own relief lies
RADII = np.arange(19) * STEP_MM
ANGLES = np.arange(24) * np.pi / 12  # from nasal through superior
RIM = RADII < 1.35


class Relief:
    """The surface on a coarse grid, about whatever stands out most from the back of the eye.

    Attributes
    ----------
    x, y : ndarray
        The columns' and rows' positions in mm.
    depth, measured : ndarray
        The depth in mm, and where it is not filled in.
    residual : ndarray
        The depth less the parabola that fits it best, whose terms (a, b, c, d, z0) are `parabola`.
    smooth, local : ndarray
        The residual without vessels and noise; and only its hollows and mounds as wide as a disc.
    centre : (float, float)
        The middle of the chief hollow or mound.
    near : ndarray
        The pixels that would belong to the disc.
    rings, profile : ndarray
        The depth less the camera's tilt at (`RADII`, `ANGLES`); and its median at each radius.
    height, cup_depth : float
        From the disc's highest point to its deepest; and from the top of the rim to the centre.
    """

    def __init__(self, scan: Topography) -> None:
        x, y = self.x, self.y = _axis(scan.x), -_axis(scan.y)
        self.depth, self.measured = resample(scan, scan.depth, x, y, BLUR_MM)
        self.parabola, surface = fit_parabola(x, y, self.depth, self.measured)
        self.residual = (self.depth - surface) * self.measured
        self.smooth = _blur(self.residual, 0.16)
        self.local = self.smooth - _blur(self.residual, 0.7)

        self.centre = _chief_place(x, y, self.local * self.measured)
        self.near = self.within(DISC_MM)
        self.height = float(np.ptp(self.smooth[self.near]))

        a, b = self.parabola[:2]
        self.rings = self.polar(self.depth - a * x - b * y[:, None])
        self.profile = np.median(self.rings, axis=1)
        self.cup_depth = float(self.profile[0] - self.profile[RIM].min())

    @cached_property
    def roughness(self) -> float:
        """The 90th centile of the distance from the neighbours' median. A wall is not rough."""
        deviations = np.abs(self.residual - ndimage.median_filter(self.residual, 3))
        return float(np.quantile(deviations[self.measured], 0.9))

    def within(self, radius: float) -> Array:
        """Mark the pixels within so many mm of the centre."""
        x, y = self.centre
        return np.hypot(self.x - x, self.y[:, None] - y) < radius

    def polar(self, image: Array) -> Array:
        """Sample an image on this grid at (`RADII`, `ANGLES`) about the centre; edges repeat."""
        points = complex(*self.centre) + RADII[:, None] * np.exp(1j * ANGLES)
        return sample(self.x, self.y, image, points)


@once_per_scan
def relief_of(scan: Topography) -> Relief:
    """Give a scan's `Relief`, which is worked out only once."""
    return Relief(scan)


def _chief_place(x: Array, y: Array, relief: Array) -> tuple[float, float]:
    """Find the middle of the greatest hollow or mound, with a preference for mid-image."""
    power = _blur((relief * closeness(x, y, (0, 0), 1.3)) ** 2, 0.25)
    weights = np.maximum(power - power.max() / 2, 1e-30)
    weights /= weights.sum()
    return float(weights.sum(axis=0) @ x), float(weights.sum(axis=1) @ y)


def _axis(positions: Array) -> Array:
    return centred_axis(round(min(np.ptp(positions), SEARCH_MM) / STEP_MM) + 1, STEP_MM)


def _blur(image: Array, mm: float) -> Array:
    return blur(image, mm / STEP_MM, "reflect", truncate=3)
