"""`read_scan`, and one reader per format behind it."""

import functools
from collections.abc import Callable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from onh_toolkit.cohort.sources import Source
from onh_toolkit.errors import ExcludedScan, OnhError, ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.readers.arrays import read_arrays, read_plain
from onh_toolkit.io.readers.assembly import assemble
from onh_toolkit.io.readers.cirrus import read_cirrus
from onh_toolkit.io.readers.dicom import is_dicom, read_dicom
from onh_toolkit.io.readers.folders import place_bscans, read_folder
from onh_toolkit.io.readers.iowa import read_iowa
from onh_toolkit.io.readers.reading import Grid, Sections, refuse_macula
from onh_toolkit.io.readers.spectralis import read_spectralis

DEVICES: dict[str, Callable[[Path, ScanSettings], Grid | Sections]] = {
    ".vol": read_spectralis,
    ".xml": read_iowa,
    ".img": read_cirrus,
}
NOT_READ = {
    ".e2e": "E2E holds no reliable lateral scale: in HEYEX, export the scan as raw data (.vol)",
    ".fda": "Topcon .fda is not read: export the scan as DICOM, or save the cube as .npy",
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
    """As `read_scan`, but the scan holds its B-scans in memory."""
    given = {key: fspath(v) if isinstance(v, PathLike) else v for key, v in settings.items()}
    try:
        return _read(path, ScanSettings.checked(given))
    except ExcludedScan:
        raise
    except ScanError as error:
        raise ScanError(f"{path.name}: {error}", error.cause) from None
    except (OnhError, PermissionError, MemoryError) as error:
        raise ScanError(f"{path.name}: {error}") from None
    except Exception as error:  # each library has its own errors for a broken file
        raise ScanError(f"{path.name}: the file is damaged or truncated ({error})") from error


def _read(path: Path, settings: ScanSettings) -> Scan:
    if settings.mphsd is not None:
        # No image has an MPHSD under 1 µm or over 1 mm, so the number tells its unit.
        microns = settings.mphsd * 1000 if settings.mphsd < 1 else settings.mphsd
        if microns >= settings.max_mphsd_um:
            raise ExcludedScan(f"MPHSD is {microns:g} µm; the limit is {settings.max_mphsd_um:g}")
    refuse_macula(settings.centre == "macula", "`centre` says so")
    found = read_folder(path, settings) if path.is_dir() else _read_file(path, settings)
    return assemble(found, settings)


def _read_file(path: Path, settings: ScanSettings) -> Grid | Sections:
    suffix = path.suffix.lower()
    if suffix in NOT_READ:
        raise ScanError(NOT_READ[suffix])
    limits.check_file(path, limits.MAX_SCAN_BYTES)
    if is_dicom(path):
        return read_dicom([path], settings)
    if suffix == ".dcm":
        raise ScanError("the file is truncated, or is no DICOM: export the scan as DICOM again")
    if suffix in DEVICES and not settings.dtype:
        return DEVICES[suffix](path, settings)
    if settings.positions or settings.has_spokes:
        stack, _ = read_arrays(path, settings, settings.array or "depth")
        return place_bscans(stack, settings)
    return read_plain(path, settings)
