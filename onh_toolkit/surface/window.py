"""The part of a scan that the surface is fitted to."""

from dataclasses import dataclass, replace

import numpy as np

from onh_toolkit import published
from onh_toolkit.eye.images import block_means, less_parabola, rms, smooth
from onh_toolkit.eye.scan import Array, Scan
from onh_toolkit.surface.model import Params, SurfaceModel

WINDOW_MM = 236 * published.PIXEL_MM  # the paper's image less its border of 10 pixels
BLOCK_MM = 4 * published.PIXEL_MM
BORDER_SHARE = 10 / 256
SURROUND_STEP_MM = 0.19  # the retina is smooth there, so a sample of its pixels will do
SURROUND_WEIGHT = 0.1  # of the same area in the window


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

    def margin(self, x: float, y: float) -> float:
        """How far inside the window a point lies."""
        (left, right), (bottom, top) = self.x_bounds, self.y_bounds
        return min(x - left, right - x, y - bottom, top - y)

    def misfit(self, model: SurfaceModel, params: Params) -> float:
        """The RMS residual of a model."""
        return rms((self.z - model.surface(params, self.x, self.y))[~np.isnan(self.z)])


def cut_window(
    scan: Scan, centre: tuple[float, float], size: float = WINDOW_MM, block: float = BLOCK_MM
) -> Window:
    """The window about `centre`, moved where need be to stay clear of the image's border."""
    columns, width, x, x_bounds = _cut(scan.x, scan.spacing[0], centre[0], size, block)
    rows, height, y, (top, bottom) = _cut(-scan.y, scan.spacing[1], -centre[1], size, block)
    z = block_means(scan.depth[rows, columns], height, width)
    return Window(x, -y, z, x_bounds, (-bottom, -top))


def with_surround(scan: Scan, window: Window, reach: float) -> Window:
    """The window, on its own grid, and a sample of the retina out to `reach` mm from its centre."""
    if reach <= WINDOW_MM / 2 or not is_wide(scan):
        return window
    columns, width, x = _extend(scan.x, scan.spacing[0], window.x, reach)
    rows, height, y = _extend(-scan.y, scan.spacing[1], -window.y, reach)
    z, y = block_means(scan.depth[rows, columns], height, width), -y
    block_x, block_y = x[1] - x[0], y[0] - y[1]
    skip_x, skip_y = (max(1, round(SURROUND_STEP_MM / block)) for block in (block_x, block_y))
    weights = np.zeros(z.shape)
    weights[::skip_y, ::skip_x] = min(SURROUND_WEIGHT * skip_x * skip_y, 0.99)
    weights[np.hypot(x - window.centre[0], y[:, None] - window.centre[1]) > reach] = 0
    (left, right), (bottom, top) = window.x_bounds, window.y_bounds
    weights[np.ix_((bottom < y) & (y < top), (left < x) & (x < right))] = 1
    return replace(window, x=x, y=y, z=z, weights=weights)


def is_wide(scan: Scan) -> bool:
    """Whether the window is only a part of the image."""
    return max(scan.x[-1], scan.y[0]) > 0.58 * WINDOW_MM


def find_cup(scan: Scan) -> tuple[float, float]:
    """Roughly where to put the window: on the deepest cup-sized hollow, favouring the middle."""
    if not is_wide(scan):
        return 0.0, 0.0
    wide = cut_window(scan, (0, 0), size=np.inf, block=2 * BLOCK_MM)
    x, y = wide.x, wide.y
    residual = less_parabola(x, y, wide.z)
    hollow = smooth(x, y, residual, 0.25) - smooth(x, y, residual, 0.7)
    return peak(x, y, hollow * closeness(x, y, (0, 0), 1.2))


def peak(x: Array, y: Array, image: Array) -> tuple[float, float]:
    """The x and y of an image's greatest value."""
    row, column = divmod(int(image.argmax()), len(x))
    return float(x[column]), float(y[row])


def closeness(x: Array, y: Array, centre: tuple[float, float], sigma: float) -> Array:
    """A Gaussian about `centre`, with a peak of 1."""
    across, down = (x - centre[0]) / sigma, (y - centre[1]) / sigma
    return np.exp(-0.5 * across**2) * np.exp(-0.5 * down**2)[:, None]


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


def _extend(axis: Array, pixel: float, inner: Array, reach: float) -> tuple[slice, int, Array]:
    """The pixels, block size and positions of the blocks `inner`, continued both ways."""
    block = round((inner[1] - inner[0]) / pixel)
    start = round((inner[0] - axis[0]) / pixel - (block - 1) / 2)
    stop = start + len(inner) * block
    wanted = max(0, round(reach / (block * pixel) - len(inner) / 2))
    start -= block * min(wanted, start // block)
    stop += block * min(wanted, (len(axis) - stop) // block)
    return slice(start, stop), block, axis[start:stop].reshape(-1, block).mean(axis=1)
