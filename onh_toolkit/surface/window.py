"""The part of a scan that the surface is fitted to."""

from dataclasses import dataclass

import numpy as np

from onh_toolkit import published
from onh_toolkit.scan import Array, Scan
from onh_toolkit.surface.grid import block_means, fit_parabola

WINDOW_MM = 236 * published.PIXEL_MM  # the paper's image less its border of 10 pixels
BLOCK_MM = 4 * published.PIXEL_MM
BORDER_SHARE = 10 / 256


@dataclass(frozen=True, eq=False)
class Window:
    """Block-averaged depths `z` (rows, columns) at `x` and `y`, inside the bounds, all in mm."""

    x: Array
    y: Array
    z: Array
    x_bounds: tuple[float, float]
    y_bounds: tuple[float, float]

    @property
    def centre(self) -> tuple[float, float]:
        return sum(self.x_bounds) / 2, sum(self.y_bounds) / 2


def cut_window(
    scan: Scan, centre: tuple[float, float], size: float = WINDOW_MM, block: float = BLOCK_MM
) -> Window:
    """The window about `centre`, moved where need be to stay clear of the image's border."""
    columns, width, x, x_bounds = _cut(scan.x, scan.spacing[0], centre[0], size, block)
    rows, height, y, (top, bottom) = _cut(-scan.y, scan.spacing[1], -centre[1], size, block)
    z = block_means(scan.depth[rows, columns], height, width)
    return Window(x, -y, z, x_bounds, (-bottom, -top))


def is_wide(scan: Scan) -> bool:
    """Whether the window is only a part of the image."""
    return max(scan.x[-1], scan.y[0]) > 0.58 * WINDOW_MM


def find_cup(scan: Scan) -> tuple[float, float]:
    """Roughly where to put the window: on the deepest cup-sized hollow, favouring the middle."""
    if not is_wide(scan):
        return 0.0, 0.0
    wide = cut_window(scan, (0, 0), size=np.inf, block=2 * BLOCK_MM)
    valid = ~np.isnan(wide.z)
    residual = np.where(valid, wide.z - fit_parabola(wide.x, wide.y, wide.z, valid)[1], 0)

    def blurred(sigma: float) -> Array:
        down, across = (np.exp(-0.5 * ((a[:, None] - a) / sigma) ** 2) for a in (wide.y, wide.x))
        return (down @ residual @ across) / (down @ valid @ across + 1e-3)

    middle = np.exp(-0.5 * (wide.x**2 + wide.y[:, None] ** 2) / 1.2**2)
    row, column = np.unravel_index(np.argmax((blurred(0.25) - blurred(0.7)) * middle), valid.shape)
    return wide.x[column], wide.y[row]


def _cut(
    axis: Array, pixel: float, centre: float, size: float, block_mm: float
) -> tuple[slice, int, Array, tuple[float, float]]:
    border = round(min(len(axis) * BORDER_SHARE, 10 * published.PIXEL_MM / pixel))
    block = max(1, round(block_mm / pixel))
    count = round(min(size / pixel / block, (len(axis) - 2 * border) // block))
    first = round((centre - axis[0]) / pixel - (count * block - 1) / 2)
    first = min(max(first, border), len(axis) - border - count * block)
    low = axis[first] - pixel / 2
    positions = low + (np.arange(count) + 0.5) * block * pixel
    return slice(first, first + count * block), block, positions, (low, low + count * block * pixel)
