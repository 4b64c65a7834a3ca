"""The part of an image that is fitted: all but a border of 10 pixels, in blocks of 4 x 4.

Both are taken in mm, so that they mean the same on any device.
"""

from dataclasses import dataclass

import numpy as np

from onh_toolkit import published
from onh_toolkit.eye.images import block_means
from onh_toolkit.eye.topography import Array, Topography

WINDOW_MM = 236 * published.PIXEL_MM  # the paper's image less its border of 10 pixels
BLOCK_MM = 4 * published.PIXEL_MM
BORDER_SHARE = 10 / 256
EDGE_MM = 0.3  # a centre nearer than this to the window's edge has half its cup outside
MIDDLE = (0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Window:
    """Block-averaged depths `z` (rows, columns) at `x` and `y`, inside the bounds, all in mm.

    `weights` are those of a window with a surround: 1 in the paper's window, and less outside it.
    """

    x: Array
    y: Array
    z: Array
    x_bounds: tuple[float, float]
    y_bounds: tuple[float, float]
    weights: Array | float = 1.0

    @property
    def pixel_weights(self) -> Array:
        """Each pixel's weight in a fit; 0 where it is missing."""
        return np.where(np.isnan(self.z), 0, self.weights)

    @property
    def centre(self) -> tuple[float, float]:
        return sum(self.x_bounds) / 2, sum(self.y_bounds) / 2

    def is_at_edge(self, point: tuple[float, float]) -> bool:
        """Say whether a point lies outside the window, or within `EDGE_MM` of its edge."""
        (x, y), (left, right), (bottom, top) = point, self.x_bounds, self.y_bounds
        return min(x - left, right - x, y - bottom, top - y) < EDGE_MM


def cut_window(
    scan: Topography, centre: tuple[float, float], size: float = WINDOW_MM, block: float = BLOCK_MM
) -> Window:
    """Cut the window about `centre`, moved where need be to stay clear of the image's border."""
    columns, width, x, x_bounds = _cut(scan.x, scan.spacing[0], centre[0], size, block)
    rows, height, y, (top, bottom) = _cut(-scan.y, scan.spacing[1], -centre[1], size, block)
    z = block_means(scan.depth[rows, columns], height, width)
    return Window(x, -y, z, x_bounds, (-bottom, -top))


def is_wide(scan: Topography) -> bool:
    """Say whether the window is only a part of the image."""
    return max(scan.x[-1], scan.y[0]) > 0.58 * WINDOW_MM


def _cut(
    axis: Array, pixel: float, centre: float, size: float, block_mm: float
) -> tuple[slice, int, Array, tuple[float, float]]:
    border = round(min(len(axis) * BORDER_SHARE, 10 * published.PIXEL_MM / pixel))
    block = max(1, round(block_mm / pixel))
    count = round(min(size / pixel / block, (len(axis) - 2 * border) // block))
    origin = axis.item(0)
    first = round((centre - origin) / pixel - (count * block - 1) / 2)
    first = min(max(first, border), len(axis) - border - count * block)
    low = axis.item(first) - pixel / 2
    positions = low + np.arange(0.5, count) * (block * pixel)
    return slice(first, first + count * block), block, positions, (low, low + count * block * pixel)
