"""What the readers share: axes, sides, and the step from B-scans to a `Scan`."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Scan, parse_eye
from onh_toolkit.eye.status import Cause
from onh_toolkit.eye.topography import Array
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.outlines import read_outline

CUBE_AXES = ("depth", "rows", "columns")
STACK_AXES = ("rows", "depth", "columns")  # one B-scan after another
Fundus = Callable[[Array, Array], Array]  # the brightness at x and y in mm


def about(settings: ScanSettings, eye: str | None, modality: str = "oct") -> dict[str, Any]:
    """Settle a scan's side, modality and outline. `eye` is the side that its file states."""
    try:
        sides = {parse_eye(side) for side in (settings.eye, eye) if side}
    except ScanError as error:
        raise ScanError(f"{error}; a manifest maps other spellings under `eyes`") from None
    if not sides:
        raise ScanError("the eye is blank: give its side, right (OD, R) or left (OS, L), as `eye`")
    if len(sides) > 1:
        raise ScanError(f"the eye is given as {settings.eye}, but the file says {eye}")
    outline = read_outline(settings)
    return {"eye": sides.pop(), "modality": settings.modality or modality, "outline": outline}


def from_bscans(
    images: Array | None,
    lines: Array,
    depth_mm: float,
    settings: ScanSettings,
    eye: str | None = None,
    layers: Mapping[str, Array] | None = None,
    light: Fundus | Array | None = None,
) -> Scan:
    """Apply `flip` and a negative `depth_mm`, and call `Scan.from_bscans`."""
    flip = settings.flip or ()
    if "depth" in flip and layers:
        raise ScanError("a layer's depth has one direction: remove depth from `flip`")
    if images is not None and ("depth" in flip) != (depth_mm < 0):
        images = images[:, ::-1]
    if light is None:
        settings.refuse(["reflectance"], "only `positions` can place a fundus image on B-scans")
    right, up = (-1 if axis in flip else 1 for axis in ("columns", "rows"))
    flipped = (lambda x, y: light(right * x, up * y)) if callable(light) else light
    given: dict[str, Any] = about(settings, eye) | {"layers": layers, "reflectance": flipped}
    return Scan.from_bscans(images, lines * (right, up), abs(depth_mm), **given)


def fundus(image: Array, dx: float, dy: float) -> Fundus:
    """Place a fundus image with its first pixel at the origin and y up. It is NaN outside."""
    from scipy.interpolate import RegularGridInterpolator

    axes = -dy * np.arange(len(image)), dx * np.arange(image.shape[1])
    brightness = RegularGridInterpolator(axes, image.astype(float), bounds_error=False)
    return lambda x, y: brightness((y, x))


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
        advice = f"pip install {module.split('.')[0]}, or the toolkit's extra `devices`"
        raise ScanError(f"reading {purpose} needs one more package: {advice}") from None
