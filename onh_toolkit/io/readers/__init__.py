"""`read_scan`, and one reader per format behind it."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from onh_toolkit.errors import ExcludedScan, OnhError, ScanError
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.outlines import read_outline
from onh_toolkit.io.readers.arrays import read_arrays, read_plain
from onh_toolkit.io.readers.cirrus import read_cirrus
from onh_toolkit.io.readers.iowa import read_iowa
from onh_toolkit.io.readers.reading import flipped, refuse_macula
from onh_toolkit.io.readers.spectralis import read_spectralis
from onh_toolkit.scan import Array, Scan, parse_eye

DEVICES = {".vol": read_spectralis, ".xml": read_iowa, ".img": read_cirrus}
NOT_READ = {
    ".e2e": "E2E holds no reliable lateral scale: in HEYEX, export the scan as raw data (.vol)",
    ".fda": "Topcon .fda is not read: save the cube or its surface as .npy, and give its scales",
    ".dcm": "DICOM is not read: save the cube or its surface as .npy, and give its scales",
}


def read_scan(path: str | PathLike[str], eye: str | None = None, **settings: Any) -> Scan:
    """One file as a `Scan`, or a `ScanError` that names the file and the cause.

    The settings are those under `scan` in a manifest. A plain array needs `eye`, `pixel_mm` and
    `depth_mm`; a device's file brings its own.

    >>> np.save("eye.npy", np.full((256, 256), -300))
    >>> float(read_scan("eye.npy", "left", pixel_mm=0.0113, depth_mm=-0.001).depth[0, 0])
    0.3
    """
    path = Path(path)
    given = {key: fspath(v) if isinstance(v, PathLike) else v for key, v in settings.items()}
    try:
        return _read(path, ScanSettings.checked({"eye": eye, **given}))
    except ExcludedScan:
        raise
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
    suffix = path.suffix.lower()
    if suffix in NOT_READ:
        raise ScanError(NOT_READ[suffix])
    limits.check_file(path, limits.MAX_SCAN_BYTES)
    reader = read_plain if settings.dtype else DEVICES.get(suffix, read_plain)
    reading = reader(path, settings)

    eye, modality = _side(settings.eye, reading.eye), settings.modality or reading.modality
    outline = read_outline(settings, np.multiply(reading.values.shape[:-3:-1], reading.spacing[:2]))
    if len(reading.spacing) == 3:
        if settings.reflectance:
            raise ScanError("a volume gives its own reflectance image: remove `reflectance`")
        return Scan.from_volume(
            reading.values, reading.spacing, eye, modality, id=path.stem, outline=outline
        )
    light = _reflectance(settings) if settings.reflectance else reading.reflectance
    return Scan.from_arrays(
        reading.values, reading.spacing, eye, modality, light, id=path.stem, outline=outline
    )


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


def _reflectance(settings: ScanSettings) -> Array:
    path = Path(str(settings.reflectance))
    try:
        limits.check_file(path, limits.MAX_SCAN_BYTES)
        image, _ = read_arrays(path, settings, "reflectance")
    except Exception as error:
        raise ScanError(f"its reflectance image {path.name} cannot be read: {error}") from error
    return flipped(image, settings.flip)
