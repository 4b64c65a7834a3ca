"""Depth maps, layers and volumes in files that state no scale of their own."""

import math
import re
from pathlib import Path

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import FILLER, Array
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ARRANGEMENT, ScanSettings
from onh_toolkit.io.names import side_in_name
from onh_toolkit.io.numbers import parse_matrix
from onh_toolkit.io.readers.base import STACK_AXES, about, macula_error, raster_lines, upright
from onh_toolkit.io.readers.bundles import BUNDLES, read_bundle, read_npy
from onh_toolkit.io.readers.pictures import JPEGS, LOSSLESS, read_picture
from onh_toolkit.io.text import naming, read_text
from onh_toolkit.oct.faults import require_thickness

TEXTS = (".txt", ".csv", ".tsv", ".asc", ".dat")
MIN_PATCH_PIXELS, MIN_PATCH, MAX_PATCH = 16, 0.002, 0.7  # the last two are shares of the image
CLIFF_MM = 0.25  # no retina drops this far in one pixel all along an edge
CIRRUS_SHAPE, CIRRUS_SCALES = (200, 1024, 200), {"pixel_mm": 6 / 200, "depth_mm": 2 / 1024}


def from_array(
    stored: Array, settings: ScanSettings, eye: str | None = None, **beside: Array
) -> Scan:
    """Turn and scale a volume, or a depth map with the reflectance and layers `beside` it."""
    axes, depth_mm = settings.axes, settings.depth_mm
    if layouts := {layout.shape: layout for layout in settings.layouts}:
        settings.refuse(["axes", "depth_mm"], "each of the `layouts` has its own")
        if stored.shape not in layouts:
            raise ScanError(f"the shape {stored.shape} is not {' or '.join(map(str, layouts))}")
        axes, depth_mm = layouts[stored.shape].axes, layouts[stored.shape].depth_mm
    dx, dy = settings.pixel_x_mm or settings.pixel_mm, settings.pixel_y_mm or settings.pixel_mm
    if dx is None or dy is None:
        raise ScanError("the scale is never guessed: give pixel_mm, or pixel_x_mm and pixel_y_mm")
    if depth_mm is None:
        raise ScanError("the scale is never guessed: give depth_mm, the mm per stored unit")
    if stored.ndim == 3:
        settings.refuse(["missing", "reflectance"], "a volume holds brightness, not depths")
        cube = upright(stored, axes, settings.flip)[:: int(np.sign(depth_mm))]
        return Scan.from_volume(cube, (dx, dy, abs(depth_mm)), **about(settings, eye))

    if settings.reflectance:
        beside["reflectance"] = read_reflectance(settings)
    maps = {name: upright(each, axes, settings.flip) for name, each in beside.items()}
    light, maps["ilm"] = maps.pop("reflectance", None), upright(stored, axes, settings.flip)
    layers = {name: _depths(each, depth_mm, settings.missing) for name, each in maps.items()}
    if len(layers) == 1:
        given = about(settings, eye, "unspecified")
        return Scan.from_arrays(layers["ilm"], (dx, dy), reflectance=light, **given)
    for name, layer in layers.items():
        if layer.shape == maps["ilm"].shape and np.sum(layer < layers["ilm"]) > layer.size / 2:
            raise ScanError(f"{name} lies above ilm: is it a thickness, or depth_mm's sign wrong?")
    (rows, columns), given = maps["ilm"].shape, about(settings, eye)
    lines = raster_lines(rows, columns, dx, dy)
    scan = Scan.from_bscans(None, lines, abs(depth_mm), layers=layers, reflectance=light, **given)
    if "bm" in scan.layers:
        require_thickness(float(np.nanmedian(scan.channels["thickness"])))
    return scan


def read_reflectance(settings: ScanSettings) -> Array:
    """Read the image that `reflectance` names, as it is stored."""
    path = Path(str(settings.reflectance))
    with naming(f"its reflectance image {path.name} cannot be read"):
        limits.check_file(path, limits.MAX_SCAN_BYTES)
        is_jpeg = path.suffix.lower() in JPEGS
        return read_picture(path) if is_jpeg else read_stored(path, settings, "reflectance")[0]


def read_stored(path: Path, settings: ScanSettings, name: str) -> tuple[Array, dict[str, Array]]:
    """Read the file's array (that of this name, if it has several), and those that go with it."""
    suffix, beside = path.suffix.lower(), dict[str, Array]()
    if suffix in BUNDLES:
        values, beside = read_bundle(path, name)
    elif suffix == ".npy":
        values = read_npy(path.open("rb"), path.stat().st_size)
    elif suffix in LOSSLESS:
        values = read_picture(path)
    elif suffix in TEXTS and not (settings.dtype and suffix == ".dat"):
        values = parse_matrix(read_text(path))
    elif (dtype := settings.dtype) and (shape := settings.shape):
        values = _headerless(path, dtype, shape, f"{shape} of {dtype}")
    else:
        known = ", ".join([".npy", *BUNDLES, *TEXTS, *LOSSLESS, ".vol", ".xml", ".img", ".dcm"])
        raise ScanError(f"the format is none of {known}: if headerless, give `shape` and `dtype`")
    if values.dtype.kind not in "uif":
        raise ScanError(f"the array holds {values.dtype} values, not real numbers")
    return values.squeeze(), beside


def _depths(stored: Array, depth_mm: float, missing: tuple[float, ...]) -> Array:
    """Scale a map to mm, with NaN where it is missing. Refuse a filler that is not declared."""
    # A code such as -999.9 must be rounded as the file's own floats were.
    with np.errstate(over="ignore"):
        codes = np.array(missing, stored.dtype if stored.dtype.kind == "f" else float)
    values = stored.astype(float)
    values[np.isin(stored, codes) | (np.abs(values) >= FILLER)] = np.nan
    for extreme in (np.fmin.reduce(values, None), np.fmax.reduce(values, None)):
        patch = values == extreme
        is_patch = patch.sum() > MIN_PATCH_PIXELS and MIN_PATCH < patch.mean() < MAX_PATCH
        edge = np.concatenate([np.diff(values, axis=at)[np.diff(patch, axis=at)] for at in (0, 1)])
        if is_patch and np.sum(np.abs(edge * depth_mm) > CLIFF_MM) > np.isfinite(edge).sum() / 2:
            raise ScanError(
                f"the value {extreme:g} fills {patch.mean():.1%} of the image, far from the "
                f"surface round it: if it marks no data, give `missing: {extreme:g}`; "
                f"if not, is depth_mm ({depth_mm:g}) the mm per stored unit (0.001 for µm)?"
            )
    return values * depth_mm


def _headerless(path: Path, dtype: str, shape: tuple[int, ...], content: str) -> Array:
    size = np.dtype(dtype).itemsize
    limits.check_shape(shape, size)
    limits.check_length(path.stat().st_size, math.prod(shape) * size, content)
    return np.fromfile(path, dtype).reshape(shape)


def read_cirrus(path: Path, settings: ScanSettings) -> Scan:
    """Read a Zeiss Cirrus Optic Disc Cube, whose name tells the eye and the kind of scan."""
    name = path.stem.lower()
    if "macula" in name:
        raise macula_error("its name says so")
    stored = _headerless(path, "uint8", CIRRUS_SHAPE, "a Cirrus 200 x 200 cube")
    if not re.search("optic.?disc", name) and settings.centre != "disc":
        raise ScanError("the name does not say Optic Disc: if it is no macula, give `centre: disc`")
    if settings.flip is None:
        raise ScanError(
            "Cirrus exports differ in the direction of their axes: give `flip` as none or any of "
            "[depth, rows, columns], and look at the result with `onh check`"
        )
    settings.refuse(ARRANGEMENT, "a Cirrus cube has one layout")
    return from_array(stored, settings.over(axes=STACK_AXES, **CIRRUS_SCALES), side_in_name(name))
