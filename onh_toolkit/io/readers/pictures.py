"""TIFF, PNG, BMP and JPEG as grey levels, at their full depth and the way up that viewers show."""

from pathlib import Path
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.topography import Array
from onh_toolkit.io import limits

LOSSLESS = (".png", ".bmp", ".tif", ".tiff")
JPEGS = (".jpg", ".jpeg")  # too coarse for depths
PALETTE, ORIENTATION_TAG = 3, 274  # as the TIFF standard numbers them
# For each of its values, the axes to reverse once 5 to 8 have swapped rows and columns.
REVERSED = {2: (-1,), 3: (-2, -1), 4: (-2,), 6: (-1,), 7: (-2, -1), 8: (-2,)}


def read_picture(path: Path) -> Array:
    """Read an image[row, column], or a TIFF's stack of them. Transparent pixels are NaN."""
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM")
    values, orientation = _tiff(path) if is_tiff else _single_image(path)
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(-2, -1)
    return np.flip(values, REVERSED.get(orientation, ()))


def _single_image(path: Path) -> tuple[Array, int]:
    import imagecodecs
    from PIL import Image

    try:
        image = Image.open(path, formats=["PNG", "BMP", "JPEG"])
    except Image.DecompressionBombError as error:
        raise ScanError(f"too large: {error}") from None
    with image:
        limits.check_shape(image.size)
        if getattr(image, "n_frames", 1) > 1:
            raise ScanError("an animation is not read: save the stack as a TIFF")
        pixels = np.asarray(image.convert("RGBA") if image.mode in ("P", "CMYK") else image)
        if image.format == "PNG" and (pixels.ndim > 2 or image.has_transparency_data):
            pixels = imagecodecs.png_decode(path.read_bytes())  # Pillow keeps 8 bits of 16
        values = pixels if pixels.ndim == 2 else _grey(pixels)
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
        stacks = [_tiff_series(each) for each in parts]
        orientation = int(first.tags.valueof(ORIENTATION_TAG, 1))
    if len(stacks) == 1:
        return stacks[0], orientation
    return np.concatenate([each.reshape(-1, *each.shape[-2:]) for each in stacks]), orientation


def _tiff_series(series: Any) -> Array:
    values = series.asarray()
    if series.keyframe.photometric == PALETTE:
        palette = series.keyframe.colormap.T
        is_widened = palette.max() > 255 and values.dtype == np.uint8  # to the 16 bits of a TIFF
        return _grey((palette >> 8 if is_widened else palette)[values])
    if "S" in series.axes:
        return _grey(np.moveaxis(values, series.axes.index("S"), -1))
    return values


def _grey(pixels: Array) -> Array:
    """Make one channel of grey or of equal red, green and blue, with or without opacity."""
    has_opacity = pixels.shape[-1] in (2, 4)
    colours = pixels[..., :-1] if has_opacity else pixels
    grey = colours[..., 0]
    shown = pixels[..., -1] > 0 if has_opacity else np.ones(grey.shape, bool)
    if (np.ptp(colours, axis=-1)[shown] > 0).any():
        raise ScanError("a colour picture holds no depths: export grey levels with no markings")
    return grey if shown.all() else np.where(shown, grey, np.nan)
