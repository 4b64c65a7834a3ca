"""A folder with a picture for each B-scan: a raster, spokes, or wherever a list places them."""

import fnmatch
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import STORAGE, ScanSettings
from onh_toolkit.io.numbers import parse_number
from onh_toolkit.io.readers.arrays import from_array, read_reflectance
from onh_toolkit.io.readers.base import STACK_AXES, from_bscans, fundus, fundus_scale, upright
from onh_toolkit.io.readers.dicom import is_dicom, read_dicom
from onh_toolkit.io.readers.pictures import JPEGS, LOSSLESS, read_picture
from onh_toolkit.io.tables import read_table
from onh_toolkit.io.text import keyword, naming, read_text, some

POSITIONS_FILE = "locations.json"
POSITION_HEADINGS = ["start_x", "start_y", "end_x", "end_y"]


def files_in(folder: Path) -> list[Path]:
    """List a folder's files, in the order of the numbers in their names."""
    files = [each for each in folder.iterdir() if each.is_file() and each.name[0] != "."]
    return sorted(files, key=lambda file: (_numbers(file), file.name))


def bscan_files(folder: Path, pattern: str | None) -> list[Path]:
    """List the folder's DICOM files, or else its series of pictures."""
    files = files_in(folder)
    if pattern:
        files = [file for file in files if fnmatch.fnmatch(file.name.lower(), pattern.lower())]
    if dicoms := list(filter(is_dicom, files)):
        return dicoms
    if pictures := [file for file in files if file.suffix.lower() in LOSSLESS + JPEGS]:
        return _numbered(pictures)
    fit = f" that fits {pattern}" if pattern else ""
    raise ScanError(f"the folder holds no B-scan{fit}: they must be PNG, TIFF, BMP or JPEG")


def read_folder(path: Path, settings: ScanSettings) -> Scan:
    """Read a folder's B-scans. With no positions or angles, they are a raster."""
    files = bscan_files(path, settings.bscans)
    if is_dicom(files[0]):
        return read_dicom(files, settings)
    settings.refuse(STORAGE, "this is a folder of pictures")
    if settings.places_bscans:
        return place_bscans(_stack(files), settings)
    if (path / POSITIONS_FILE).exists():
        return place_bscans(_stack(files), settings.over(positions=str(path / POSITIONS_FILE)))
    return from_array(_stack(files), settings.over(axes=STACK_AXES))


def place_bscans(images: Array, settings: ScanSettings) -> Scan:
    """Place a stack (B-scans, depth, width) by `positions`, or as spokes."""
    settings.refuse(["pixel_y_mm", "missing", "layouts"], "positions or angles place these B-scans")
    pixel_mm, depth_mm = settings.pixel_x_mm or settings.pixel_mm, settings.depth_mm
    if pixel_mm is None or depth_mm is None:
        raise ScanError("give pixel_mm and depth_mm, the width and height of a B-scan's pixel")
    if images.ndim != 3:
        raise ScanError(f"an array of the shape {images.shape} is no stack of B-scans")
    images = upright(images, settings.over(axes=STACK_AXES).axes).swapaxes(0, 1)
    count, _, width = images.shape
    if not settings.positions:
        lines = _spokes(count, settings) * (width - 1) * pixel_mm
        return from_bscans(images, lines, depth_mm, settings)
    settings.refuse(["spoke_angle", "spoke_step"], "`positions` places these B-scans")
    ends = _read_positions(Path(settings.positions), count)
    scale = fundus_scale(ends, width, pixel_mm)
    light = fundus(read_reflectance(settings), scale, scale) if settings.reflectance else None
    return from_bscans(images, ends * (scale, -scale), depth_mm, settings, light=light)


def _numbers(file: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", file.stem)]


def _numbered(pictures: list[Path]) -> list[Path]:
    """Pick the longest run of names that differ only in a number, and so no fundus image."""
    runs = defaultdict(list)
    for picture in pictures:
        runs[re.sub(r"\d+", "#", picture.name.lower())].append(picture)
    longest, *rest = sorted(runs.values(), key=len, reverse=True)
    numbers = np.array([_numbers(file) for file in longest])
    counters = numbers[:, np.ptp(numbers, axis=0) > 0]
    if counters.shape[1] != 1 or (rest and 2 * len(rest[0]) > len(longest)):
        raise ScanError(
            "the B-scans' names must differ in one number only, which gives their order; pick "
            f"them with a pattern, as in `bscans: 'oct_*.png'`, from {some(list(runs), 4)}"
        )
    steps = np.diff(counters[:, 0])
    if (odd := np.flatnonzero(steps != max(1, steps.min()))).size:
        before, after = longest[odd[0] : odd[0] + 2]
        raise ScanError(f"a B-scan is absent or repeated between {before.name} and {after.name}")
    return longest


def _stack(files: list[Path]) -> Array:
    images: list[Array] = []
    for file in files:
        with naming(file.name):
            images.append(image := read_picture(file).squeeze())
        limits.check_shape((len(files), *image.shape), image.itemsize)
        if image.shape != (shape := images[0].shape[-2:]):
            raise ScanError(f"B-scans have the shape {shape}, but {file.name} has {image.shape}")
    return np.array(images)


def _spokes(count: int, settings: ScanSettings) -> Array:
    """Lay out the (count, 2, 2) ends of spokes of length 1."""
    if settings.spoke_angle is None or settings.spoke_step is None:
        raise ScanError("the spokes' directions are never guessed: give spoke_angle and spoke_step")
    if not np.isclose(turn := count * abs(settings.spoke_step), [180, 360], rtol=0.01).any():
        raise ScanError(
            f"{count} spokes {abs(settings.spoke_step):g}° apart cover {turn:g}°, not 180°: "
            "correct spoke_step or, if some images are circles, remove them or give `positions`"
        )
    angles = np.radians(settings.spoke_angle + settings.spoke_step * np.arange(count))
    ends = np.column_stack([np.cos(angles), np.sin(angles)]) / 2
    return np.stack([-ends, ends], axis=1)


def _read_positions(path: Path, count: int) -> Array:
    """Read each B-scan's start and end on a fundus image, or a circle's start and centre."""
    try:
        if path.suffix.lower() == ".json":
            ends = np.array([_json_ends(place) for place in json.loads(read_text(path))], float)
        else:
            cells, marks = read_table(path, POSITION_HEADINGS, wanted=", ".join(POSITION_HEADINGS))
            cells = cells.rename(columns=keyword).filter(POSITION_HEADINGS)
            ends = cells.map(parse_number, marks=marks).to_numpy(float)
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ScanError(f"its positions in {path.name} cannot be read: {cause}") from None
    if ends.size != 4 * count or not np.isfinite(ends).all():
        raise ScanError(f"{path.name} must give a start and an end for each of the {count} B-scans")
    return ends.reshape(count, 2, 2)


def _json_ends(place: dict[str, Any]) -> list[tuple[float, float]]:
    if "radius" in place:
        centre = place.get("center") or place["centre"]
        return [(centre["x"] - place["radius"], centre["y"]), (centre["x"], centre["y"])]
    return [(place[end]["x"], place[end]["y"]) for end in ("start", "end")]
