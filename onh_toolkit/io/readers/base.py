"""What the readers return, and the rules that they share. Nothing else in a header leaves them."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.status import Cause
from onh_toolkit.eye.topography import Array

CUBE_AXES = ("depth", "rows", "columns")
STACK_AXES = ("rows", "depth", "columns")  # one B-scan after another


@dataclass(frozen=True)
class Gridded:
    """An image or a volume as the camera saw it.

    values, spacing: depths in mm with (dx, dy), or a cube[depth, row, column] with (dx, dy, dz).
    eye: the side, if the file tells it.
    """

    values: Array
    spacing: Any
    eye: str | None = None
    reflectance: Array | None = None


@dataclass(frozen=True)
class Fundus:
    """A fundus image, with y up and its first pixel at `corner`."""

    image: Array
    pixel_mm: tuple[float, float]
    corner: tuple[float, float] = (0, 0)

    def at(self, x: Array, y: Array) -> Array:
        """Interpolate the brightness at points in mm. It is NaN outside the image."""
        from scipy.ndimage import map_coordinates

        (left, top), (dx, dy), (height, width) = self.corner, self.pixel_mm, self.image.shape
        row, column = (top - y) / dy, (x - left) / dx
        values = map_coordinates(self.image, [row, column], float, order=1, mode="nearest")
        inside = (row >= -0.5) & (row <= height - 0.5) & (column >= -0.5) & (column <= width - 0.5)
        return np.where(inside, values, np.nan)


@dataclass(frozen=True)
class Sections:
    """B-scans and their places, as `Scan.from_bscans` takes them, before any `flip`.

    may_be_macula: whether the file does not say what it shows, though it has the layers to tell.
    """

    images: Array | None
    lines: Array
    depth_mm: float
    layers: Mapping[str, Array] = field(default_factory=dict)
    eye: str | None = None
    reflectance: Fundus | None = None
    may_be_macula: bool = False


def upright(stored: Array, axes: tuple[str, ...], flip: tuple[str, ...] | None = None) -> Array:
    """Turn an array with these axes into an image[row, column] or cube[depth, row, column]."""
    wanted: tuple[str, ...] = CUBE_AXES
    if stored.ndim == 2:
        wanted, axes = CUBE_AXES[1:], tuple(axis for axis in axes if axis != "depth")
    if stored.ndim != len(wanted) or sorted(axes) != sorted(wanted):
        raise ScanError(f"an array of the shape {stored.shape} cannot have the axes {axes}")
    if stored.ndim == 2 and "depth" in (flip or ()):
        raise ScanError("only a volume's depth can be flipped: for heights, make depth_mm negative")
    turned = stored.transpose([axes.index(axis) for axis in wanted])
    return np.flip(turned, tuple({wanted.index(axis) for axis in flip or ()}))


def raster_lines(count: int, width: int, dx: float, dy: float) -> Array:
    """Lay out the (count, 2, 2) ends of level B-scans, from the top down."""
    return np.array([[(0, -dy * row), ((width - 1) * dx, -dy * row)] for row in range(count)])


def fundus_scale(ends: Array, width: int, pixel_mm: float) -> float:
    """Compute a fundus image's mm per pixel from the (n, 2, 2) ends of B-scans on it."""
    length = np.median(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1))
    if not length > 0:
        raise ScanError("the B-scans have no positions: each starts where it ends")
    return float((width - 1) * pixel_mm / length)


def macula_error(evidence: str, is_certain: bool = True) -> ScanError:
    """Make the error for a scan of the macula."""
    advice = "" if is_certain else " (if it does show the disc, give `centre: disc`)"
    message = f"this is a scan of the macula, not of the optic disc: {evidence}{advice}"
    return ScanError(message, Cause.NO_DISC)


def from_extra(module: str, purpose: str) -> Any:
    """Import a module of the extra `devices`, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ScanError(
            f'reading {purpose} needs the extra `devices`: run pip install ".[devices]" in the '
            f"toolkit's folder, or pip install {module.split('.')[0]}"
        ) from None
