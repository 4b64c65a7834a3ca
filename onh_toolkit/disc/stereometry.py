"""Areas, volumes and depths inside a disc outline, whole and by sector."""

from functools import partial

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.finder import centroid, reach
from onh_toolkit.eye.images import fill_holes, fit_plane, sample
from onh_toolkit.eye.status import Cause
from onh_toolkit.eye.topography import Array, Topography, require_valid, sector_masks

PARAMETERS = (
    *("disc_area", "cup_area", "rim_area", "cup_disc_ratio", "cup_volume", "rim_volume"),
    *("mean_cup_depth", "max_cup_depth", "cup_shape", "height_variation"),
    *("mean_height_contour", "volume_above_surface"),
)
AREA_MM2 = (0.2, 12.0)
RING_MM = 1.35  # tilt is measured on this circle, which just fits a 10° image
PLANE_BEHIND_MM, PLANE_DEGREES = 0.05, (350, 356)  # Burk et al. (2000)
DEEPEST_SHARE = 0.05
RESOLVED_MM, SPILL_MM = 0.001, 0.1  # no device resolves less; an outline may leave the image so far

# The disc is cut into wedges of 3°, which the sectors hold whole, and each wedge into cells.
DEGREES = np.arange(1.5, 360, 3)
RAYS = -np.exp(-1j * np.radians(DEGREES))  # points and vectors are complex: x + iy
CUTS = np.linspace(0, 1, 97)
SECTOR_RAYS = sector_masks(RAYS.real, RAYS.imag)


class DiscSurface:
    """A scan inside an outline, without its tilt and small holes. A bad outline raises `ScanError`.

    radii: from the centre to the outline along each of `RAYS`.
    depth: (rays, cuts) in mm behind the reference plane: the cup is positive, the rim negative.
    retina: the mean depth, behind the same plane, of the ring that gives the tilt.
    """

    def __init__(self, scan: Topography, outline: Array) -> None:
        centre, corners = polygon(outline)
        self.centre, self.radii = centre, reach(corners, RAYS)
        points = centre + np.outer(RAYS * self.radii, CUTS)
        _require_seen(scan, points)
        filled = fill_holes(scan.depth)
        ring = _in_image(scan, centre + RAYS * max(RING_MM, self.radii.max()))
        _, a, b = fit_plane(ring, sample(scan.x, scan.y, filled, ring), np.ones(len(ring)))
        level = partial(sample, scan.x, scan.y, filled - a * scan.x - b * scan.y[:, None])
        bundle = -np.exp(-1j * np.radians(np.linspace(*PLANE_DEGREES, 7)))
        plane = level(centre + bundle * reach(corners, bundle)).mean() + PLANE_BEHIND_MM
        self.depth, self.retina = level(points) - plane, float((level(ring) - plane).mean())

    def at(self, x: Array, y: Array) -> Array:
        """Look up `depth` at the columns `x` and rows `y`; NaN outside the outline."""
        offsets = x + 1j * y[:, None] - self.centre
        rays = (np.angle(-offsets.conj()) / (2 * np.pi) * len(RAYS) // 1).astype(int)
        cuts = np.rint(np.abs(offsets) / self.radii[rays] * (len(CUTS) - 1)).astype(int)
        return np.where(cuts < len(CUTS), self.depth[rays, cuts % len(CUTS)], np.nan)

    def parameters(self) -> dict[str, float]:
        """Compute `PARAMETERS` for the whole disc and for each sector, as in `rim_area_TI`."""
        area = np.outer(self.radii**2, np.diff(CUTS**2)) * np.pi / len(RAYS)
        inner, outer = self.depth[:, :-1], self.depth[:, 1:]
        depth = (inner + outer) / 2
        cupped = np.clip(0.5 + depth / (np.abs(outer - inner) + 1e-12), 0, 1)  # share of each cell
        # The surface that spans the outline runs straight from its mean depth at the centre.
        contour = self.depth[:, -1]
        span = contour.mean() + np.outer(contour - contour.mean(), (CUTS[:-1] + CUTS[1:]) / 2)
        below = depth - span
        sums = {
            "disc_area": area,
            "cup_area": area * cupped,
            "rim_area": area * (1 - cupped),
            "cup_volume": area * np.maximum(depth, 0),
            "rim_volume": area * np.maximum(-depth, 0),
            "volume_above_surface": area * np.maximum(-below, 0),
        }
        sums = {name: cells.sum(axis=1) for name, cells in sums.items()}
        parts = {"": slice(None)} | {f"_{name}": rays for name, rays in SECTOR_RAYS.items()}
        result: dict[str, float] = {}
        for suffix, rays in parts.items():
            values = {name: wedges[rays].sum() for name, wedges in sums.items()}
            values["cup_disc_ratio"] = values["cup_area"] / values["disc_area"]
            values["height_variation"] = np.ptp(contour[rays])
            values["mean_height_contour"] = contour[rays].mean() - self.retina
            values |= _depths(below[rays].ravel(), area[rays].ravel())
            result |= {name + suffix: float(values[name]) for name in PARAMETERS}
        return result


def _require_seen(scan: Topography, points: Array) -> None:
    """Raise `ScanError` if the disc's (rays, cuts) points leave the image, or lie in holes."""
    if (np.abs(_in_image(scan, points[:, -1]) - points[:, -1]) > SPILL_MM + scan.pixel_mm).any():
        raise ScanError("the disc's outline runs out of the image", Cause.NO_OUTLINE)
    if (holes := np.isnan(scan.depth)).any():
        seen = 1 - sample(scan.x, scan.y, holes, points[:, ::4])
        shares = np.average(seen, axis=1, weights=CUTS[::4])
        for name, rays in SECTOR_RAYS.items():
            require_valid(shares[rays].mean(), f"the disc's sector {name}")


def polygon(outline: Array) -> tuple[complex, Array]:
    """Give the centroid and the corners about it. Raise if no disc has that area."""
    corners = outline @ np.array([1, 1j])
    centre, area = centroid(corners)
    if not AREA_MM2[0] <= area <= AREA_MM2[1]:
        raise ScanError(
            f"the outline holds {area:.3g} mm², but a disc is {AREA_MM2[0]:g} to "
            f"{AREA_MM2[1]:g} mm²: are its points in mm?",
            Cause.NO_OUTLINE,
        )
    return centre, corners - centre


def _in_image(scan: Topography, points: Array) -> Array:
    return points.real.clip(scan.x[0], scan.x[-1]) + 1j * points.imag.clip(scan.y[-1], scan.y[0])


def _depths(below: Array, area: Array) -> dict[str, float]:
    """Compute the mean, maximum and skew of the depths behind the outline's own surface."""
    deepest_area = DEEPEST_SHARE * area.sum()
    behind = below > RESOLVED_MM
    if not behind.any():
        return {"mean_cup_depth": 0.0, "max_cup_depth": 0.0, "cup_shape": 0.0}
    below, area = below[behind], area[behind]
    deepest = np.flatnonzero(below >= below.max() * 0.7)  # which spares sorting the rest
    if area[deepest].sum() < deepest_area:
        deepest = np.arange(len(below))
    order = deepest[np.argsort(-below[deepest])]
    taken = np.clip(deepest_area - np.cumsum(area[order]) + area[order], 0, area[order])
    weights = area / area.sum()
    height = weights @ below - below
    moment = weights * height * height
    return {
        "mean_cup_depth": weights @ below,
        "max_cup_depth": taken @ below[order] / deepest_area,
        "cup_shape": moment @ height / (moment.sum() + 1e-12) ** 1.5,
    }
