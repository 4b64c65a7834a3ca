"""The measures that OCT papers report: rim width, the opening's area, and thicknesses."""

from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.finder import centroid, find_centre, outline_source
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.eye.topography import SECTORS, Array, Topography, sector_masks
from onh_toolkit.oct.faults import volume_doubt
from onh_toolkit.oct.opening import DEGREES, RAYS
from onh_toolkit.oct.rim import nearest_ilm, on_circle, rim_ends
from onh_toolkit.oct.tissue import RESOLVING_DZ_MM

PROFILES = {"mrw": "the rim", "rnfl": "the nerve fibre layer", "retina": "the retina"}
LAYER_MEASURES = (
    *(f"{name}{part}" for name in PROFILES for part in ["", *(f"_{s}" for s in SECTORS)]),
    "bmo_area",
)
MIN_SEEN, MIN_SECTOR_SEEN = 0.75, 0.5  # shares of a profile
_SECTORS = sector_masks(RAYS.real, RAYS.imag)


def layer_profiles(scan: Topography) -> pd.DataFrame:
    """Measure the rim width and the thicknesses at 48 angles round the disc.

    Parameters
    ----------
    scan : Scan

    Returns
    -------
    DataFrame
        `mrw`, `rnfl` and `retina` in mm, NaN where unknown, by degrees from temporal through
        superior, nasal and inferior.

    Raises
    ------
    ScanError
        If the scan has no layers, or no disc.
    """
    return pd.DataFrame(_profiles(scan), pd.Index(DEGREES, name="degrees"))


def _profiles(scan: Topography) -> dict[str, Array]:
    if not scan.layers:
        raise ScanError(_no_membrane(scan), Cause.UNRESOLVED_LAYER)
    profiles = dict.fromkeys(PROFILES, np.full(len(RAYS), np.nan))
    ends = rim_ends(scan)
    if ends is None:
        centre = complex(*find_centre(scan))
    else:
        points = ends[:, :2] @ np.array([1, 1j])
        centre, _ = centroid(points)
        profiles["mrw"] = np.abs(nearest_ilm(scan, points, ends[:, 2], RAYS))
    for name, layer in {"rnfl": "rnfl", "retina": "bm"}.items():
        if layer in scan.layers:
            profiles[name] = on_circle(scan, scan.layers[layer] - scan.depth, centre)
    return profiles


def layer_measures(scan: Topography) -> dict[str, Any]:
    """Measure one scan's `LAYER_MEASURES`, and say why any is missing."""
    row: dict[str, Any] = {}
    for name, profile in _profiles(scan).items():
        row |= _means(name, profile)
    if (ends := rim_ends(scan)) is not None:
        row["bmo_area"] = centroid(ends[:, :2] @ np.array([1, 1j]))[1]
        row["outline_from"] = outline_source(scan)
    doubts = [volume_doubt(scan), *_gaps(scan, row)]
    doubts = [doubt for doubt in doubts if doubt.reason]
    status = Status.FAILED if np.isnan(row["mrw"]) else Status.OK
    reason = "; ".join(doubt.reason for doubt in doubts)
    return row | Outcome(status, reason, doubts[0].cause if doubts else Cause.NONE).row


def _means(name: str, profile: Array) -> dict[str, float]:
    """Average a profile, whole and by sector. Short gaps are bridged, so that they bias no mean."""
    seen = np.isfinite(profile)
    if seen.any():
        profile = np.interp(DEGREES, DEGREES[seen], profile[seen], period=360)
    means = {name: profile.mean() if seen.mean() >= MIN_SEEN else np.nan}
    for sector, rays in _SECTORS.items():
        enough = seen[rays].mean() >= MIN_SECTOR_SEEN
        means[f"{name}_{sector}"] = profile[rays].mean() if enough else np.nan
    return means


def _gaps(scan: Topography, row: dict[str, Any]) -> list[Outcome]:
    """Say why each missing measure is missing."""
    absent = {}
    if "bm" not in scan.layers:
        absent = {"mrw": _no_membrane(scan), "retina": ""}
    elif "bmo_area" not in row:
        absent["mrw"] = "no opening was found in Bruch's membrane: if this is a disc, outline it"
    if "rnfl" not in scan.layers:
        absent["rnfl"] = (
            "the nerve fibre layer is not resolved: it needs the device's own segmentation, or "
            f"voxels under {1000 * RESOLVING_DZ_MM:g} µm deep"
        )
    gaps = []
    for name, part in PROFILES.items():
        missing = [sector for sector in SECTORS if np.isnan(row[f"{name}_{sector}"])]
        if name in absent:
            gaps.append(Outcome(reason=absent[name], cause=Cause.UNRESOLVED_LAYER))
        elif missing or np.isnan(row[name]):
            where = "the opening" if name == "mrw" else "the 3.5 mm circle"
            reason = f"{part} is not seen all round {where} ({', '.join(missing) or 'in patches'})"
            gaps.append(Outcome(reason=reason, cause=Cause.HOLES))
    return gaps


def _no_membrane(scan: Topography) -> str:
    if scan.read_bscans is None:
        return "the scan has no Bruch's membrane: that needs OCT B-scans, or a device's layers"
    return "Bruch's membrane was not found round the disc: look at the B-scans"
