"""TIFF, PNG, BMP and JPEG as grey levels, at their full depth and the way up that viewers show."""

from pathlib import Path
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Array
from onh_toolkit.io import limits
from onh_toolkit.io.readers.reading import from_extra

LOSSLESS = (".png", ".bmp", ".tif", ".tiff")
JPEGS = (".jpg", ".jpeg")  # too coarse for depths
ORIENTATION_TAG = 274
# For each of its values, the axes to reverse once 5 to 8 have swapped rows and columns.
REVERSED = {2: (-1,), 3: (-2, -1), 4: (-2,), 6: (-1,), 7: (-2, -1), 8: (-2,)}


def read_picture(path: Path) -> Array:
    """An image[row, column], or a TIFF's stack of them. Transparent pixels are NaN."""
    with path.open("rb") as file:
        start = file.read(26)
    values, orientation = _tiff(path) if start[:2] in (b"II", b"MM") else _other(path, start)
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(-2, -1)
    return np.flip(values, REVERSED.get(orientation, ()))


def _other(path: Path, start: bytes) -> tuple[Array, int]:
    from PIL import Image

    try:
        image = Image.open(path, formats=["PNG", "BMP", "JPEG"])
    except Image.DecompressionBombError as error:
        raise ScanError(f"too large: {error}") from None
    with image:
        limits.check_shape(image.size)
        if getattr(image, "n_frames", 1) > 1:
            raise ScanError("an animation is not read: save the stack as a TIFF")
        if image.format == "PNG" and start[24] == 16 and len(image.getbands()) > 1:
            # Pillow would keep only each sample's upper byte.
            codecs = from_extra("imagecodecs", "a 16-bit PNG of several channels")
            pixels = codecs.png_decode(path.read_bytes())
        elif image.mode in ("P", "PA", "CMYK"):
            pixels = np.asarray(image.convert("RGBA"))
        else:
            pixels = np.asarray(image)
        values = pixels if pixels.ndim == 2 else _grey(pixels)
        if image.mode != "P" and (clear := image.info.get("transparency")) is not None:
            values = np.where(values == np.max(clear), np.nan, values)
        return values, image.getexif().get(ORIENTATION_TAG, 1)


def _tiff(path: Path) -> tuple[Array, int]:
    import tifffile

    with tifffile.TiffFile(path) as file:
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if any(file.filehandle.read(file.tiff.offsetsize)):  # tifffile would only log this
            raise ScanError("the file is truncated: its last page points to another")
        # Pages that were written one by one are each a series. Thumbnails are left out.
        parts = [each for each in file.series if not each.keyframe.is_reduced] or file.series
        first = parts[0].keyframe
        if len(shapes := {each.keyframe.shape for each in parts}) > 1:
            raise ScanError(f"the pages differ in shape ({sorted(shapes)}): save the scan alone")
        pages = sum(each.size for each in parts) // first.size
        limits.check_shape((pages, *first.shape), parts[0].dtype.itemsize)
        if first.compression not in tifffile.TIFF.DECOMPRESSORS:
            name = getattr(first.compression, "name", first.compression)
            from_extra("imagecodecs", f"a TIFF compressed with {name}")
            raise ScanError(f"the compression {name} is not read: save the TIFF uncompressed")
        stacks = [_tiff_series(each) for each in parts]
        orientation = int(first.tags.valueof(ORIENTATION_TAG, 1))
    if len(stacks) == 1:
        return stacks[0], orientation
    return np.concatenate([each.reshape(-1, *each.shape[-2:]) for each in stacks]), orientation


def _tiff_series(series: Any) -> Array:
    values = series.asarray()
    if series.keyframe.photometric == 3:  # numbers in a palette
        palette = series.keyframe.colormap.T
        if palette.max() > 255 and values.dtype == np.uint8:
            palette = (palette >> 8).astype(np.uint8)  # always stored in 16 bits
        return _grey(palette[values])
    if "S" in series.axes:
        return _grey(np.moveaxis(values, series.axes.index("S"), -1))
    return values


def _grey(pixels: Array) -> Array:
    """From grey or red, green and blue, with or without opacity, along the last axis."""
    has_opacity = pixels.shape[-1] in (2, 4)
    colours = pixels[..., :-1] if has_opacity else pixels
    grey = colours[..., 0]
    shown = pixels[..., -1] > 0 if has_opacity else np.ones(grey.shape, bool)
    if (np.ptp(colours, axis=-1)[shown] > 0).any():
        raise ScanError(
            "a colour picture holds no depths or brightness: export the values as grey levels, "
            "with nothing drawn on them"
        )
    return grey if shown.all() else np.where(shown, grey, np.nan)
