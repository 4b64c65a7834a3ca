"""Plain arrays and images, which need their scales from the user."""

import math
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import IO

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.matrix import parse_matrix
from onh_toolkit.io.readers.reading import CUBE_AXES, Reading, flipped, require_bytes
from onh_toolkit.io.text import read_text
from onh_toolkit.scan import FILLER, Array

CLIFF_MM = 0.25  # no retina drops this far in one pixel all along an edge


def read_plain(path: Path, settings: ScanSettings) -> Reading:
    stored, light = read_arrays(path, settings, settings.array or "depth")
    if settings.shape and stored.shape != settings.shape:
        raise ScanError(f"the array has the shape {stored.shape}, not {settings.shape}")
    layouts = {layout.shape: layout for layout in settings.layouts}
    if layouts and stored.shape not in layouts:
        raise ScanError(f"the shape {stored.shape} is not {' or '.join(map(str, layouts))}")
    layout = layouts.get(stored.shape, settings)
    dx, dy = settings.pixel_x_mm or settings.pixel_mm, settings.pixel_y_mm or settings.pixel_mm
    if dx is None or dy is None:
        raise ScanError("the scale is never guessed: give pixel_mm, or pixel_x_mm and pixel_y_mm")
    if (dz := layout.depth_mm) is None:
        raise ScanError("the scale is never guessed: give depth_mm, the mm per stored unit")

    axes = layout.axes
    if stored.ndim == 2:
        axes = tuple(axis for axis in axes if axis != "depth")
    if stored.ndim not in (2, 3) or sorted(axes) != sorted(CUBE_AXES[-stored.ndim :]):
        raise ScanError(f"an array of the shape {stored.shape} cannot have the axes {axes}")
    order = [axes.index(axis) for axis in CUBE_AXES[-stored.ndim :]]
    values = flipped(stored.transpose(order), settings.flip)
    if stored.ndim == 3:
        return Reading(values[:: 1 if dz > 0 else -1], (dx, dy, abs(dz)))
    if light is not None:
        light = flipped(light.transpose(order), settings.flip)
    depth = _depths(values, dz, settings.missing)
    return Reading(depth, (dx, dy), "unspecified", reflectance=light)


def read_arrays(path: Path, settings: ScanSettings, name: str) -> tuple[Array, Array | None]:
    """The file's array (the one of this name, if it has several), and any named reflectance."""
    suffix, light = path.suffix.lower(), None
    if suffix in BUNDLES:
        values, light = BUNDLES[suffix](path, name)
    elif suffix in SINGLES and not (settings.dtype and suffix == ".dat"):
        values = SINGLES[suffix](path)
    elif settings.dtype and settings.shape:
        values = _raw(path, settings.dtype, settings.shape)
    else:
        raise ScanError(
            f"the format {suffix!r} is unknown: use {', '.join([*SINGLES, *BUNDLES])}, .vol, .xml "
            "or .img, or for a headerless file give its `shape` and `dtype`"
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
        if max(16, 0.002 * filled.size) < filled.sum() < 0.7 * filled.size:
            across = np.diff(values, axis=1)[np.diff(filled, axis=1)]
            steps = np.abs(np.append(across, np.diff(values, axis=0)[np.diff(filled, axis=0)]))
            if np.sum(steps * abs(depth_mm) > CLIFF_MM) > np.isfinite(steps).sum() / 2 > 0:
                raise ScanError(
                    f"the value {extreme:g} fills {filled.mean():.1%} of the image, far from the "
                    f"surface round it: if it marks no data, give `missing: {extreme:g}`; "
                    f"if not, is depth_mm ({depth_mm:g}) the mm per stored unit (0.001 for µm)?"
                )
    return values * depth_mm


def _npy_stream(stream: IO[bytes], size: int) -> Array:
    npy = np.lib.format
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise ScanError("the file holds pickled objects, which are never loaded: save numbers")
    limits.check_shape(shape, dtype.itemsize)
    require_bytes(size, stream.tell() + math.prod(shape) * dtype.itemsize, f"the shape {shape}")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _npy(path: Path) -> Array:
    with path.open("rb") as stream:
        return _npy_stream(stream, path.stat().st_size)


def _npz(path: Path, name: str) -> tuple[Array, Array | None]:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

        def load(name: str) -> Array:
            with archive.open(members[name]) as stream:
                return _npy_stream(stream, members[name].file_size)

        return _picked(members, name, load)


def _mat(path: Path, name: str) -> tuple[Array, Array | None]:
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(path)[0] == 2:
        raise ScanError("MATLAB's -v7.3 format is not read: save the file with -v7")
    shapes = {
        name: shape
        for name, shape, kind in whosmat(path)
        if min(shape[:2]) > 1 and (kind in ("double", "single") or "int" in kind)
    }

    def load(name: str) -> Array:
        limits.check_shape(shapes[name])
        return loadmat(path, variable_names=[name])[name]

    return _picked(shapes, name, load)


def _picked(
    names: Collection[str], name: str, load: Callable[[str], Array]
) -> tuple[Array, Array | None]:
    others = [other for other in names if other != "reflectance"]
    if name not in names and (len(others) != 1 or name not in ("depth", "reflectance")):
        raise ScanError(f"the file's arrays are {list(names)}: name the right one with `array`")
    light = load("reflectance") if "reflectance" in names else None
    return load(name if name in names else others[0]), light


def _picture(path: Path) -> Array:
    from PIL import Image

    try:
        image = Image.open(path, formats=["PNG", "TIFF", "BMP"])
    except Image.DecompressionBombError as error:
        raise ScanError(f"too large: {error}") from None
    with image:
        limits.check_shape(image.size)
        if getattr(image, "n_frames", 1) > 1:
            raise ScanError("a stack of this kind is not read: save it as an uncompressed TIFF")
        return _grey(np.asarray(image.convert("RGBA") if image.mode in ("P", "LA") else image))


def _tiff(path: Path) -> Array:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        limits.check_shape(series.shape, series.dtype.itemsize)
        if series.keyframe.compression == tifffile.COMPRESSION.LZW:  # tifffile has no such codec
            return _picture(path)
        values = series.asarray()
    return _grey(np.moveaxis(values, series.axes.index("S"), -1)) if "S" in series.axes else values


def _grey(pixels: Array) -> Array:
    if pixels.ndim == 2:
        return pixels
    if (pixels[..., :3] != pixels[..., :1]).any():
        raise ScanError("a colour picture holds no depths: export the values as grey levels")
    opaque = pixels[..., 3] > 0 if pixels.shape[-1] == 4 else True
    return np.where(opaque, pixels[..., 0], np.nan)


def _raw(path: Path, dtype: str, shape: tuple[int, ...]) -> Array:
    try:
        item = np.dtype(dtype)
    except TypeError:
        raise ScanError(f"unknown dtype {dtype!r}: try uint8, int16, float32 or '>u2'") from None
    limits.check_shape(shape, item.itemsize)
    require_bytes(path.stat().st_size, math.prod(shape) * item.itemsize, f"{shape} of {dtype}")
    return np.fromfile(path, item).reshape(shape)


def _text(path: Path) -> Array:
    return parse_matrix(read_text(path))


BUNDLES = {".npz": _npz, ".mat": _mat}
SINGLES = {
    ".npy": _npy,
    **dict.fromkeys([".txt", ".csv", ".tsv", ".asc", ".dat"], _text),
    **dict.fromkeys([".png", ".bmp"], _picture),
    **dict.fromkeys([".tif", ".tiff"], _tiff),
}
