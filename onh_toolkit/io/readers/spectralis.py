"""Heidelberg Spectralis .vol, raster or radial: its B-scans, layers and fundus image."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import FILLER, Array
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.readers.base import from_bscans, from_extra, fundus, macula_error

HEADER_BYTES = 2048
# Version; A-scans, B-scans and depth samples; the fundus image's size; pattern; B-scan header.
HEADER = struct.Struct("<12s3I24x2I40xiI")
NOT_MAPS = {1: "a single line scan", 2: "a circle scan"}
LAYERS = ("ilm", "bm", "rnfl")  # the first three in the file
# A fovea leaves about 0.22 mm of retina, inside a ring of 0.33 mm, over a membrane with no gap.
MIN_FOVEA_MM, MIN_PIT_MM, MAX_GAP = 0.15, 0.04, 0.02
RING_MM, MAX_RING_MM, MAX_RING_SPREAD_MM = (0.9, 1.4), 0.42, 0.06


def read_spectralis(path: Path, settings: ScanSettings) -> Scan:
    """Read a raw export from HEYEX."""
    settings.refuse(["reflectance"], "a .vol file has its own fundus image")
    vol = _parse(path)
    # Positions are mm on the fundus image: x to the right, y down.
    ends = np.array([[(b.start_x, -b.start_y), (b.end_x, -b.end_y)] for b in vol.bscans])
    along = ends[:, 1] - ends[:, 0]
    lengths = np.linalg.norm(along, axis=1, keepdims=True)
    if not (lengths > 0).all():
        raise ScanError("the B-scans have no positions")
    # The first and last A-scan may lie up to a pixel inside those ends.
    inset = along * np.clip(1 - vol.scale_x * (vol.size_x - 1) / lengths, 0, 2 / vol.size_x) / 2
    images = np.array([bscan.data for bscan in vol.bscans], np.float32)
    layers = {name: _layer(vol, index) for index, name in enumerate(LAYERS)}
    if not ((images > 0) & (images < FILLER)).any() and np.isnan(layers["ilm"]).all():
        raise ScanError("the file has no ILM: segment the scan in HEYEX and export it again")
    # An anonymised export may have its fundus image blanked.
    light = fundus(vol.localizer, vol.scale_x_slo, vol.scale_y_slo) if vol.localizer.any() else None
    lines, eye = ends + np.stack([inset, -inset], axis=1), vol.scan_position.strip()
    scan = from_bscans(images, lines, vol.scale_y, settings, eye, layers, light)
    middle = layers["bm"][:, vol.size_x // 3 : -vol.size_x // 3]  # a disc may leave a hole
    if settings.centre != "disc" and np.isnan(middle).mean() < MAX_GAP / 2 and _has_fovea(scan):
        raise macula_error("it has a fovea over an unbroken Bruch's membrane", is_certain=False)
    return scan


def _parse(path: Path) -> Any:
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    if not header.startswith(b"HSF-OCT") or len(header) < HEADER_BYTES:
        raise ScanError("the file is truncated, or is no Spectralis raw export")
    _, width, count, height, *picture, pattern, bscan_header = HEADER.unpack_from(header)
    if pattern in NOT_MAPS or count < 2:
        kind = NOT_MAPS.get(pattern, "a single B-scan")
        raise ScanError(f"this is {kind}, which maps no surface: export a raster or radial scan")
    limits.check_shape((count, height, width), 4)
    limits.check_shape(picture)
    size = HEADER_BYTES + picture[0] * picture[1] + count * (bscan_header + 4 * height * width)
    # A thickness grid may follow the scan.
    limits.check_length(min(path.stat().st_size, size), size, "its scan")
    vol_format = from_extra("eyepy.io.he.vol_reader", ".vol").vol_format
    # The patient's fields are blanked unread: eyepy quotes a name with an accent in its error.
    with path.open("rb") as file:
        file.seek(HEADER_BYTES)
        return vol_format.parse(header[: HEADER.size].ljust(HEADER_BYTES, b"\0") + file.read())


def _layer(vol: Any, index: int) -> Array:
    """Read a layer's (B-scans, A-scans) depths in mm. The file has 0 or 3e38 where it is lost."""
    pixels = np.full((vol.n_bscans, vol.size_x), np.nan)
    for row, bscan in zip(pixels, vol.bscans, strict=True):
        if bscan.num_seg > index:
            row[:] = bscan.layer_segmentations[index]
    return np.where((pixels != 0) & (np.abs(pixels) < FILLER), pixels, np.nan) * vol.scale_y


def _has_fovea(scan: Scan) -> bool:
    """Look for a shallow pit inside an even ring. A disc dips further, or has an uneven rim."""
    thickness, (x, y) = scan.layers["bm"] - scan.depth, np.meshgrid(scan.x, scan.y)
    central = np.hypot(x, y) < 1.0
    if np.isnan(thickness[central]).mean() > MAX_GAP:
        return False
    pit = np.nanargmin(np.where(central, thickness, np.nan))
    radius = np.hypot(x - x.flat[pit], y - y.flat[pit])
    ring = thickness[(radius > RING_MM[0]) & (radius < RING_MM[1]) & np.isfinite(thickness)]
    if ring.size == 0:
        return False
    low, high = np.percentile(ring, [5, 95])
    is_even = high < min(MAX_RING_MM, low + MAX_RING_SPREAD_MM)
    return bool(is_even and MIN_FOVEA_MM < thickness.flat[pit] < low - MIN_PIT_MM)
