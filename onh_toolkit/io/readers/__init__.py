"""`read_scan`: choose a file's reader, and make a `Scan` of what it finds."""

import functools
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from onh_toolkit.cohort.sources import Source
from onh_toolkit.errors import ExcludedScan, ScanError
from onh_toolkit.eye.scan import Scan, parse_eye
from onh_toolkit.eye.topography import Array
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ARRANGEMENT, SCALES, ScanSettings
from onh_toolkit.io.outlines import read_outline
from onh_toolkit.io.readers.arrays import read_cirrus, read_reflectance, read_stored, scale_array
from onh_toolkit.io.readers.base import Fundus, Gridded, Sections, macula_error, upright
from onh_toolkit.io.readers.bundles import BUNDLES
from onh_toolkit.io.readers.dicom import is_dicom, read_dicom
from onh_toolkit.io.readers.folders import place_bscans, read_folder
from onh_toolkit.io.readers.iowa import read_iowa
from onh_toolkit.io.readers.spectralis import read_spectralis
from onh_toolkit.io.text import naming

SEGMENTED = {".vol": read_spectralis, ".xml": read_iowa}
# A fovea leaves about 0.22 mm of retina, inside a ring of 0.33 mm, over a membrane with no gap.
MIN_FOVEA_MM, MIN_PIT_MM, MAX_GAP = 0.15, 0.04, 0.02
RING_MM, MAX_RING_MM, MAX_RING_SPREAD_MM = (0.9, 1.4), 0.42, 0.06
NOT_READ = {
    ".e2e": "E2E holds no reliable lateral scale: in HEYEX, export the scan as raw data (.vol)",
    ".fda": "Topcon .fda is not read: save the cube as .npy, or export the scan as DICOM",
}


def read_scan(path: str | PathLike[str], eye: str | None = None, **settings: Any) -> Scan:
    """Read one scan from a file, or from a folder of B-scans.

    Parameters
    ----------
    path : str or path
        An array, an image, a device's export or a folder: see "Formats" in the manual.
    eye : str, optional
        The side, such as "OD" or "left". It may be left out if the file tells it.
    **settings
        Those under `scan` in a manifest. An array or a picture needs `pixel_mm`, the distance
        between pixels, and `depth_mm`, the mm per stored unit. A device's file brings its own.

    Returns
    -------
    Scan
        In mm and in the right-eye frame, with the file's name as its id.

    Raises
    ------
    ScanError
        It names the file and the cause.

    Examples
    --------
    >>> import numpy as np
    >>> np.save("eye.npy", np.full((256, 256), -300))
    >>> float(read_scan("eye.npy", "left", pixel_mm=0.0113, depth_mm=-0.001).depth[0, 0])
    0.3
    """
    path = Path(path).absolute()
    read = functools.partial(read_with_bscans, path, {"eye": eye, **settings})
    # A source reads the B-scans again when they are wanted, so a list of scans holds no volumes.
    return Source(path.name if path.is_dir() else path.stem, read).load()


def read_with_bscans(path: Path, settings: Mapping[str, Any]) -> Scan:
    """Read a scan as `read_scan` does, but keep its B-scans in memory."""
    given = {key: fspath(v) if isinstance(v, PathLike) else v for key, v in settings.items()}
    with naming(path.name):
        return _read(path, ScanSettings.checked(given))


def _read(path: Path, settings: ScanSettings) -> Scan:
    if settings.mphsd is not None:
        # No image has an MPHSD under 1 µm or over 1 mm, so the number tells its unit.
        microns = settings.mphsd * 1000 if settings.mphsd < 1 else settings.mphsd
        if microns >= settings.max_mphsd_um:
            raise ExcludedScan(f"MPHSD is {microns:g} µm; the limit is {settings.max_mphsd_um:g}")
    if settings.centre == "macula":
        raise macula_error("`centre` says so")
    found = read_folder(path, settings) if path.is_dir() else _read_file(path, settings)
    eye = _side(settings.eye, found.eye)
    if isinstance(found, Sections):
        return _from_sections(found, settings, eye)
    return _from_array(found, settings, eye)


def _read_file(path: Path, settings: ScanSettings) -> Gridded | Sections:
    suffix = path.suffix.lower()
    if suffix in NOT_READ:
        raise ScanError(NOT_READ[suffix])
    limits.check_file(path, limits.MAX_SCAN_BYTES)
    settings.refuse(["bscans"], "this is no folder")
    if is_dicom(path):
        return read_dicom([path], settings)
    if suffix == ".dcm":
        raise ScanError("the file is truncated, or is no DICOM: export the scan as DICOM again")
    if suffix == ".img" and not settings.dtype:
        return read_cirrus(path, settings)
    if suffix in SEGMENTED and not settings.dtype:
        settings.refuse([*SCALES, *ARRANGEMENT], "the device's file states its scales and axes")
        return SEGMENTED[suffix](path)
    if suffix not in BUNDLES:
        settings.refuse(["array"], "only .npz and .mat files name their arrays")
    stored, light = read_stored(path, settings, settings.array or "depth")
    if settings.shape and stored.shape != settings.shape:
        raise ScanError(f"the array has the shape {stored.shape}, not {settings.shape}")
    if settings.dtype and stored.dtype.name != np.dtype(settings.dtype).name:
        raise ScanError(f"the array has the dtype {stored.dtype.name}, not {settings.dtype}")
    if settings.places_bscans:
        return place_bscans(stored, settings)
    return scale_array(stored, settings.axes, settings, light)


def _side(told: str | None, in_file: str | None) -> str:
    try:
        sides = {parse_eye(side) for side in (told, in_file) if side}
    except ScanError as error:
        raise ScanError(f"{error}; a manifest maps other spellings under `eyes`") from None
    if not sides:
        raise ScanError("the eye is blank: give its side, right (OD, R) or left (OS, L), as `eye`")
    if len(sides) > 1:
        raise ScanError(f"the eye is given as {told}, but the file says {in_file}")
    return sides.pop()


def _from_array(found: Gridded, settings: ScanSettings, eye: str) -> Scan:
    values, spacing = found.values, found.spacing
    rows, columns = values.shape[-2:]
    outline = read_outline(settings, np.array([columns * spacing[0], rows * spacing[1]]))
    if values.ndim == 3:
        settings.refuse(["reflectance"], "a volume gives its own")
        return Scan.from_volume(values, spacing, eye, settings.modality or "oct", outline=outline)
    light, modality = found.reflectance, settings.modality or "unspecified"
    if settings.reflectance:
        light = upright(read_reflectance(settings), settings.axes, settings.flip)
    return Scan.from_arrays(values, spacing, eye, modality, light, outline=outline)


def _from_sections(found: Sections, settings: ScanSettings, eye: str) -> Scan:
    flip, images = settings.flip or (), found.images
    if "depth" in flip:
        if images is None or found.layers:
            raise ScanError("this format's depth has one direction: remove depth from `flip`")
        images = images[:, ::-1]
    signs = np.array([-1 if axis in flip else 1 for axis in ("columns", "rows")])
    light = found.reflectance
    if settings.reflectance and found.layers:
        light = _spanning(read_reflectance(settings), found.lines)
    elif light is None:
        settings.refuse(["reflectance"], "only `positions` can place a fundus image on B-scans")
    scan = Scan.from_bscans(
        images,
        found.lines * signs,
        found.depth_mm,
        eye,
        settings.modality or "oct",
        layers=found.layers,
        reflectance=(lambda x, y: light.at(signs[0] * x, signs[1] * y)) if light else None,
        outline=read_outline(settings, np.ptp(found.lines, axis=(0, 1))),
    )
    if found.may_be_macula and settings.centre != "disc" and _has_fovea(scan):
        evidence = "the retina has a fovea's thickness over an unbroken Bruch's membrane"
        raise macula_error(evidence, is_certain=False)
    return scan


def _spanning(image: Array, lines: Array) -> Fundus:
    """Place a fundus image so that it covers just what the B-scans do."""
    (left, bottom), (right, top) = lines.min(axis=(0, 1)), lines.max(axis=(0, 1))
    rows, columns = image.shape
    return Fundus(image, ((right - left) / (columns - 1), (top - bottom) / (rows - 1)), (left, top))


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
