"""Where the disc is: the circle across which brightness changes most, and that holds the cup."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.special import j1

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.images import gradient, less_parabola, resample
from onh_toolkit.eye.scan import Array, Scan, centred_axis
from onh_toolkit.eye.status import Cause

STEP_MM, BLUR_MM = 0.07, 0.05
SEARCH_MM = 8.0  # of a wider field, only the middle is searched
RADII = np.arange(0.5, 1.36, STEP_MM, dtype=np.float32)
TYPICAL_RADIUS = 0.8
WALL_SLOPE = 1.0
# In OCT the disc is the gap in the bright layers that lie this deep under the rest of the retina.
OCT_SLABS = ("slab_270", "slab_360", "slab_450")
MIN_CONTRAST = 0.36  # what the best circle in one image of noise seldom reaches


@dataclass(frozen=True, eq=False)
class RoughDisc:
    """A circle near the disc's edge. Points and vectors are complex: x + iy.

    edges: at the columns `x` and rows `y`, vectors of length under 1 that point out of the disc.
    """

    centre: complex
    radius: float
    x: Array
    y: Array
    edges: Array


def find_centre(scan: Scan) -> tuple[float, float]:
    """Find the disc's centre: that of Bruch's membrane opening, or else what the images show.

    A user's outline is not used, so that giving one moves no other result.

    Parameters
    ----------
    scan : Scan

    Returns
    -------
    x, y : float
        In mm from mid-image, in the right-eye frame.

    Raises
    ------
    ScanError
        If no disc shows.

    Examples
    --------
    >>> from onh_toolkit.datasets.synthetic import synthetic_eye
    >>> scan, _ = synthetic_eye(centre=(0.4, -0.3))
    >>> np.round(find_centre(scan), 1).tolist()
    [0.4, -0.3]
    """
    if scan.opening is None:
        return image_centre(scan)
    centre, _ = centroid(scan.opening[:, :2] @ np.array([1, 1j]))
    return centre.real, centre.imag


def image_centre(scan: Scan) -> tuple[float, float]:
    """The disc's centre from the brightness images alone."""
    centre = find_disc(scan).centre
    return centre.real, centre.imag


def centroid(points: Array) -> tuple[complex, float]:
    """The centroid and area of the polygon through complex points, given in any order."""
    corners = points[np.argsort(np.angle(points - points.mean()))]
    following = np.roll(corners, -1)
    triangles = (corners.conj() * following).imag / 2
    area = float(triangles.sum())
    return complex(triangles @ (corners + following) / (3 * area or 1)), area


def find_disc(scan: Scan) -> RoughDisc:
    """Score every circle at once, by Fourier transforms, and average the best."""
    images = disc_images(scan)
    if not len(images):
        raise ScanError("no disc found: the scan has no reflectance image", Cause.NO_DISC)
    x, y = _axis(scan.x), -_axis(scan.y)
    hollow = _hollow(scan, x, y)
    edges = _edges(*resample(scan, images, x, y, BLUR_MM), hollow)
    shape = (fft.next_fast_len(len(y) + 20, True), fft.next_fast_len(len(x) + 20, True))
    across, down, disc, surround = _filters(shape)
    edge_x, edge_y, depth = fft.rfft2([edges.real, edges.imag, hollow], shape)

    def over_image(spectrum: Array) -> Array:
        rows = fft.ifft(spectrum, axis=-2)[..., : len(y), :]
        return fft.irfft(rows, shape[1])[..., : len(x)]

    # The mean outward edge along a circle is the divergence summed inside it, over its length.
    size = RADII[:, None, None]
    contrasts = (edge_x * across + edge_y * down) * (disc * (STEP_MM**2 / 2 / np.pi / size))
    cup = np.maximum(over_image(depth * (1 - surround)), 0) ** 2
    held = fft.rfft2(0.2 * cup / (cup.sum() + 1), shape) * disc
    darkness = contrasts * (size / TYPICAL_RADIUS) ** 0.4
    score = over_image(held + darkness)
    if len(images) == 1:  # other cameras than OCT may see a bright disc, but so is any cup
        score = np.maximum(score, over_image(held - 0.7 * darkness))
    score = score - 0.2 * np.log(size / TYPICAL_RADIUS) ** 2
    score -= 0.02 * (x * x + (y * y)[:, None]).astype(np.float32)
    best = np.unravel_index(score.argmax(), score.shape)
    contrast = over_image(contrasts[best[0]])[best[1:]]
    if not abs(contrast) * len(images) ** 0.5 >= MIN_CONTRAST:
        raise ScanError("no disc found: no round edge stands out in the image", Cause.NO_DISC)
    # Unlike the single best circle, this mean does not jump when two circles nearly tie.
    weights = np.maximum(score - (score[best] - 0.15), 0) ** 2
    weights /= weights.sum()
    places = weights.sum(axis=0)
    centre = complex(places.sum(axis=0) @ x, places.sum(axis=1) @ y)
    radius = float(weights.sum(axis=(1, 2)) @ RADII)
    return RoughDisc(centre, radius, x, y, edges * np.sign(contrast))


def disc_images(scan: Scan) -> Array:
    """The images in which the disc shows, stacked: a volume's deep slabs, else any reflectance."""
    names = OCT_SLABS if scan.images.keys() >= set(OCT_SLABS) else ["reflectance"]
    return np.array([scan.images[name] for name in names if name in scan.images])


def _axis(positions: Array) -> Array:
    return centred_axis(round(min(np.ptp(positions), SEARCH_MM) / STEP_MM), STEP_MM)


def _edges(images: Array, measured: Array, hollow: Array) -> Array:
    """The mean gradient, saturating so that a short sharp edge cannot outweigh a long one."""
    slopes, wall = gradient(images, STEP_MM) * measured, gradient(hollow, STEP_MM)
    # Light that rises down a steep wall marks the cup's edge, not the disc's.
    descent = np.maximum((slopes.conj() * wall).real, 0) / (np.abs(slopes) + 1e-30)
    slopes /= 1 + (descent / WALL_SLOPE) ** 2
    power = slopes.real**2 + slopes.imag**2
    typical = np.mean(power + 1e-8 * images**2, axis=(1, 2), keepdims=True)  # rounding is no edge
    return np.mean(slopes / np.sqrt(power + 2 * typical + 1e-30), axis=0)


def _hollow(scan: Scan, x: Array, y: Array) -> Array:
    depth, measured = resample(scan, scan.depth, x, y, 2 * BLUR_MM)
    return (less_parabola(x, y, depth, measured) * measured).astype(np.float32)


@functools.lru_cache(maxsize=8)
def _filters(shape: tuple[int, int]) -> tuple[Array, ...]:
    """The spectra of d/dx, d/dy, the sum inside each of `RADII`, and a blur wider than a cup."""
    kx = 2 * np.pi * fft.rfftfreq(shape[1], STEP_MM).astype(np.float32)
    ky = -2 * np.pi * fft.fftfreq(shape[0], STEP_MM).astype(np.float32)[:, None]
    k, size = np.hypot(kx, ky) + 1e-6, RADII[:, None, None]
    disc = 2 * np.pi * size * j1(k * size) / k / STEP_MM**2
    return 1j * kx, 1j * ky, disc, np.exp(-((0.7 * k) ** 2) / 2)
