"""Each scan as square images on one grid, centred on the disc and free of offset, tilt and gain."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from onh_toolkit.errors import ModelError, ScanError
from onh_toolkit.eye.channels import Kind, channel
from onh_toolkit.eye.finder import find_centre
from onh_toolkit.eye.images import fit_plane, resample
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Cause
from onh_toolkit.eye.topography import Array, centred_axis, require_valid

CELL_MM = 0.32  # a coefficient of the paper's deepest node: 32 pixels of 10 µm
PAPER_MM, WIDE_MM, WIDE_SCAN_MM = 2.56, 3.84, 5.0  # a wide scan gets the wide field
MAX_PIXELS, MIDDLE_MM = 1024, 0.6
RIM_MM = 1.0  # tilt is judged outside this radius, where damage does not reach


@dataclass(frozen=True)
class Grid:
    """`cells` of 0.32 mm a side, each of 2 ** `levels` pixels. The paper's has 8 and 5.

    centred: on the disc. on_opening, on_outline: by these where a scan has them. A saved model
        keeps the centring that it learnt with.
    corrected: tilt, offset and gain are removed, and the images are blurred against aliasing.
    only: the channels to prepare, if not all.
    """

    cells: int
    levels: int
    centred: bool = True
    on_opening: bool = False
    corrected: bool = True
    only: tuple[str, ...] = ()
    on_outline: bool = False

    @classmethod
    def suiting(
        cls, width_mm: float, pixel_mm: float, field_mm: float | None, levels: int | None
    ) -> Self:
        """Choose a grid as fine as the scans, over the paper's field or a wider one."""
        usual = WIDE_MM if width_mm > WIDE_SCAN_MM else min(0.9 * width_mm, PAPER_MM)
        cells = int((field_mm or usual) / CELL_MM + 0.1)
        fitting = min(round(np.log2(CELL_MM / pixel_mm)), int(np.log2(256 / max(cells, 8))))
        grid = cls(max(cells, 4), levels or max(fitting, 2), on_opening=True, on_outline=True)
        if grid.levels < 1 or grid.size > MAX_PIXELS:
            raise ModelError(f"field_mm and levels must give a grid of 8 to {MAX_PIXELS} pixels")
        return grid

    @property
    def size(self) -> int:
        return self.cells << self.levels

    @property
    def axis(self) -> Array:
        return centred_axis(self.size, CELL_MM / 2**self.levels)

    @cached_property
    def middle(self) -> Array:
        """The pixels that lie inside any disc."""
        return np.hypot(self.axis, self.axis[:, None]) < MIDDLE_MM


@dataclass(frozen=True, eq=False)
class Prepared:
    """images: each channel on the grid. measured: where the depth is not filled in.
    x, y: the columns' and rows' positions in the scan. plane: what was taken from the depth.
    gains: each brightness image's mean.
    """

    images: dict[str, Array]
    measured: Array
    x: Array
    y: Array
    plane: Array
    gains: dict[str, float]

    def image(self, name: str, used: Sequence[str]) -> Array:
        """Give one of the channels used, with their gain taken out."""
        return self.images[name] * self.gain(used) if name in self.gains else self.images[name]

    def gain(self, used: Sequence[str]) -> float:
        """Compute one gain for all the brightness that is used, so that its ratios survive."""
        means = [self.gains[name] for name in used if name in self.gains]
        return len(means) / sum(means) if means else 1.0


def prepare(scan: Scan, grid: Grid, centre: tuple[float, float] | None = None) -> Prepared:
    """Resample a scan's channels on the grid, leaving out any blank one, or raise `ScanError`."""
    field = grid.cells * CELL_MM
    if grid.corrected and scan.width_mm < 0.9 * field:  # the paper pads a small image
        raise ScanError(
            f"the image is {scan.width_mm:.1f} mm across, but {field:.1f} are needed", Cause.SCALE
        )
    x0, y0 = centre or _centre(scan, grid)
    x, y = x0 + grid.axis, y0 - grid.axis
    blur, plane = 0.0, np.zeros(3)
    if grid.corrected:
        blur, plane = 0.3 * (x[1] - x[0]), _rim_plane(scan, x0, y0, grid.axis[-1])
    # Before the holes are filled and the edges repeated, or the tilt would leak through them.
    level = scan.depth - plane_surface(plane, scan.x, scan.y)
    depth, measured = resample(scan, level, x, y, blur)
    require_valid(measured.mean(), "the area about the disc")
    require_valid(measured[grid.middle].mean(), "the middle of the disc")
    images = {"depth": depth}
    others = {
        name: image
        for name, image in scan.channels.items()
        if name != "depth" and (not grid.only or name in grid.only) and not _is_blank(image)
    }
    if others:
        stack, _ = resample(scan, np.array(list(others.values()), np.float32), x, y, blur)
        images |= dict(zip(others, stack, strict=True))
    light = [name for name in images if grid.corrected and channel(name).kind is Kind.BRIGHTNESS]
    gains = {name: float(np.abs(images[name]).mean()) for name in light}
    return Prepared(images, measured, x, y, plane, gains)


def _centre(scan: Scan, grid: Grid) -> tuple[float, float]:
    if scan.outline is not None and not grid.on_outline:
        scan = replace(scan, outline=None)
    if grid.centred:
        with suppress(ScanError):
            return find_centre(scan, grid.on_opening)
    return 0.0, 0.0


def plane_surface(plane: Array, x: Array, y: Array) -> Array:
    """Evaluate the plane (offset, slope in x, slope in y) at the columns x and rows y."""
    return (plane[0] + plane[1] * x) + (plane[2] * y)[:, None]


def _is_blank(image: Array) -> bool:
    sample = image[::3, ::3]
    known = sample[~np.isnan(sample)]
    return known.size < sample.size / 10 or np.ptp(known) == 0


def _rim_plane(scan: Scan, x0: float, y0: float, reach: float) -> Array:
    down, across = (max(1, round(0.06 / pixel)) for pixel in scan.spacing[::-1])
    z = scan.depth[::down, ::across]
    x, y = np.meshgrid(scan.x[::across], scan.y[::down])
    weights = _rim_weights(x - x0, y - y0, reach)
    use = (weights > 0) & ~np.isnan(z)
    return fit_plane(x[use] + 1j * y[use], z[use], weights[use])


def without_rim_plane(images: Array, axis: Array) -> Array:
    """Subtract the rim's plane from (pixels, images), each a flattened square on this axis."""
    x, y = (each.ravel() for each in np.meshgrid(axis, axis))
    terms = np.array([np.ones(len(x)), x, y])
    weighted = terms * _rim_weights(x, y, axis[-1] + (axis[1] - axis[0]) / 2)
    return images - terms.T @ np.linalg.solve(weighted @ terms.T, weighted @ images)


def _rim_weights(x: Array, y: Array, reach: float) -> Array:
    # Soft edges, so that the plane does not jump as the centre moves.
    radius, extent = np.sqrt(x**2 + y**2), np.maximum(np.abs(x), np.abs(y))
    return np.clip((radius - RIM_MM) * 5, 1e-3, 1) * np.clip((reach - extent) * 5, 0, 1)
