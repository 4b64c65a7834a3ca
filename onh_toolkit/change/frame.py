"""The grid on which an eye's visits are compared, and how each scan lies on it."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates, spline_filter

from onh_toolkit.eye.images import blur, resample
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array, centred_axis


class Motion(NamedTuple):
    """A turn and magnification about mid-image, as one complex `factor`, then a `shift` in mm."""

    shift: complex = 0j
    factor: complex = 1 + 0j

    def __call__(self, points: Array | complex) -> Array:
        return np.multiply(self.factor, points) + self.shift

    def after(self, first: "Motion") -> "Motion":
        return Motion(complex(self(first.shift)), self.factor * first.factor)

    def inverse(self) -> "Motion":
        return Motion(-self.shift / self.factor, 1 / self.factor)


class Frame:
    """Square pixels of `step` mm about mid-image. Points are complex: x + iy."""

    def __init__(self, rows: int, columns: int, step: float) -> None:
        self.shape, self.step = (rows, columns), step
        self.x, self.y = centred_axis(columns, step), -centred_axis(rows, step)
        self.points = self.x + 1j * self.y[:, None]

    def pixels(self, points: Array) -> Array:
        """Stack the fractional rows and columns of points."""
        return np.array([self.y[0] - points.imag, points.real - self.x[0]]) / self.step

    def blur(self, images: Array, sigma_mm: float) -> Array:
        """Blur (..., rows, columns) by a Gaussian, taking all beyond the edge as zero."""
        return blur(images.astype(np.float32, copy=False), sigma_mm / self.step, "constant")

    def local_mean(self, images: Array, weights: Array, sigma_mm: float) -> Array:
        """Blur so that each pixel counts by its weight, and a hole not at all."""
        return self.blur(images * weights, sigma_mm) / (self.blur(weights, sigma_mm) + 1e-12)


class Picture(NamedTuple):
    """Images (channels, rows, columns) on a frame, depth first, and where they were measured."""

    images: Array
    measured: Array


class Movable:
    """Images of a scan, (channels, rows, columns), ready to be moved, turned and magnified."""

    def __init__(self, scan: Scan, images: Array, frame: Frame) -> None:
        self.frame = frame
        blur_mm = 0.5 * np.sqrt(max(frame.step**2 - min(scan.spacing) ** 2, 0))
        values, self.measured = resample(scan, images, frame.x, frame.y, blur_mm)
        self.splines = [spline_filter(each, 3, np.float32, "mirror") for each in values]

    def laid(self, motion: Motion, order: int = 3) -> Picture:
        """Lay the images on the frame, given the motion from the frame's points to the scan's."""
        at = self.frame.pixels(motion(self.frame.points))
        read = partial(map_coordinates, order=order, mode="mirror", prefilter=False)
        share = map_coordinates(self.measured, at, float, order=1, mode="grid-constant")
        return Picture(np.array([read(each, at) for each in self.splines]), share > 0.75)


def nan_mean(stack: Array) -> Array:
    """Average what is known along the first axis; NaN, with no warning, where nothing is."""
    count = np.isfinite(stack).sum(axis=0)
    return np.nansum(stack, axis=0) / np.where(count, count, np.nan).astype(np.float32)
