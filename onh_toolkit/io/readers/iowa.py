"""The surfaces that Iowa's OCTExplorer writes as XML: x across, y in depth, z the B-scan."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.io import limits
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.readers.arrays import read_reflectance
from onh_toolkit.io.readers.base import from_bscans, macula_error, raster_lines
from onh_toolkit.io.text import folded

MM_PER_UNIT = {"mm": 1.0, "um": 0.001, "μm": 0.001}
LAYERS = {"ilm": "ilm", "rnfl": "r?nfl-gcl", "bm": r"ob_rpe|outer boundary of rpe|bruch|\bbm\b"}


def read_iowa(path: Path, settings: ScanSettings) -> Scan:
    """Read the ILM and, where the file has them, the nerve fibre layer and Bruch's membrane."""
    limits.check_file(path, limits.MAX_TEXT_BYTES)
    try:
        root = ElementTree.parse(path).getroot()
    except DefusedXmlException:
        raise ScanError("the XML declares entities, which are never expanded") from None
    if root is None or (about := root.find("scan_characteristics")) is None:
        raise ScanError("only Iowa's XML is read: in HEYEX, export the scan as raw data (.vol)")
    centre = folded(about.findtext("center_type", ""))
    if "macula" in centre or "fovea" in centre:
        raise macula_error(f"its center_type is {centre}")
    shape = int(_text(about, "size/z")), int(_text(about, "size/x"))
    limits.check_shape(shape)
    unit, depth_unit = _text(about, "voxel_size/unit"), folded(root.findtext("unit", "voxel"))
    if unit not in MM_PER_UNIT or depth_unit != "voxel":
        raise ScanError(f"expected surfaces in voxels of mm or µm, not {depth_unit} of {unit}")
    dx, dz, dy = (float(_text(about, f"voxel_size/{axis}")) * MM_PER_UNIT[unit] for axis in "xyz")

    undefined = np.zeros(shape, bool)
    for ascan in root.iterfind("undefined_region/ascan"):
        undefined[int(_text(ascan, "z")), int(_text(ascan, "x"))] = True
    surfaces = {folded(each.findtext("name", "")): each for each in root.iter("surface")}
    layers = {}
    for layer, pattern in LAYERS.items():
        if names := [name for name in surfaces if re.search(pattern, name)]:
            bscans = surfaces[names[0]].iter("bscan")
            rows = [[float(y.text or 0) for y in bscan.iter("y")] for bscan in bscans]
            if list(map(len, rows)) != [shape[1]] * shape[0]:
                raise ScanError(f"{names[0]} is not {shape[0]} B-scans of {shape[1]} points")
            layers[layer] = np.where(undefined | np.equal(rows, 0), np.nan, np.multiply(rows, dz))
    if "ilm" not in layers:
        raise ScanError("no surface is named ILM")
    side = folded(about.findtext("laterality", "")).upper()
    eye = None if side == "NA" else side
    light = read_reflectance(settings) if settings.reflectance else None
    # OCTExplorer has put the superior B-scan first, whichever the device took first.
    return from_bscans(None, raster_lines(*shape, dx, dy), dz, settings, eye, layers, light)


def _text(parent: Element, path: str) -> str:
    if not (text := folded(parent.findtext(path, ""))):
        raise ScanError(f"<{parent.tag}> has no <{path}>")
    return text
