"""Where B-scans lie on the retina, and the upright grid that their values are mapped on to.

Points are complex, x + iy, in mm from the middle of the scan in the right-eye frame.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.topography import Array, centred_axis
from onh_toolkit.oct.ilm import row_offsets

MIN_BSCANS = 6
MAX_GAP_MM = 0.3
SAME_PLACE_MM = 0.05
RADIAL_PIXELS = 384
CROSSING_MM = 0.1  # how much of each spoke, on either side of the centre, sets its depth


@dataclass(frozen=True, eq=False)
class Layout(ABC):
    """B-scans of `width` A-scans, each from a point in `starts` to one in `ends`."""

    starts: Array
    ends: Array
    width: int

    @property
    @abstractmethod
    def grid(self) -> tuple[tuple[int, int], tuple[float, float]]:
        """The grid's (rows, columns) and its (dx, dy) in mm."""

    @property
    @abstractmethod
    def gap_mm(self) -> float:
        """The usual distance between neighbouring B-scans."""

    @abstractmethod
    def neighbours(self, points: Array) -> tuple[Array, Array, Array]:
        """Find the B-scan on each side of every point, the fractional A-scan in it, and its weight.

        Each is (2, *points.shape). The weights are 0 outside the scan and in a wide gap.
        """

    @abstractmethod
    def offsets(self, ilm: Array) -> Array:
        """Estimate how much deeper the eye's motion has put each B-scan, given its surface."""

    @cached_property
    def pixel_mm(self) -> float:
        """The distance between A-scans."""
        return float(np.abs(self.ends - self.starts).mean() / (self.width - 1))

    @property
    def blur(self) -> tuple[float, float]:
        """In B-scans and A-scans: enough to tame the speckle. Spokes are not blurred together."""
        mm = max(0.05, 1.3 * self.pixel_mm)
        return mm / self.gap_mm if isinstance(self, Raster) else 0, mm / self.pixel_mm

    @cached_property
    def points(self) -> Array:
        """(B-scans, A-scans): where each A-scan lies."""
        return np.linspace(self.starts, self.ends, self.width, axis=1)

    @cached_property
    def grid_points(self) -> Array:
        (rows, columns), (dx, dy) = self.grid
        return centred_axis(columns, dx) - 1j * centred_axis(rows, dy)[:, None]

    def at(self, values: Array, points: Array) -> Array:
        """Interpolate values (..., B-scans, A-scans) at points; NaN where over half is missing."""
        bscan, column, weight = self.neighbours(points)
        weight = weight * (np.abs(column - (self.width - 1) / 2) < self.width / 2)
        column = column.clip(0, self.width - 1)
        left = np.minimum(column.astype(int), self.width - 2)
        flat, share = bscan * self.width + left, column - left
        weights = np.concatenate([weight * (1 - share), weight * share], dtype=np.float32)
        ascans, taps = values.reshape(*values.shape[:-2], self.points.size), np.r_[flat, flat + 1]
        total, known = (
            sum(part.take(tap, axis=-1) * each for tap, each in zip(taps, weights, strict=True))
            for part in (np.where(np.isfinite(ascans), ascans, 0), np.isfinite(ascans))
        )
        return total / np.where(known > 0.5, known, np.nan)

    def on_grid(self, values: Array) -> Array:
        """Map values (..., B-scans, A-scans) on to the grid."""
        grid = self.grid_points
        is_grid = grid.shape == self.points.shape and np.abs(grid - self.points).max() < 1e-6
        return values if is_grid else self.at(values, grid)

    def images(self, maps: dict[str, Array]) -> dict[str, Array]:
        """Map several on to the grid at once, in single precision."""
        stack = np.array(list(maps.values()), np.float32).reshape(-1, *self.points.shape)
        return dict(zip(maps, self.on_grid(stack), strict=True))


class Raster(Layout):
    """Parallel B-scans, in order across the scan."""

    @cached_property
    def along(self) -> complex:
        return complex(np.sign((self.ends - self.starts).mean()))

    @cached_property
    def across(self) -> Array:
        """Each B-scan's position across the scan in mm, rising."""
        return -((self.starts + self.ends) / 2 / self.along).imag

    @cached_property
    def gap_mm(self) -> float:
        return float(np.median(np.diff(self.across)))

    @property
    def grid(self) -> tuple[tuple[int, int], tuple[float, float]]:
        count = len(self.across)
        gap = float(np.ptp(self.across) / (count - 1))
        if abs(self.along.real) >= abs(self.along.imag):
            return (count, self.width), (self.pixel_mm, gap)
        return (self.width, count), (gap, self.pixel_mm)

    def neighbours(self, points: Array) -> tuple[Array, Array, Array]:
        position = -(points / self.along).imag
        after = np.searchsorted(self.across, position).clip(1, len(self.across) - 1)
        bscan = np.array([after - 1, after])
        distance = np.abs(position - self.across[bscan])
        gap = self.across[after] - self.across[after - 1]
        share = np.clip((position - self.across[after - 1]) / gap, 0, 1)
        bridged = (gap <= MAX_GAP_MM + 1e-6) & (distance.max(axis=0) <= gap + 1e-6)
        nearest = distance < np.minimum(gap, self.gap_mm) / 2 + 1e-6
        weight = np.where(bridged, [1 - share, share], nearest)
        column = ((points - self.starts[bscan]) / self.along).real / self.pixel_mm
        return bscan, column, weight

    def offsets(self, ilm: Array) -> Array:
        return row_offsets(ilm, self.across)


class Radial(Layout):
    """Spokes through one centre, in order of angle over half a turn."""

    @property
    def gap_mm(self) -> float:
        return np.pi / len(self.starts)  # at the disc's edge, 1 mm out

    @property
    def grid(self) -> tuple[tuple[int, int], tuple[float, float]]:
        pixel = self.pixel_mm * (self.width - 1) / RADIAL_PIXELS
        return (RADIAL_PIXELS, RADIAL_PIXELS), (pixel, pixel)

    def neighbours(self, points: Array) -> tuple[Array, Array, Array]:
        count, spokes = len(self.starts), self.ends - self.starts
        # Each spoke is met twice in a turn, and the first a third time to close it.
        first = np.angle(spokes[0])
        angles = np.angle(spokes / spokes[0]) % (2 * np.pi)
        angles = np.r_[0, angles[1:], angles + np.pi, 2 * np.pi]
        angle, radius = (np.angle(points) - first) % (2 * np.pi), np.abs(points)
        after = np.searchsorted(angles, angle, "right").clip(1, 2 * count)
        half = np.array([after - 1, after])
        turn = np.abs(angles[half] - angle)
        weight = turn[::-1] / turn.sum(axis=0) * (turn.min(axis=0) * radius <= MAX_GAP_MM / 2)
        outward = np.where(half // count == 1, -radius, radius)
        bscan = half % count
        return bscan, (0.5 + outward / np.abs(spokes)[bscan]) * (self.width - 1), weight

    def offsets(self, ilm: Array) -> Array:
        """Bring the spokes to one depth where they cross, or as near to it as each was seen."""
        inward = np.argsort(np.abs(self.points[0]))
        seen = np.isfinite(ilm + ilm[:, ::-1])[:, inward]  # on both sides, so that tilt cancels
        depths = np.ma.masked_array(ilm[:, inward], ~seen)
        is_far = seen.cumsum(axis=1) > max(2, 2 * round(CROSSING_MM / self.pixel_mm))
        return np.ma.median(np.ma.masked_where(is_far, depths - depths.mean(axis=0)), 1).filled(0)


@lru_cache(maxsize=4)  # the eyes of one device share their geometry
def cube_layout(shape: tuple[int, ...], spacing: tuple[float, float]) -> Raster:
    """Lay out the rows of a cube of (rows, columns), as B-scans."""
    x, y = centred_axis(shape[1], spacing[0]), -centred_axis(shape[0], spacing[1])
    return Raster(x[0] + 1j * y, x[-1] + 1j * y, shape[1])


def arrange(starts: Array, ends: Array, width: int) -> tuple[Layout, dict[int, int], complex]:
    """Tell a raster from spokes by geometry, leaving out circles and repeated B-scans.

    Returns the layout; the B-scans that it uses, in its order, each with -1 if it runs backwards
    and else 1; and the middle of the scan among the given positions.
    """
    lines, middles = ends - starts, (starts + ends) / 2
    if not (np.abs(lines) > 0).all():
        raise ScanError("a B-scan starts where it ends: give each one's first and last A-scan")
    # A circle is listed from its start to its centre, which is the middle of every spoke.
    centre = complex(np.median(middles.real), np.median(middles.imag))
    spokes = np.abs(middles - centre) < 2 * SAME_PLACE_MM
    circles = ~spokes & (np.abs(ends - centre) < 2 * SAME_PLACE_MM)
    if is_radial := (spokes | circles).all():
        used = np.flatnonzero(spokes)
        backwards = (np.angle(lines) + 1e-6) % (2 * np.pi) >= np.pi
        position = (np.angle(lines) + 1e-6) % np.pi
        origin = complex(middles[used].mean())
    else:
        used = np.arange(len(lines))
        backwards = (lines * (1 if abs(lines[0].real) >= abs(lines[0].imag) else 1j)).real < 0
        forwards = np.where(backwards, -lines, lines)
        if np.abs(forwards - forwards[0]).max() > 2 * SAME_PLACE_MM:
            raise ScanError(
                "the B-scans are neither a raster (parallel, of one length) nor spokes through "
                "one centre: check their positions"
            )
        position = -(middles / np.sign(forwards.mean())).imag
        corners = np.concatenate([starts, ends])
        origin = complex(*((part.min() + part.max()) / 2 for part in (corners.real, corners.imag)))
    order = used[np.unique(position[used].round(4), return_index=True)[1]]
    if len(order) < MIN_BSCANS:
        raise ScanError(
            f"a surface needs {MIN_BSCANS} or more B-scans in different places, as a raster or "
            f"as spokes, but there are {len(order)}"
        )
    first, last = np.where(backwards, [ends, starts], [starts, ends])[:, order] - origin
    layout = (Radial if is_radial else Raster)(first, last, width)
    return layout, {i: -1 if backwards[i] else 1 for i in order}, origin
