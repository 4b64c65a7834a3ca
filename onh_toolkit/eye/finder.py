"""Where the disc is. A user's outline comes first, then Bruch's membrane opening, then the images.

In brightness images, it is the circle across which brightness changes most and that holds the cup.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import map_coordinates
from scipy.special import j1

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.images import gradient, less_parabola, resample
from onh_toolkit.eye.relief import relief_of
from onh_toolkit.eye.status import Cause
from onh_toolkit.eye.topography import RAYS, Array, Topography, centred_axis, once_per_scan

STEP_MM, BLUR_MM = 0.07, 0.05
SEARCH_MM = 8.0  # of a wider field, only the middle is searched
RADII = np.arange(0.5, 1.36, STEP_MM, dtype=np.float32)
LIKELY_RADIUS = 0.8
WALL_SLOPE = 1.0
# In OCT the disc is the gap in the bright layers that lie this deep under the rest of the retina.
OCT_SLABS = ("slab_270", "slab_360", "slab_450")
MIN_CONTRAST = 0.36  # what the best circle in one image of noise seldom reaches
EDGE_RADII = np.arange(0.3, 1.7, 0.035)
TYPICAL_RADIUS_MM = 0.85  # of a circle that stands in for an outline
PULL_MM = 0.1  # how far from the outline an edge still pulls on it
# The outline's distance along each ray is its size, its shift in x and y, and two ovalities.
TERMS = np.column_stack([np.ones(len(RAYS)), RAYS.real, RAYS.imag, (RAYS**2).real, (RAYS**2).imag])
ROUNDNESS = np.array([0, 0, 0, 5.0, 5.0])  # as strong as this many rays with a clear edge


class RoughCircle(NamedTuple):
    """A circle near the disc's edge. Points and vectors are complex: x + iy.

    edges: at the columns `x` and rows `y`, vectors of length under 1 that point out of the disc.
    """

    centre: complex
    radius: float
    x: Array
    y: Array
    edges: Array


def find_centre(scan: Topography, opening: bool = True) -> tuple[float, float]:
    """Find the disc's centre: of the user's outline, else the opening, else the images' disc.

    Parameters
    ----------
    scan : Scan
    opening : bool
        As in `find_outline`.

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
    if outline_source(scan, opening) == "image":
        centre = find_circle(scan).centre
    else:
        centre, _ = centroid(find_outline(scan, opening) @ [1, 1j])
    return centre.real, centre.imag


def find_outline(scan: Topography, opening: bool = True) -> Array:
    """Find the disc's edge: the user's outline, else Bruch's membrane opening, else the images'.

    Parameters
    ----------
    scan : Scan
    opening : bool
        False passes over the opening, for models that learnt from outlines in the images.

    Returns
    -------
    array (n, 2)
        Points x, y in mm from mid-image, in the right-eye frame.

    Raises
    ------
    ScanError
        If no disc shows.

    Examples
    --------
    >>> from onh_toolkit.datasets.synthetic import synthetic_eye
    >>> find_outline(synthetic_eye()[0]).shape
    (72, 2)
    """
    if scan.outline is not None:
        return scan.outline.copy()
    if opening and scan.opening is not None:
        return scan.opening[:, :2].copy()
    return find_oval(scan)


def outline_source(scan: Topography, opening: bool = True) -> str:
    """Say where the disc is taken from: user, opening or image."""
    if scan.outline is not None:
        return "user"
    return "opening" if opening and scan.opening is not None else "image"


def rough_centre(scan: Topography) -> tuple[float, float]:
    """Find the disc's centre without the images: by its outline, its opening or its relief."""
    return relief_of(scan).centre if outline_source(scan) == "image" else find_centre(scan)


def reach(corners: Array, rays: Array) -> Array:
    """Measure how far each ray runs to an outline, which curves between its few corners."""
    return np.interp(np.angle(rays), np.angle(corners), np.abs(corners), period=2 * np.pi)


def centroid(points: Array) -> tuple[complex, float]:
    """Compute the centroid and area of the polygon through complex points, given in any order."""
    corners = points[np.argsort(np.angle(points - points.mean()))]
    following = np.roll(corners, -1)
    triangles = (corners.conj() * following).imag / 2
    area = float(triangles.sum())
    return complex(triangles @ (corners + following) / (3 * area or 1)), area


@once_per_scan
def find_circle(scan: Topography) -> RoughCircle:
    """Score every circle in the images by Fourier transforms, and average the best."""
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
    darkness = contrasts * (size / LIKELY_RADIUS) ** 0.4
    score = over_image(held + darkness)
    if len(images) == 1:  # other cameras than OCT may see a bright disc, but so is any cup
        score = np.maximum(score, over_image(held - 0.7 * darkness))
    score = score - 0.2 * np.log(size / LIKELY_RADIUS) ** 2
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
    return RoughCircle(centre, radius, x, y, edges * np.sign(contrast))


def disc_images(scan: Topography) -> Array:
    """Stack the images in which the disc shows: a volume's deep slabs, else any reflectance."""
    names = OCT_SLABS if scan.images.keys() >= set(OCT_SLABS) else ["reflectance"]
    return np.array([scan.images[name] for name in names if name in scan.images])


def _axis(positions: Array) -> Array:
    return centred_axis(round(min(np.ptp(positions), SEARCH_MM) / STEP_MM), STEP_MM)


def _edges(images: Array, measured: Array, hollow: Array) -> Array:
    """Average the gradients, saturating so that a short sharp edge cannot outweigh a long one."""
    slopes, wall = gradient(images, STEP_MM) * measured, gradient(hollow, STEP_MM)
    # Light that rises down a steep wall marks the cup's edge, not the disc's.
    descent = np.maximum((slopes.conj() * wall).real, 0) / (np.abs(slopes) + 1e-30)
    slopes /= 1 + (descent / WALL_SLOPE) ** 2
    power = slopes.real**2 + slopes.imag**2
    typical = np.mean(power + 1e-8 * images**2, axis=(1, 2), keepdims=True)  # rounding is no edge
    return np.mean(slopes / np.sqrt(power + 2 * typical + 1e-30), axis=0)


def _hollow(scan: Topography, x: Array, y: Array) -> Array:
    depth, measured = resample(scan, scan.depth, x, y, 2 * BLUR_MM)
    return (less_parabola(x, y, depth, measured) * measured).astype(np.float32)


@functools.lru_cache(maxsize=8)
def _filters(shape: tuple[int, int]) -> tuple[Array, ...]:
    """Make the spectra of d/dx, d/dy, the sum inside each of `RADII`, and a wide blur."""
    kx = 2 * np.pi * fft.rfftfreq(shape[1], STEP_MM).astype(np.float32)
    ky = -2 * np.pi * fft.fftfreq(shape[0], STEP_MM).astype(np.float32)[:, None]
    k, size = np.hypot(kx, ky) + 1e-6, RADII[:, None, None]
    disc = 2 * np.pi * size * j1(k * size) / k / STEP_MM**2
    return 1j * kx, 1j * ky, disc, np.exp(-((0.7 * k) ** 2) / 2)


def find_oval(scan: Topography) -> Array:
    """Fit an oval to the disc's edge in the images, or raise `ScanError` if no disc shows."""
    disc = find_circle(scan)
    centre, oval = disc.centre, np.array([disc.radius, 0, 0, 0, 0])
    for _ in range(2):
        centre += complex(*oval[1:3])
        oval[1:3] = 0
        points = centre + RAYS[:, None] * EDGE_RADII
        pixels = np.array([disc.y[0] - points.imag, points.real - disc.x[0]]) / STEP_MM
        outward = (map_coordinates(disc.edges, pixels, order=1) * RAYS.conj()[:, None]).real
        odds = np.exp(4 * outward)
        oval = fit_to_edges(odds, EDGE_RADII, TERMS, oval, ROUNDNESS, [PULL_MM] * 6)
    edge = centre + RAYS * (TERMS @ oval)
    return np.column_stack([edge.real, edge.imag])


def fit_to_edges(
    odds: Array, radii: Array, terms: Array, shape: Array, stiffness: Array, widths: Iterable[float]
) -> Array:
    """Fit the weights of `terms` (rays, n) so that their curve follows the edges, from `shape`.

    `odds` (rays, radii) are those of an edge. In each round, a ray votes for its edges within a
    width of the curve, and one that has none barely counts. `stiffness` holds each term to a
    circle of the starting size, as strongly as that many rays with a clear edge.
    """
    pull = np.zeros(len(shape))
    pull[0] = stiffness[0] * shape[0]
    for width in widths:
        near = np.exp(-0.5 * ((radii - (terms @ shape)[:, None]) / width) ** 2)
        votes = odds * near
        total = votes.sum(axis=1)
        trust = terms.T / (total + 2 * near.sum(axis=1) + 1e-30)
        normal = trust * total @ terms + np.diag(stiffness)
        shape = np.linalg.solve(normal, trust @ (votes @ radii) + pull)
    return shape
