"""A rough look at an image, which assumes no model of the cup and not even that there is one."""

from dataclasses import dataclass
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


@dataclass(frozen=True, eq=False)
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
    """

    x: Array
    y: Array
    depth: Array
    measured: Array
    residual: Array
    parabola: Array

    @cached_property
    def smooth(self) -> Array:
        """The residual without its vessels and noise."""
        return _blur(self.residual, 0.16)

    @cached_property
    def local(self) -> Array:
        """The hollows and mounds that are about as wide as a disc."""
        return self.smooth - _blur(self.residual, 0.7)

    @cached_property
    def centre(self) -> tuple[float, float]:
        """The middle of the chief hollow or mound."""
        height = self.local * self.measured * closeness(self.x, self.y, (0, 0), 1.3)
        power = _blur(height**2, 0.25)
        weights = np.maximum(power - power.max() / 2, 1e-30)
        weights /= weights.sum()
        return float(weights.sum(axis=0) @ self.x), float(weights.sum(axis=1) @ self.y)

    @cached_property
    def near(self) -> Array:
        """The pixels that would belong to the disc."""
        return self.within(DISC_MM)

    @cached_property
    def rings(self) -> Array:
        """The depth at (`RADII`, `ANGLES`), less the camera's tilt."""
        a, b = self.parabola[:2]
        return self.polar(self.depth - a * self.x - b * self.y[:, None])

    @cached_property
    def profile(self) -> Array:
        """The typical depth at each of `RADII`."""
        return np.median(self.rings, axis=1)

    @cached_property
    def height(self) -> float:
        """From the highest to the deepest point of what would be the disc."""
        return float(np.ptp(self.smooth[self.near]))

    @cached_property
    def roughness(self) -> float:
        """The 90th centile of the distance from the neighbours' median. A wall is not rough."""
        deviations = np.abs(self.residual - ndimage.median_filter(self.residual, 3))
        return float(np.quantile(deviations[self.measured], 0.9))

    @property
    def cup_depth(self) -> float:
        """How far the centre lies behind the top of the rim."""
        return float(self.profile[0] - self.profile[RIM].min())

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
    """Resample a scan's surface on the coarse grid, and take out the back of the eye."""
    x, y = _axis(scan.x), -_axis(scan.y)
    depth, measured = resample(scan, scan.depth, x, y, BLUR_MM)
    parabola, surface = fit_parabola(x, y, depth, measured)
    return Relief(x, y, depth, measured, (depth - surface) * measured, parabola)


def _axis(positions: Array) -> Array:
    return centred_axis(round(min(np.ptp(positions), SEARCH_MM) / STEP_MM) + 1, STEP_MM)


def _blur(image: Array, mm: float) -> Array:
    return blur(image, mm / STEP_MM, "reflect", truncate=3)
