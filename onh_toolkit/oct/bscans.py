"""A scan's B-scans as they were recorded, and the straight cuts that are taken through them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import map_coordinates

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.finder import find_centre
from onh_toolkit.eye.topography import Array, Topography
from onh_toolkit.oct.layout import Layout
from onh_toolkit.oct.tissue import displayed

MAX_ROWS = 512


@dataclass(frozen=True)
class Cut:
    """A straight line across a scan. Make it with `row`, `column` or `radial`.

    Its points are `origin + direction * distance`, complex, in mm in the right-eye frame.

    Examples
    --------
    >>> from onh_toolkit import Scan
    >>> scan = Scan.from_arrays(np.zeros((64, 64)), (0.05, 0.05), "OD")
    >>> Cut.row(scan, 0.52).title
    'Row at 0.53 mm'
    """

    origin: complex
    direction: complex
    span: tuple[float, float]
    title: str

    @classmethod
    def row(cls, scan: Topography, y: float) -> Self:
        """Cut along the row that is nearest to `y` mm."""
        y = float(scan.y[np.abs(scan.y - y).argmin()])
        return cls._across(scan, 1j * y, 1, f"Row at {y:.2f} mm")

    @classmethod
    def column(cls, scan: Topography, x: float) -> Self:
        """Cut along the column that is nearest to `x` mm."""
        x = float(scan.x[np.abs(scan.x - x).argmin()])
        return cls._across(scan, x, 1j, f"Column at {x:.2f} mm")

    @classmethod
    def radial(cls, scan: Topography, degrees: float) -> Self:
        """Cut through the disc's centre, at an angle from temporal through superior."""
        try:
            centre = complex(*find_centre(scan))
        except ScanError:
            centre = 0j
        # It runs towards nasal, as a row does, or upwards, as a column does.
        direction = np.exp(1j * np.radians(90 - (90 + degrees) % 180))
        return cls._across(scan, centre, direction, f"Radial cut at {degrees % 360:g}°")

    @classmethod
    def _across(cls, scan: Topography, origin: complex, direction: complex, title: str) -> Self:
        """Run from edge to edge of the scan."""
        halves = np.array([scan.x[-1], scan.y[0]])
        rates = np.array([direction.real, direction.imag])
        ends = np.sort(([-halves, halves] - np.r_[origin.real, origin.imag]) / (rates + 1e-15), 0)
        return cls(complex(origin), complex(direction), (ends[0].max(), ends[1].min()), title)

    def points(self, distances: Array) -> Array:
        return self.origin + self.direction * distances


@dataclass(frozen=True, eq=False)
class BScans:
    """Brightness (depth, B-scans, A-scans), and how much deeper eye motion put each B-scan."""

    values: Array
    depth_mm: float
    layout: Layout
    offsets: Array

    def __call__(self) -> Self:
        """Serve as the `read_bscans` of a scan that holds its B-scans in memory."""
        return self

    def section(self, points: Array) -> tuple[Array, Array]:
        """Give the rows' depths, and the image (rows, points) of the nearest A-scans, aligned.

        It is NaN where nothing was recorded. Nearest, as blending would hide the speckle's edges.
        """
        bscans, columns, weights = self.layout.neighbours(points)
        nearest = weights.argmax(axis=0), np.arange(len(points))
        bscan, column = bscans[nearest], np.rint(columns[nearest]).astype(int)
        seen = (weights[nearest] > 0) & (column >= 0) & (column < self.layout.width)
        merged = -(-len(self.values) // MAX_ROWS)
        ascans = self.values[:, bscan, column.clip(0, self.layout.width - 1)]
        image = displayed(ascans[:, None], merged)[:, 0]
        step, finer = self.depth_mm * merged, max(1, 128 // len(image))
        rows = np.arange((len(image) - 1) * finer + 1)[:, None] / finer
        shifted = np.broadcast_arrays(rows + self.offsets[bscan] / step, np.arange(len(points)))
        image = map_coordinates(image, shifted, order=1, cval=np.nan)
        depths = rows[:, 0] * step + (merged - 1) / 2 * self.depth_mm
        return depths, np.where(seen, image, np.nan)
