"""Plain arrays and images, which need their scales from the user."""

import math
from pathlib import Path

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import FILLER, Array
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.matrix import parse_matrix
from onh_toolkit.io.readers.bundles import BUNDLES, read_bundle, read_npy
from onh_toolkit.io.readers.pictures import JPEGS, LOSSLESS, read_picture
from onh_toolkit.io.readers.reading import Grid, require_bytes, upright
from onh_toolkit.io.text import read_text

TEXTS = (".txt", ".csv", ".tsv", ".asc", ".dat")
CLIFF_MM = 0.25  # no retina drops this far in one pixel all along an edge


def read_plain(path: Path, settings: ScanSettings) -> Grid:
    """A depth map or a volume."""
    stored, light = read_arrays(path, settings, settings.array or "depth")
    if settings.shape and stored.shape != settings.shape:
        raise ScanError(f"the array has the shape {stored.shape}, not {settings.shape}")
    layouts = {layout.shape: layout for layout in settings.layouts}
    if layouts and stored.shape not in layouts:
        raise ScanError(f"the shape {stored.shape} is not {' or '.join(map(str, layouts))}")
    layout = layouts.get(stored.shape, settings)
    return on_grid(stored, layout.axes, layout.depth_mm, settings, light)


def on_grid(
    stored: Array,
    axes: tuple[str, ...],
    depth_mm: float | None,
    settings: ScanSettings,
    light: Array | None = None,
) -> Grid:
    """An array with these axes, turned and scaled as the settings say."""
    dx, dy = settings.pixel_x_mm or settings.pixel_mm, settings.pixel_y_mm or settings.pixel_mm
    if dx is None or dy is None:
        raise ScanError("the scale is never guessed: give pixel_mm, or pixel_x_mm and pixel_y_mm")
    if depth_mm is None:
        raise ScanError("the scale is never guessed: give depth_mm, the mm per stored unit")
    values = upright(stored, axes, settings.flip)
    if stored.ndim == 3:
        return Grid(values if depth_mm > 0 else values[::-1], (dx, dy, abs(depth_mm)))
    depth = _depths(values, depth_mm, settings.missing)
    light = None if light is None else upright(light, axes, settings.flip)
    return Grid(depth, (dx, dy), reflectance=light)


def read_reflectance(settings: ScanSettings) -> Array:
    """The image that `reflectance` names, as it is stored."""
    path = Path(str(settings.reflectance))
    try:
        limits.check_file(path, limits.MAX_SCAN_BYTES)
        if path.suffix.lower() in JPEGS:
            return read_picture(path)
        return read_arrays(path, settings, "reflectance")[0]
    except Exception as error:  # each library has its own errors for a broken file
        raise ScanError(f"its reflectance image {path.name} cannot be read: {error}") from error


def read_arrays(path: Path, settings: ScanSettings, name: str) -> tuple[Array, Array | None]:
    """The file's array (the one of this name, if it has several), and any named reflectance."""
    suffix, light = path.suffix.lower(), None
    if suffix in BUNDLES:
        values, light = read_bundle(path, name)
    elif suffix == ".npy":
        values = read_npy(path)
    elif suffix in LOSSLESS:
        values = read_picture(path)
    elif suffix in TEXTS and not (settings.dtype and suffix == ".dat"):
        values = parse_matrix(read_text(path))
    elif settings.dtype and settings.shape:
        values = _raw(path, settings.dtype, settings.shape)
    else:
        known = ", ".join([".npy", *BUNDLES, *TEXTS, *LOSSLESS, ".vol", ".xml", ".img", ".dcm"])
        raise ScanError(
            f"the format {suffix!r} is unknown: use {known}, or for a headerless file give its "
            "`shape` and `dtype`"
        )
    if values.dtype.kind not in "uif":
        raise ScanError(f"the array holds {values.dtype} values, not real numbers")
    return values.squeeze(), light


def _depths(stored: Array, depth_mm: float, missing: tuple[float, ...]) -> Array:
    # A code such as -999.9 must be rounded as the file's own floats were.
    with np.errstate(over="ignore"):
        codes = np.array(missing, stored.dtype if stored.dtype.kind == "f" else float)
    values = stored.astype(float)
    values[np.isin(stored, codes) | (np.abs(values) >= FILLER)] = np.nan
    for extreme in (np.fmin.reduce(values, None), np.fmax.reduce(values, None)):
        filled = values == extreme
        is_patch = max(16, 0.002 * filled.size) < filled.sum() < 0.7 * filled.size
        if is_patch and _ends_in_cliff(filled, values * depth_mm):
            raise ScanError(
                f"the value {extreme:g} fills {filled.mean():.1%} of the image, far from the "
                f"surface round it: if it marks no data, give `missing: {extreme:g}`; "
                f"if not, is depth_mm ({depth_mm:g}) the mm per stored unit (0.001 for µm)?"
            )
    return values * depth_mm


def _ends_in_cliff(patch: Array, depth: Array) -> bool:
    steps = np.concatenate([np.diff(depth, axis=at)[np.diff(patch, axis=at)] for at in (0, 1)])
    return bool(np.sum(np.abs(steps) > CLIFF_MM) > np.isfinite(steps).sum() / 2)


def _raw(path: Path, dtype: str, shape: tuple[int, ...]) -> Array:
    try:
        item = np.dtype(dtype)
    except TypeError:
        raise ScanError(f"unknown dtype {dtype!r}: try uint8, int16, float32 or '>u2'") from None
    limits.check_shape(shape, item.itemsize)
    require_bytes(path.stat().st_size, math.prod(shape) * item.itemsize, f"{shape} of {dtype}")
    return np.fromfile(path, item).reshape(shape)
