"""Profiles round the disc: the minimum rim width, and thicknesses on the 3.5 mm circle."""

import numpy as np

from onh_toolkit.disc.stereometry import polygon
from onh_toolkit.eye.finder import reach
from onh_toolkit.eye.images import fill_holes, sample
from onh_toolkit.eye.topography import Array, Topography
from onh_toolkit.oct.opening import RAYS

CIRCLE_MM = 1.75  # the radius on which devices report thickness
ALONG_MM = np.arange(-1.0, 0.6, 0.005)  # from the opening, outwards
ARC_DEGREES = np.array([-2.5, 0, 2.5])  # so that every A-scan on the circle counts


def sample_known(scan: Topography, image: Array, points: Array) -> Array:
    """Sample an image at complex points; NaN off it, and where mostly missing values meet."""
    (dx, dy), known = scan.spacing, np.isfinite(image)
    values = sample(scan.x, scan.y, np.where(known, image, 0), points)
    weight = 1.0 if known.all() else sample(scan.x, scan.y, known, points)
    inside = (abs(points.real) <= scan.x[-1] + dx / 2) & (abs(points.imag) <= scan.y[0] + dy / 2)
    return values / np.where(inside & (weight >= 0.5), weight, np.nan)


def nearest_ilm(scan: Topography, points: Array, depths: Array, outward: Array) -> Array:
    """Find the step from each point to the nearest ILM in its plane: outwards + 1j * deeper.

    It is 0 where no tissue covers the point, and NaN where the ILM there is missing.
    """
    along = points[:, None] + outward[:, None] * ALONG_MM
    rise = sample_known(scan, fill_holes(scan.depth), along) - depths[:, None]
    # The nearest point on each straight piece, for a cup's wall can be steep.
    corners = ALONG_MM + 1j * rise
    starts, pieces = corners[:, :-1], np.diff(corners)
    nearest = starts + pieces * np.clip(-(starts * pieces.conj()).real / np.abs(pieces) ** 2, 0, 1)
    rays = np.arange(len(points))
    best = nearest[rays, np.nan_to_num(np.abs(nearest), nan=np.inf).argmin(axis=1)]
    best[rise[:, np.abs(ALONG_MM).argmin()] >= 0] = 0
    seen = np.isfinite(sample_known(scan, scan.depth, points + outward * np.nan_to_num(best.real)))
    return np.where(seen, best, np.nan)


def on_circle(scan: Topography, image: Array, centre: complex) -> Array:
    """Average an image on each of the 48 arcs of the 3.5 mm circle."""
    turns = np.exp(1j * np.radians(ARC_DEGREES))
    values = sample_known(scan, image, centre + CIRCLE_MM * RAYS[:, None] * turns)
    return np.ma.masked_invalid(values).mean(axis=1).filled(np.nan)


def rim_ends(scan: Topography) -> tuple[Array, Array] | None:
    """Give the 48 complex points and the depths from which the rim is measured, if they are known.

    A user's outline takes the place of the opening that was found.
    """
    if scan.outline is None or "bm" not in scan.layers:
        return None if scan.opening is None else (scan.opening[:, :2] @ [1, 1j], scan.opening[:, 2])
    centre, corners = polygon(scan.outline)
    points = centre + RAYS * reach(corners, RAYS)
    return points, sample_known(scan, fill_holes(scan.layers["bm"]), points)
