"""DICOM ophthalmic tomography: frames that are B-scans, placed as the standard's A.52 lays down."""

import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ARRANGEMENT, ScanSettings
from onh_toolkit.io.readers import base

TOMOGRAPHY, DICOMDIR = "1.2.840.10008.5.1.4.1.1.77.1.5.4", "1.2.840.10008.1.3.10"
SIDES = ("ImageLaterality", "FrameLaterality", "Laterality")
# No other attribute is parsed, so no name or date of birth can reach a message.
TAGS = """SOPClassUID Modality SeriesInstanceUID SeriesDescription ProtocolName InstanceNumber
    Manufacturer ImageLaterality Laterality Rows Columns NumberOfFrames BitsAllocated PixelSpacing
    PhotometricInterpretation SliceThickness SpacingBetweenSlices ImagePositionPatient
    ImageOrientationPatient SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence"""
Frame = dict[str, Any]


def is_dicom(path: Path) -> bool:
    """Tell DICOM by its content, since archives name their files in any way."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def read_dicom(paths: list[Path], settings: ScanSettings) -> Scan:
    """Read the frames of one file, or of the files of one series. The user's scales win."""
    settings.refuse(ARRANGEMENT, "DICOM states how its frames are stored and where they lie")
    pydicom = base.from_extra("pydicom", "DICOM")
    with warnings.catch_warnings(action="ignore"):  # they quote the values that they are about
        only = {"stop_before_pixels": True, "specific_tags": TAGS.split()}
        headers = _one_series([pydicom.dcmread(path, **only) for path in paths])
        first, count = headers[0], sum(map(_frame_count, headers))
        limits.check_shape((count, first.Rows, first.Columns), first.BitsAllocated // 8)
        frames = [frame for header in headers for frame in _frames(header)]
        title = f"{first.get('SeriesDescription')} {first.get('ProtocolName')}".lower()
        if "macula" in title and "disc" not in title and settings.centre != "disc":
            raise base.macula_error("its description says so", is_certain=False)
        images = np.concatenate([_pixels(header) for header in headers])

    sides = {frame.get(name) for frame in frames for name in SIDES} & {"R", "L"}
    if len(sides) > 1:
        raise ScanError("the series holds both eyes: give each eye a file or a folder of its own")
    if not (straight := [at for at, frame in enumerate(frames) if _is_straight(frame)]):
        raise ScanError("its frames are circles or lie en face: export a raster or radial scan")
    frames, images = [frames[at] for at in straight], images[straight]
    depth_mm, dx = settings.depth_mm, settings.pixel_x_mm or settings.pixel_mm
    spacings = _values(frames, "PixelSpacing")
    if spacings is not None and np.allclose(spacings, spacings[0], 0.01) and spacings.min() > 0:
        depth_mm, dx = depth_mm or float(spacings[0, 0]), dx or float(spacings[0, 1])
    if not (depth_mm and dx):
        raise ScanError("the frames share no Pixel Spacing: give pixel_x_mm and depth_mm")
    lines = _lines(frames, images.shape[2], dx, settings)
    return base.from_bscans(images, lines, depth_mm, settings, next(iter(sides), None))


def _one_series(headers: list[Any]) -> list[Any]:
    """Leave out fundus photographs and reports, and sort the B-scans by their numbers."""
    scans = [header for header in headers if header.get("SOPClassUID") == TOMOGRAPHY]
    # A report has the modality of the scan that it is about.
    scans = scans or [each for each in headers if each.get("Modality") == "OPT" and "Rows" in each]
    if not scans and DICOMDIR in [h.file_meta.get("MediaStorageSOPClassUID") for h in headers]:
        raise ScanError("DICOMDIR is only an index: give the scan's file, in a folder beside it")
    if not scans:
        raise ScanError("it holds no OCT B-scans: export the scan as DICOM Ophthalmic Tomography")
    series = {header.get("SeriesInstanceUID") for header in scans}
    if len(series) > 1 or sum(_frame_count(header) > 1 for header in scans) > 1:
        raise ScanError("the folder holds several DICOM scans: list each file in a row of its own")
    return sorted(scans, key=lambda header: int(header.get("InstanceNumber") or 0))


def _frame_count(header: Any) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _frames(header: Any) -> list[Frame]:
    """Gather each frame's attributes: its own, else those that all share, else the file's."""

    def attributes(groups: list[Any]) -> Frame:
        macros = [macro.value[0] for macro in chain(*groups) if macro.VR == "SQ" and macro.value]
        return {each.keyword: each.value for each in chain(header, *macros) if not each.is_empty}

    shared = list(header.get("SharedFunctionalGroupsSequence", []))
    count = _frame_count(header)
    groups = header.get("PerFrameFunctionalGroupsSequence") or [[]] * count
    if len(groups) != count:
        raise ScanError(f"the file describes {len(groups)} frames, but declares {count}")
    return [attributes([*shared, group]) for group in groups]


def _pixels(header: Any) -> Array:
    from pydicom import dcmread
    from pydicom.pixels import get_decoder, pixel_array

    syntax = header.file_meta.TransferSyntaxUID
    if not syntax.is_transfer_syntax or not get_decoder(syntax).is_available:
        raise ScanError(f"the compression ({syntax.name}) is not read: export it uncompressed")
    if not header.PhotometricInterpretation.startswith("MONOCHROME"):
        raise ScanError("the frames are in colour: export the B-scans as grey levels")
    try:
        source = dcmread(header.filename) if syntax.is_deflated else header.filename
        frames = pixel_array(source).reshape(-1, header.Rows, header.Columns)
    except RuntimeError:  # no decoder could read a frame
        if "zeiss" in str(header.get("Manufacturer")).lower():
            raise ScanError("Zeiss codes frames its own way: export the cube as .img") from None
        raise
    return frames.max() - frames if header.PhotometricInterpretation == "MONOCHROME1" else frames


def _is_straight(frame: Frame) -> bool:
    """Tell a line from a circle. A frame's place is its two ends, or a point for each column."""
    is_en_face = frame.get("OphthalmicImageOrientation") == "TRANSVERSE"
    points = np.reshape(frame.get("ReferenceCoordinates", [0, 0]), (-1, 2))
    travelled = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    return not is_en_face and bool(travelled <= 1.01 * np.linalg.norm(points[-1] - points[0]))


def _values(frames: list[Frame], name: str) -> Array | None:
    """Stack an attribute of the frames, if all have it."""
    values = [frame[name] for frame in frames if name in frame]
    return np.array(values, float) if len(values) == len(frames) else None


def _lines(frames: list[Frame], width: int, dx: float, settings: ScanSettings) -> Array:
    """Place the frames on the fundus image, else in the patient, else by their order."""
    dy, step = settings.pixel_y_mm or settings.pixel_mm, frames[0].get("SpacingBetweenSlices")
    ends = _values(frames, "ReferenceCoordinates")
    lines = _in_patient(frames, (width - 1) * frames[0].get("PixelSpacing", [0, dx])[1])
    if ends is not None and np.ptp(ends, axis=0).any():
        if lines is not None and not _only_counts(lines):
            step = _raster_step(lines)
        lines = ends.reshape(len(frames), -1, 2)[:, [0, -1], ::-1] * (1, -1)  # from row, column
    elif lines is None:
        if not (step := dy or step or frames[0].get("SliceThickness")) or settings.flip is None:
            raise ScanError(
                "the file does not say where its frames lie. If they are a raster, give `flip` as "
                "none (the first is superior) or rows, and pixel_y_mm if it gives no distance"
            )
        return base.raster_lines(len(frames), width, dx, abs(float(step)))
    elif _only_counts(lines) and settings.flip is None:
        raise ScanError(
            "its positions only count the frames, as a converter's do: give `flip` as rows if the "
            "first is superior, or none if it is inferior. Its scales may be made up too, so give "
            "the device's as pixel_x_mm, pixel_y_mm and depth_mm"
        )
    else:
        step = _raster_step(lines)
    lines = lines * base.fundus_scale(lines, width, dx)
    # The fundus image's pixels need not be square, so a stated distance comes first.
    across = np.ptp(lines.mean(axis=1), axis=0).argmax()
    if (seen := _raster_step(lines)) and np.ptp(lines[0, :, across]) < dx:
        lines[..., across] *= float(dy or step or seen) / seen
    else:
        settings.refuse(["pixel_y_mm"], "these frames are no level or upright raster")
    return lines


def _only_counts(lines: Array) -> bool:
    """Detect frame i at (0, 0, i * step), where converters put it however the device scanned."""
    return bool(not lines[:, 0, 0].any() and lines[-1, 0, 1] > lines[0, 0, 1])


def _in_patient(frames: list[Frame], length_mm: float) -> Array | None:
    """Project the frames' ends for a camera that faces the patient: x is right and z is up."""
    starts = _values(frames, "ImagePositionPatient")
    directions = _values(frames, "ImageOrientationPatient")
    if starts is None or directions is None or (directions[:, 4] < 0.9).any():
        return None
    lines = np.stack([starts, starts + length_mm * directions[:, :3]], axis=1)[..., [0, 2]]
    return lines if np.ptp(lines, axis=0).any() else None


def _raster_step(lines: Array) -> float | None:
    """Measure the usual distance between B-scans, if they are parallel."""
    along = lines[:, 1] - lines[:, 0]
    if not np.allclose(along, along[0], atol=0.05):
        return None
    across = np.array([-along[0, 1], along[0, 0]]) / np.linalg.norm(along[0])
    return float(np.median(np.diff(np.unique((lines[:, 0] @ across).round(6)))))
