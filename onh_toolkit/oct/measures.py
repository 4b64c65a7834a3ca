"""The measures that OCT papers report: rim width, the opening's area, and thicknesses."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.finder import centroid, find_centre, outline_source, rough_centre
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.eye.topography import SECTORS, Array, Topography
from onh_toolkit.oct.faults import volume_doubt
from onh_toolkit.oct.opening import DEGREES, RAYS
from onh_toolkit.oct.rim import nearest_ilm, on_circle, rim_ends
from onh_toolkit.oct.tissue import RESOLVING_DZ_MM

PROFILES = {"mrw": "the rim", "rnfl": "the nerve fibre layer", "retina": "the retina"}
_PARTS = ["", *(f"_{sector}" for sector in SECTORS)]
LAYER_MEASURES = (*(name + part for name in PROFILES for part in _PARTS), "bmo_area")
ROUND_RIM = [f"mrw at {degrees:g}°" for degrees in DEGREES]
MIN_SEEN, MIN_SECTOR_SEEN = 0.75, 0.5  # shares of a profile
GARWAY_HEATH = dict(zip(SECTORS, pairwise([315, 45, 85, 125, 235, 275, 315]), strict=True))
SECTOR_SETS = {"hrt": SECTORS, "garway-heath": GARWAY_HEATH}
# The step in brightness across the edge, for each mm² of the opening. Atrophy both dims the edge
# and widens it, and one real opening in ten has less than this.
FAINT_EDGE = 0.08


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
    centre = complex(*(find_centre if scan.images else rough_centre)(scan))
    if (ends := rim_ends(scan)) is not None:
        profiles["mrw"] = np.abs(nearest_ilm(scan, *ends, RAYS))
    for name, layer in {"rnfl": "rnfl", "retina": "bm"}.items():
        if layer in scan.layers:
            profiles[name] = on_circle(scan, scan.layers[layer] - scan.depth, centre)
    return profiles


def layer_measures(scan: Topography, sectors: str = "hrt") -> dict[str, Any]:
    """Measure `LAYER_MEASURES` in one of `SECTOR_SETS`, and `ROUND_RIM`. Say what is in doubt."""
    turn = 0 if sectors == "hrt" else scan.fovea_angle or 0
    shares = {name: _shares(*ends, turn) for name, ends in SECTOR_SETS[sectors].items()}
    profiles = _profiles(scan)
    row: dict[str, Any] = dict(zip(ROUND_RIM, profiles["mrw"].tolist(), strict=True))
    for name, profile in profiles.items():
        # Short gaps are bridged, so that they bias no mean.
        if (seen := np.isfinite(profile)).any():
            profile = np.interp(DEGREES, DEGREES[seen], profile[seen], period=360)
        row[name] = profile.mean() if seen.mean() >= MIN_SEEN else np.nan
        for sector, share in shares.items():
            enough = seen @ share >= MIN_SECTOR_SEEN * share.sum()
            row[f"{name}_{sector}"] = profile @ share / share.sum() if enough else np.nan
    if (ends := rim_ends(scan)) is not None:
        row |= {"bmo_area": centroid(ends[0])[1], "outline_from": outline_source(scan)}
    doubts = [doubt for doubt in [volume_doubt(scan), *_gaps(scan, row)] if doubt.reason]
    status = Status.FAILED if np.isnan(row["mrw"]) else Status.OK
    reason = Outcome.joined(*(doubt.reason for doubt in doubts))
    return row | Outcome(status, reason, doubts[0].cause if doubts else Cause.NONE).row


def _shares(low: float, high: float, turn: float) -> Array:
    """Weigh each ray by the share of its arc that lies in a sector, turned by some degrees."""
    half = (high - low) % 360 / 2
    from_middle = np.abs((DEGREES - turn - low - half + 180) % 360 - 180)
    return np.clip((half - from_middle) * len(DEGREES) / 360 + 0.5, 0, 1)


def _gaps(scan: Topography, row: dict[str, Any]) -> Iterator[Outcome]:
    """Say why each missing measure is missing, and if the opening is uncertain."""
    is_found = row.get("outline_from") == "opening"
    if is_found and scan.signal and scan.signal.edge < FAINT_EDGE * row["bmo_area"]:
        reason = "the opening's edge is faint, so it may be too wide: look at the B-scans"
        yield Outcome(reason=reason, cause=Cause.SEGMENTATION)
    absent = {}
    if "bm" not in scan.layers:
        absent = {"mrw": _no_membrane(scan), "retina": ""}
    elif "bmo_area" not in row:
        absent["mrw"] = "no opening was found in Bruch's membrane: if this is a disc, outline it"
    if "rnfl" not in scan.layers:
        absent["rnfl"] = (
            "the nerve fibre layer is not resolved: it needs the device's own segmentation, or "
            f"samples recorded under {1000 * RESOLVING_DZ_MM:g} µm apart in depth"
        )
    for name, part in PROFILES.items():
        missing = [sector for sector in SECTORS if np.isnan(row[f"{name}_{sector}"])]
        if name in absent:
            yield Outcome(reason=absent[name], cause=Cause.UNRESOLVED_LAYER)
        elif missing or np.isnan(row[name]):
            where = "the opening" if name == "mrw" else "the 3.5 mm circle"
            reason = f"{part} is not seen all round {where} ({', '.join(missing) or 'in patches'})"
            yield Outcome(reason=reason, cause=Cause.HOLES)


def _no_membrane(scan: Topography) -> str:
    if scan.read_bscans is None:
        return "the scan has no Bruch's membrane: that needs OCT B-scans, or a device's layers"
    return "Bruch's membrane was not found round the disc: look at the B-scans"
