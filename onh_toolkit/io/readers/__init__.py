"""`read_scan`: choose a file's reader. Of a header, only the side and the scales reach the scan."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from onh_toolkit.cohort.sources import Source
from onh_toolkit.errors import ExcludedScan, ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ARRANGEMENT, SCALES, ScanSettings
from onh_toolkit.io.readers.arrays import from_array, read_cirrus, read_stored
from onh_toolkit.io.readers.base import macula_error
from onh_toolkit.io.readers.bundles import BUNDLES
from onh_toolkit.io.readers.dicom import is_dicom, read_dicom
from onh_toolkit.io.readers.folders import place_bscans, read_folder
from onh_toolkit.io.readers.iowa import read_iowa
from onh_toolkit.io.readers.spectralis import read_spectralis
from onh_toolkit.io.text import naming

SEGMENTED = {".vol": read_spectralis, ".xml": read_iowa}
NOT_READ = {
    ".e2e": "E2E holds no reliable lateral scale: in HEYEX, export the scan as raw data (.vol)",
    ".fda": "Topcon .fda is not read: save the cube as .npy, or export the scan as DICOM",
    ".dcm": "the file is truncated, or is no DICOM: export the scan as DICOM again",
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
        Arrays named `ilm`, `bm` and `rnfl` in an .npz or .mat file are read as layers.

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
        checked = ScanSettings.checked(given)
        return replace(_read(path, checked), fovea_angle=checked.fovea_angle)


def _read(path: Path, settings: ScanSettings) -> Scan:
    if settings.mphsd is not None:
        # No image has an MPHSD under 1 µm or over 1 mm, so the number tells its unit.
        microns = settings.mphsd * 1000 if settings.mphsd < 1 else settings.mphsd
        if microns >= settings.max_mphsd_um:
            raise ExcludedScan(f"MPHSD is {microns:g} µm; the limit is {settings.max_mphsd_um:g}")
    if settings.centre == "macula":
        raise macula_error("`centre` says so")
    scan = read_folder(path, settings) if path.is_dir() else _read_file(path, settings)
    half_field = np.multiply(scan.depth.shape[::-1], scan.spacing) / 2
    if scan.outline is not None and (np.abs(scan.outline) > half_field).any():
        raise ScanError("the outline leaves the image: give it in mm from the image's middle")
    return scan


def _read_file(path: Path, settings: ScanSettings) -> Scan:
    limits.check_file(path, limits.MAX_SCAN_BYTES)
    settings.refuse(["bscans"], "this is no folder")
    if is_dicom(path):
        return read_dicom([path], settings)
    if (suffix := path.suffix.lower()) in NOT_READ:
        raise ScanError(NOT_READ[suffix])
    if suffix == ".img" and not settings.dtype:
        return read_cirrus(path, settings)
    if suffix in SEGMENTED and not settings.dtype:
        settings.refuse([*SCALES, *ARRANGEMENT], "the device's file states its scales and axes")
        return SEGMENTED[suffix](path, settings)
    if suffix not in BUNDLES:
        settings.refuse(["array"], "only .npz and .mat files name their arrays")
    stored, beside = read_stored(path, settings, settings.array or "depth")
    if settings.shape and stored.shape != settings.shape:
        raise ScanError(f"the array has the shape {stored.shape}, not {settings.shape}")
    if settings.dtype and stored.dtype.name != np.dtype(settings.dtype).name:
        raise ScanError(f"the array has the dtype {stored.dtype.name}, not {settings.dtype}")
    if settings.places_bscans:
        return place_bscans(stored, settings)
    return from_array(stored, settings, None, **beside)
