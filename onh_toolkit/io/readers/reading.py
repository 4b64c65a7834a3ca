"""What the readers return, and the rules that they share. Nothing else in a header leaves them."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Array
from onh_toolkit.eye.status import Cause

CUBE_AXES = ("depth", "rows", "columns")
STACK_AXES = ("rows", "depth", "columns")  # one B-scan after another
Fundus = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Grid:
    """An image or a volume as the camera saw it.

    values, spacing: depths in mm with (dx, dy), or a cube[depth, row, column] with (dx, dy, dz).
    eye: the side, if the file tells it.
    """

    values: Array
    spacing: Any
    eye: str | None = None
    reflectance: Array | None = None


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
    """An array with these axes as an image[row, column] or a cube[depth, row, column], flipped."""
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
    """The (count, 2, 2) ends of level B-scans, from the top down."""
    lines = np.zeros((count, 2, 2))
    lines[:, 1, 0] = (width - 1) * dx
    lines[..., 1] = -dy * np.arange(count)[:, None]
    return lines


def fundus_scale(ends: Array, width: int, pixel_mm: float) -> float:
    """The mm in a pixel of a fundus image, from the (n, 2, 2) ends on it of straight B-scans."""
    length = np.median(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1))
    if not length > 0:
        raise ScanError("the B-scans have no positions: each starts where it ends")
    return float((width - 1) * pixel_mm / length)


def fundus(image: Array, pixel_mm: tuple[float, float], corner: Any = (0, 0)) -> Fundus:
    """An image's brightness at x and y in mm, with y up and its first pixel at `corner`."""
    from scipy.ndimage import map_coordinates

    def brightness(x: Array, y: Array) -> Array:
        row, column = (corner[1] - y) / pixel_mm[1], (x - corner[0]) / pixel_mm[0]
        values = map_coordinates(image, [row, column], float, order=1, mode="nearest")
        height, width = image.shape
        inside = (row >= -0.5) & (row <= height - 0.5) & (column >= -0.5) & (column <= width - 0.5)
        return np.where(inside, values, np.nan)

    return brightness


def refuse_macula(is_macula: bool, evidence: str) -> None:
    """Raise if `is_macula`, giving the evidence."""
    if is_macula:
        raise ScanError(
            f"this is a scan of the macula, not of the optic disc: {evidence}", Cause.NO_DISC
        )


def require_bytes(found: int, expected: int, of: str) -> None:
    """Raise unless a file has the size that its content takes."""
    if found != expected:
        fault = "truncated" if found < expected else "too long"
        raise ScanError(f"the file is {fault}: it has {found:,} bytes, but {of} takes {expected:,}")


def from_extra(module: str, purpose: str) -> Any:
    """A module of the extra `devices`, or an error that says how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ScanError(
            f'reading {purpose} needs the extra `devices`: run pip install ".[devices]" in the '
            f"toolkit's folder, or pip install {module.split('.')[0]}"
        ) from None
