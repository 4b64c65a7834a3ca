"""The grid on which an eye's visits are compared, and how each scan lies on it."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from onh_toolkit.eye.images import blur, resample
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array, centred_axis

MAX_PIXELS = 128  # a side: finer detail is noise


@dataclass(frozen=True)
class Motion:
    """A turn about mid-image, anticlockwise in degrees, and then a shift x + iy in mm."""

    shift: complex = 0j
    turn: float = 0.0

    def __call__(self, points: Array | complex) -> Array:
        return np.exp(1j * np.radians(self.turn)) * points + self.shift

    def after(self, first: "Motion") -> "Motion":
        return Motion(complex(self(first.shift)), self.turn + first.turn)

    def inverse(self) -> "Motion":
        return Motion(complex(Motion(0j, -self.turn)(-self.shift)), -self.turn)


@dataclass(frozen=True)
class Frame:
    """Square pixels of `step` mm about mid-image. Points are complex: x + iy."""

    shape: tuple[int, int]
    step: float

    @classmethod
    def covering(cls, scan: Scan) -> Self:
        height, width = np.multiply(scan.depth.shape, scan.spacing[::-1]).tolist()
        step = max(min(scan.spacing), max(height, width) / MAX_PIXELS)
        return cls((round(height / step), round(width / step)), step)

    def pyramid(self, coarsest_mm: float) -> list["Frame"]:
        """Frames of the same field, each twice as fine as the one before, ending with this one."""
        if 2 * self.step > coarsest_mm:
            return [self]
        coarser = Frame((self.shape[0] // 2, self.shape[1] // 2), 2 * self.step)
        return [*coarser.pyramid(coarsest_mm), self]

    @property
    def x(self) -> Array:
        return centred_axis(self.shape[1], self.step)

    @property
    def y(self) -> Array:
        return -centred_axis(self.shape[0], self.step)

    @functools.cached_property
    def points(self) -> Array:
        return self.x + 1j * self.y[:, None]

    def pixels(self, points: Array) -> Array:
        """The fractional rows and columns of points, stacked."""
        return np.array([self.y[0] - points.imag, points.real - self.x[0]]) / self.step

    def blur(self, images: Array, sigma_mm: float) -> Array:
        """A Gaussian blur of (..., rows, columns) that takes all beyond the edge as zero."""
        return blur(images.astype(np.float32, copy=False), sigma_mm / self.step, "constant")

    def local_mean(self, images: Array, weights: Array, sigma_mm: float) -> Array:
        """A blur in which each pixel counts by its weight, and so a hole not at all."""
        return self.blur(images * weights, sigma_mm) / (self.blur(weights, sigma_mm) + 1e-12)


@dataclass(frozen=True, eq=False)
class Picture:
    """Images (channels, rows, columns) on a frame, depth first, and where they were measured."""

    frame: Frame
    images: Array
    measured: Array


class Movable:
    """Images of a scan, (channels, rows, columns), ready to be moved and turned."""

    def __init__(self, scan: Scan, images: Array, frame: Frame) -> None:
        self.frame = frame
        blur_mm = 0.5 * np.sqrt(max(frame.step**2 - min(scan.spacing) ** 2, 0))
        values, self.measured = resample(scan, images, frame.x, frame.y, blur_mm)
        self.splines = [ndimage.spline_filter(each, 3, np.float32, "mirror") for each in values]

    def laid(self, motion: Motion) -> Picture:
        """The images on the frame, if `motion` takes the frame's points to the scan's."""
        pixels = self.frame.pixels(motion(self.frame.points))
        values = [
            ndimage.map_coordinates(spline, pixels, mode="mirror", prefilter=False)
            for spline in self.splines
        ]
        measured = ndimage.map_coordinates(
            self.measured, pixels, np.float32, order=1, mode="grid-constant"
        )
        return Picture(self.frame, np.array(values), measured > 0.75)


def nan_mean(stack: Array) -> Array:
    """The mean along the first axis of what is known; NaN, with no warning, where nothing is."""
    return np.ma.masked_invalid(stack).mean(axis=0).filled(np.nan).astype(np.float32)
