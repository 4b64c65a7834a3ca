"""The disc's outline: (n, 2) points x, y in mm, in the right-eye frame."""

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import map_coordinates

from onh_toolkit.eye.finder import STEP_MM, find_disc
from onh_toolkit.eye.scan import Array, Scan

RAYS = np.exp(2j * np.pi * np.arange(72) / 72)
DISTANCES = np.arange(0.3, 1.7, 0.035)
TYPICAL_RADIUS_MM = 0.85  # of a circle that stands in for an outline
REACH_MM = 0.1  # how far from the outline an edge still pulls on it
# The outline's distance along each ray is its size, its shift in x and y, and two ovalities.
TERMS = np.column_stack([np.ones(len(RAYS)), RAYS.real, RAYS.imag, (RAYS**2).real, (RAYS**2).imag])
ROUNDNESS = np.array([0, 0, 0, 5.0, 5.0])  # as strong as this many rays with a clear edge


def find_outline(scan: Scan, opening: bool = True) -> Array:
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
        return scan.outline
    if opening and scan.opening is not None:
        return scan.opening[:, :2].copy()
    return detect_outline(scan)


def outline_source(scan: Scan, opening: bool = True) -> str:
    """Where `find_outline` takes its outline from: user, opening or image."""
    if scan.outline is not None:
        return "user"
    return "opening" if opening and scan.opening is not None else "image"


def detect_outline(scan: Scan) -> Array:
    """An oval along the disc's edge in the images, or a `ScanError` if no disc shows."""
    disc = find_disc(scan)
    centre, oval = disc.centre, np.array([disc.radius, 0, 0, 0, 0])
    for _ in range(2):
        centre += complex(*oval[1:3])
        oval[1:3] = 0
        points = centre + RAYS[:, None] * DISTANCES
        pixels = np.array([disc.y[0] - points.imag, points.real - disc.x[0]]) / STEP_MM
        outward = (map_coordinates(disc.edges, pixels, order=1) * RAYS.conj()[:, None]).real
        odds = np.exp(4 * outward)
        oval = voted_curve(odds, DISTANCES, TERMS, oval, ROUNDNESS, [REACH_MM] * 6)
    edge = centre + RAYS * (TERMS @ oval)
    return np.column_stack([edge.real, edge.imag])


def voted_curve(
    odds: Array, radii: Array, terms: Array, shape: Array, stiffness: Array, widths: Iterable[float]
) -> Array:
    """The weights of `terms` (rays, n) whose curve runs along the edges, starting from `shape`.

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
