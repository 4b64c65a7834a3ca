"""Heidelberg Spectralis .vol, raster or radial: the device's own ILM, and its fundus image."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.readers.reading import Reading, refuse_macula, require_bytes
from onh_toolkit.scan import FILLER, Array, centred_axis

HEADER_BYTES = 2048
# Version; A-scans, B-scans and depth samples; the fundus image's size; pattern; B-scan header.
HEADER = struct.Struct("<12s3I24x2I40xiI")
NOT_MAPS = {1: "a single line scan", 2: "a circle scan"}
RADIAL = 5
RADIAL_PIXELS = 384
LEAST_BSCANS = 6
ILM, BRUCH = 0, 1


def read_spectralis(path: Path, settings: ScanSettings) -> Reading:
    vol = _parse(path)
    # Positions are mm on the fundus image: x to the right, y down.
    starts = np.array([(bscan.start_x, bscan.start_y) for bscan in vol.bscans])
    ends = np.array([(bscan.end_x, bscan.end_y) for bscan in vol.bscans])
    lengths = np.linalg.norm(ends - starts, axis=1, keepdims=True)
    if not (lengths > 0).all():
        raise ScanError("the B-scans have no positions")
    # The first and last A-scan may lie up to a pixel inside those ends.
    spare = np.clip(1 - vol.scale_x * (vol.size_x - 1) / lengths, 0, 2 / vol.size_x)
    inset = (ends - starts) * spare / 2
    place = _radial if vol.scan_pattern == RADIAL else _raster
    points, spacing, regrid = place(starts + inset, ends - inset, vol.size_x)

    depth = regrid(_layer(vol, ILM))
    if np.isnan(depth).all():
        raise ScanError("the file has no ILM: segment the scan in HEYEX and export it again")
    if settings.centre != "disc":
        refuse_macula(
            _has_fovea(regrid(_layer(vol, BRUCH)) - depth, spacing),
            "the retina has a fovea's thickness over an unbroken Bruch's membrane "
            "(if it does show the disc, give `centre: disc`)",
        )
    light = None
    if vol.localizer.any():  # an anonymised export may have it blanked
        column, row = points[..., 0] / vol.scale_x_slo, points[..., 1] / vol.scale_y_slo
        light = _sampled(vol.localizer.astype(float), row, column)
    return Reading(depth, spacing, eye=vol.scan_position.strip(), reflectance=light)


def _parse(path: Path) -> Any:
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    if not header.startswith(b"HSF-OCT") or len(header) < HEADER_BYTES:
        raise ScanError("the file is truncated, or is no Spectralis raw export")
    _, width, count, height, *fundus, pattern, bscan_header = HEADER.unpack_from(header)
    if pattern in NOT_MAPS or count < LEAST_BSCANS:
        kind = NOT_MAPS.get(pattern, f"a set of only {count} B-scans")
        raise ScanError(f"this is {kind}, which maps no surface: export a raster or radial scan")
    limits.check_shape((count, height, width), 4)
    limits.check_shape(fundus)
    size = HEADER_BYTES + fundus[0] * fundus[1] + count * (bscan_header + 4 * height * width)
    require_bytes(min(path.stat().st_size, size), size, "its scan")  # a thickness grid may follow
    try:
        from eyepy.io.he.vol_reader import vol_format
    except ImportError:
        raise ScanError(
            'reading .vol needs the extra `devices`: run pip install ".[devices]" in the '
            "toolkit's folder, or pip install eyepy"
        ) from None
    # The patient's fields are blanked unread: eyepy quotes a name with an accent in its error.
    with path.open("rb") as file:
        file.seek(HEADER_BYTES)
        return vol_format.parse(header[: HEADER.size].ljust(HEADER_BYTES, b"\0") + file.read())


def _layer(vol: Any, index: int) -> Array:
    """(B-scans, A-scans) of depths in mm."""
    pixels = np.full((vol.n_bscans, vol.size_x), np.nan)
    for row, bscan in zip(pixels, vol.bscans, strict=True):
        if bscan.num_seg > index:
            row[:] = bscan.layer_segmentations[index]
    return np.where(np.abs(pixels) < FILLER, pixels, np.nan) * vol.scale_y


def _raster(starts: Array, ends: Array, width: int) -> tuple[Array, tuple[float, float], Any]:
    """An upright grid over parallel B-scans, its spacing, and the function that fills it."""
    step = (ends[0] - starts[0]) / (width - 1)
    along = step / np.linalg.norm(step)
    across = np.array([-along[1], along[0]])
    order = np.argsort(starts @ across)
    offsets = starts[order] @ across
    gap = np.ptp(offsets) / (len(offsets) - 1)
    if not np.allclose(ends - starts, ends[0] - starts[0], atol=0.05) or gap == 0:
        raise ScanError("the B-scans are neither a raster nor marked as radial")
    upright = 1 if abs(along[0]) >= abs(along[1]) else -1
    spacing = (float(np.linalg.norm(step)), float(gap))[::upright]
    corners = np.concatenate([starts, ends])
    points = _grid((corners.min(0) + corners.max(0)) / 2, (width, len(starts))[::upright], spacing)
    edges = [offsets[0] - gap, *offsets, offsets[-1] + gap]
    row = np.interp(points @ across, edges, np.arange(-1, len(offsets) + 1))
    first = np.interp(points @ across, offsets, starts[order] @ along)
    column = (points @ along - first) / np.linalg.norm(step)
    return points, (spacing[0], spacing[1]), lambda layer: _sampled(layer[order], row, column)


def _radial(starts: Array, ends: Array, width: int) -> tuple[Array, tuple[float, float], Any]:
    """The same for spokes through one centre, interpolated in angle and radius."""
    length = float(np.linalg.norm(ends - starts, axis=1).mean())
    centre, spacing = (starts + ends).mean(0) / 2, (length / RADIAL_PIXELS,) * 2
    points = _grid(centre, (RADIAL_PIXELS, RADIAL_PIXELS), spacing)
    # Each B-scan is taken twice, once in each direction; a first and last copy close the circle.
    directions = np.concatenate([ends - starts, starts - ends])
    angles = np.arctan2(directions[:, 1], directions[:, 0])
    order = np.pad(np.argsort(angles), 1, "wrap")
    turns = angles[order] + 2 * np.pi * np.r_[-1, np.zeros(len(angles)), 1]
    x, y = np.moveaxis(points - centre, -1, 0)
    row = np.interp(np.arctan2(y, x), turns, np.arange(len(turns)))
    column = (0.5 + np.hypot(x, y) / length) * (width - 1)

    def regrid(layer: Array) -> Array:
        return _sampled(np.concatenate([layer, layer[:, ::-1]])[order], row, column)

    return points, spacing, regrid


def _grid(centre: Array, counts: tuple[int, ...], spacing: tuple[float, ...]) -> Array:
    return centre + np.dstack(np.meshgrid(*map(centred_axis, counts, spacing)))


def _sampled(image: Array, row: Array, column: Array) -> Array:
    """Bilinear, leaving out missing samples; NaN where they carry half the weight."""
    from scipy.ndimage import map_coordinates

    total, weight = (
        map_coordinates(values, [row, column], float, order=1, mode="grid-constant")
        for values in (np.nan_to_num(image), np.isfinite(image).astype(float))
    )
    return total / np.where(weight > 0.5, weight, np.nan)


def _has_fovea(thickness: Array, spacing: tuple[float, float]) -> bool:
    """The header does not say what was scanned. A fovea leaves about 0.22 mm of retina inside an
    even ring of 0.33 mm; a disc breaks the membrane, or dips further, or has an uneven rim."""
    x, y = np.meshgrid(*map(centred_axis, thickness.shape[::-1], spacing))
    central = np.hypot(x, y) < 1.0
    if np.isnan(thickness[central]).mean() > 0.02:
        return False
    pit = np.nanargmin(np.where(central, thickness, np.nan))
    radius = np.hypot(x - x.flat[pit], y - y.flat[pit])
    ring = thickness[(radius > 0.9) & (radius < 1.4) & np.isfinite(thickness)]
    if ring.size == 0:
        return False
    low, high = np.percentile(ring, [5, 95])
    return bool(0.15 < thickness.flat[pit] < low - 0.04 and high < min(0.42, low + 0.06))
