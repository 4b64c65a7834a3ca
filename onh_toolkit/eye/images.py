"""Images with holes on regular grids: filling, resampling and the parabolic surface."""

import functools

import numpy as np
from scipy.linalg.lapack import dgesv
from scipy.ndimage import gaussian_filter1d

from onh_toolkit.eye.topography import Array, Topography

BLOCK_ROWS = 48
_TERMS = np.array([1, 5, 2, 10, 0])  # where x, y, x², y² and 1 stand among the 5 x 5 moments


def resample(
    scan: Topography, image: Array, x: Array, y: Array, blur_mm: float
) -> tuple[Array, Array]:
    """Resample an image of the scan at the columns `x` and rows `y`; say where it was measured.

    Cubic interpolation, then a Gaussian of SD `blur_mm`. Holes are filled and edges repeated.
    `image` may be a stack (..., rows, columns); a pixel counts as measured if it is in all of it.
    """
    (dx, dy), (height, width) = scan.spacing, scan.depth.shape
    column, row = (x - scan.x[0]) / dx, (scan.y[0] - y) / dy
    across, columns = _weights(tuple(column.tolist()), width, blur_mm / dx)
    down, rows = _weights(tuple(row.tolist()), height, blur_mm / dy)

    def onto_grid(values: Array) -> Array:
        values = np.concatenate([values[..., part] @ block.T for block, part in across], axis=-1)
        return np.concatenate([block @ values[..., part, :] for block, part in down], axis=-2)

    image = np.asarray(image[..., rows, columns], np.float32)
    measured = _inside(row, height)[:, None] & _inside(column, width)
    if (missing := np.isnan(image)).any():
        holes = missing.reshape(-1, *image.shape[-2:]).any(axis=0)
        measured &= onto_grid(np.asarray(holes, np.float32)) < 0.5
        image = fill_holes(image)
    return onto_grid(image), measured


def sample(x: Array, y: Array, image: Array, points: Array) -> Array:
    """Sample an image, with columns at `x` and rows at `y`, at points x + iy. Edges repeat.

    The interpolation is bilinear. scipy's `map_coordinates` takes three times as long.
    """
    column, right = _between(x, points.real)
    row, lower = _between(y, points.imag)
    corner, flat = row * len(x) + column, image.ravel()
    above, below = (
        flat.take(at) * (1 - right) + flat.take(at + 1) * right for at in (corner, corner + len(x))
    )
    return above + (below - above) * lower


def fill_holes(image: Array) -> Array:
    """Fill each NaN of (..., rows, columns) smoothly from its surroundings, coarse to fine.

    scikit-image's biharmonic inpainting takes 30 times as long, and many times an eye's fit.
    """
    missing = np.isnan(image)
    at, (height, width) = np.flatnonzero(missing), image.shape[-2:]
    if not at.size or height == width == 1:
        return np.where(missing, 0, image)
    pooled = np.array([np.where(missing, 0, image), ~missing])
    if height % 2:
        pooled = np.concatenate([pooled, pooled[..., -1:, :]], axis=-2)
    if width % 2:
        pooled = np.concatenate([pooled, pooled[..., -1:]], axis=-1)
    pooled = pooled[..., ::2, :] + pooled[..., 1::2, :]
    sums, counts = pooled[..., ::2] + pooled[..., 1::2]
    coarse = fill_holes(sums / np.where(counts, counts, np.nan))

    *layer, row, column = np.unravel_index(at, image.shape)
    filled = image.flatten()
    filled[at] = coarse[*layer, row // 2, column // 2]
    above, below = at - width * (row > 0), at + width * (row < height - 1)
    neighbours = np.array([above, below, at - (column > 0), at + (column < width - 1)])
    for _ in range(6):
        filled[at] = np.add.reduce(filled.take(neighbours)) / 4
    return filled.reshape(image.shape)


def block_means(image: Array, height: int, width: int) -> Array:
    """Average each block's valid pixels; NaN unless they are over half of the block."""

    def sums(values: Array) -> Array:
        bands = values.reshape(*values.shape[:-2], -1, height, values.shape[-1])
        rows = np.ones(height, values.dtype) @ bands
        return rows.reshape(*rows.shape[:-1], -1, width) @ np.ones(width, values.dtype)

    if height == width == 1:
        return image
    means = sums(image) / (height * width)
    if not np.isnan(means).any():
        return means
    valid = ~np.isnan(image)
    counts = sums(valid.astype(image.dtype))
    counts[counts <= height * width / 2] = np.nan
    return sums(np.where(valid, image, 0)) / counts


def fit_parabola(x: Array, y: Array, z: Array, use: Array) -> tuple[Array, Array]:
    """Fit z = ax + by + cx² + dy² + z0 on the pixels in `use`.

    Returns (a, b, c, d, z0) and the surface. The grid is separable, so the normal equations
    need only the moments of two small products.
    """
    across, down = _powers(x), _powers(y)
    moments = down @ use.astype(float) @ across.T
    normal = moments.take(_TERMS[:, None] + _TERMS)
    right = (down @ np.where(use, z, 0) @ across.T).take(_TERMS)
    normal.flat[::6] += 1e-10  # a single row or column of pixels still has a solution
    terms = dgesv(normal, right)[2]
    a, b, c, d, z0 = terms.tolist()
    return terms, ((a + c * x) * x + z0) + ((b + d * y) * y)[:, None]


def less_parabola(x: Array, y: Array, z: Array, use: Array | None = None) -> Array:
    """Subtract the parabola that best fits the pixels in `use`, or else all that are known."""
    return z - fit_parabola(x, y, z, ~np.isnan(z) if use is None else use)[1]


def fit_plane(points: Array, depth: Array, weights: Array) -> Array:
    """Fit a plane's offset and two slopes by weighted least squares."""
    terms = np.column_stack([np.ones(points.size), points.real.ravel(), points.imag.ravel()])
    weighted = terms.T * weights.ravel()
    return np.linalg.lstsq(weighted @ terms, weighted @ depth.ravel())[0]


def gradient(images: Array, step: float) -> Array:
    """Take the gradient of (..., rows, columns) whose pixels are `step` apart, as x + iy."""
    down, across = np.gradient(images, step, axis=(-2, -1))
    return across - 1j * down


def blur(images: Array, sigma: float, mode: str, truncate: float = 4) -> Array:
    """Blur (..., rows, columns) as scipy's Gaussian filter does, but quicker on so few pixels."""
    down, across = (_filter(n, sigma, mode, truncate, images.dtype) for n in images.shape[-2:])
    return down @ images @ across.T


def smooth(x: Array, y: Array, z: Array, sigma: float) -> Array:
    """Blur the pixels that are not NaN by `sigma` mm; 0 far from all of them."""
    down, across = (_gaussian(len(a), round(float(sigma / abs(a[1] - a[0])), 6)) for a in (y, x))
    holes = np.isnan(z)
    if not holes.any():
        return down @ z @ across.T
    return (down @ np.where(holes, 0, z) @ across.T) / (down @ ~holes @ across.T + 1e-4)


def gaussian_weights(positions: Array, sigma: float) -> Array:
    """Weigh every two positions by a Gaussian. Its floor keeps slow subnormal numbers out."""
    return np.exp(-0.5 * np.minimum(((positions[:, None] - positions) / sigma) ** 2, 80))


def rms(values: Array) -> float:
    return float(np.sqrt(np.vdot(values, values) / values.size))


@functools.lru_cache(maxsize=32)
def _gaussian(count: int, sigma: float) -> Array:
    weights = gaussian_weights(np.arange(count), sigma)
    return weights / weights.sum(axis=1, keepdims=True)


@functools.lru_cache(maxsize=64)
def _filter(count: int, sigma: float, mode: str, truncate: float, dtype: np.dtype) -> Array:
    return gaussian_filter1d(np.eye(count, dtype=dtype), sigma, 0, mode=mode, truncate=truncate)


def _powers(t: Array) -> Array:
    square = t * t
    return np.array([np.ones(len(t)), t, square, square * t, square * square])


def _inside(position: Array, count: int) -> Array:
    return (position >= -0.5) & (position <= count - 0.5)


def _between(axis: Array, positions: Array) -> tuple[Array, Array]:
    """Find the pixel before each position on an even axis, and the share of the way to the next."""
    place = np.clip((positions - axis[0]) / (axis[1] - axis[0]), 0, len(axis) - 1)
    before = np.fmin(place, len(axis) - 2).astype(int)
    return before, place - before


@functools.lru_cache(maxsize=48)  # the eyes of one device ask for the same few
def _weights(
    places: tuple[float, ...], count: int, blur: float
) -> tuple[list[tuple[Array, slice]], slice]:
    """Make the matrix from a slice of the pixels to fractional positions, and give that slice.

    The matrix is banded, so it comes as blocks of rows, each with the columns that it needs.
    """
    position = np.array(places)
    distances, kernel = _kernel(blur)
    reach = int(distances[-1])
    taps = np.floor(position).astype(int)[:, None] + np.arange(1 - reach, reach + 1)
    values = np.interp(taps - position[:, None], distances, kernel)
    values /= values.sum(axis=1, keepdims=True)
    taps = np.clip(taps, 0, count - 1)
    low, span = taps.min(), np.ptp(taps) + 1
    cells = taps - low + span * np.arange(len(position))[:, None]
    matrix = np.bincount(cells.ravel(), values.ravel(), span * len(position))
    matrix, blocks = matrix.reshape(-1, span), []
    for first in range(0, len(matrix), BLOCK_ROWS):
        rows = slice(first, first + BLOCK_ROWS)
        part = slice(taps[rows].min() - low, taps[rows].max() - low + 1)
        blocks.append((matrix[rows, part].astype(np.float32, order="F"), part))
    return blocks, slice(low, low + span)


@functools.lru_cache(maxsize=64)
def _kernel(blur: float) -> tuple[Array, Array]:
    """Tabulate Keys' cubic, blurred by a Gaussian, against the distance in pixels."""
    reach = 2 + int(np.ceil(3.5 * blur))
    distances = np.arange(-32 * reach, 32 * reach + 1) / 32
    t = np.abs(np.arange(-64, 65) / 32)
    cubic = np.where(t < 1, (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
    return distances, np.convolve(np.exp(-0.5 * (distances / max(blur, 1e-3)) ** 2), cubic, "same")


def closeness(x: Array, y: Array, centre: tuple[float, float], sigma: float) -> Array:
    """Weigh each pixel by a Gaussian about `centre`, with a peak of 1."""
    across, down = (x - centre[0]) / sigma, (y - centre[1]) / sigma
    return np.exp(-0.5 * across**2) * np.exp(-0.5 * down**2)[:, None]


def peak(x: Array, y: Array, image: Array) -> tuple[float, float]:
    """Find the x and y of an image's greatest value."""
    row, column = divmod(int(image.argmax()), len(x))
    return float(x[column]), float(y[row])
