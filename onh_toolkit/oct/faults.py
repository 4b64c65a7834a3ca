"""A volume judged by its own anatomy: the order of its layers, their thickness, and its noise."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.eye.topography import Array, Signal, Topography
from onh_toolkit.oct.tissue import Tissue, along_depth

# Real eyes measure 0.22 to 0.35 mm, so these part them from their halves and their doubles.
THICKNESS_MM = (0.175, 0.44)
UPSIDE_DOWN = -0.05
MIN_QUALITY_DB = 6.5
OUTSIDE_NAMED, OUTSIDE_REFUSED = 0.1, 0.6
NEAR_DISC_MM, MIDDLE_MM = 3.0, 0.6
MAX_SHEET = 0.15
LEAVES = (
    "the retina leaves the top of the volume over {:.0%} of the field near the disc: look at the "
    "B-scans, and scan the eye again with the retina lower in the window"
)

DISTANCES_MM = np.arange(0, 1.0, 0.025)  # under the ILM
BLOCKS, BLOCK_ASCANS = 6, 7  # profiles are pooled in 6 x 6 blocks of 7 x 7 A-scans
TAIL_MM = (0.12, 0.32)


def check_volume(scan: Topography) -> None:
    """Raise `ScanError` if the scan is a volume that cannot be what it was declared to be."""
    if (signal := scan.signal) is None:
        return
    if signal.quality < MIN_QUALITY_DB:
        raise ScanError(
            f"the volume is too noisy: its quality is {signal.quality:.1f} dB, and "
            f"{MIN_QUALITY_DB:g} is the least; scan the eye again",
            Cause.QUALITY,
        )
    if signal.order < UPSIDE_DOWN:
        raise ScanError(
            "the volume is upside down, with the choroid over the retina: add `depth` to `flip`, "
            "or take it out if it is there",
            Cause.INVERTED,
        )
    require_thickness(signal.thickness)
    if signal.outside > OUTSIDE_REFUSED:
        raise ScanError(LEAVES.format(signal.outside), Cause.OUT_OF_VOLUME)


def require_thickness(mm: float) -> None:
    """Raise `ScanError` if no real retina has this typical thickness."""
    if mm < THICKNESS_MM[0] or mm > THICKNESS_MM[1]:
        found = f"the retina round the disc is {mm:.2f} mm thick, but a real one is about 0.27 mm"
        raise ScanError(f"{found}: is `depth_mm` right?", Cause.SCALE)


def volume_doubt(scan: Topography) -> Outcome:
    """Give the doubt that goes with every result of a volume that passes `check_volume`, if any."""
    if scan.signal and scan.signal.outside > OUTSIDE_NAMED:
        return Outcome(Status.OK, LEAVES.format(scan.signal.outside), Cause.OUT_OF_VOLUME)
    if scan.signal and scan.signal.sheet > MAX_SHEET:
        reason = "a sheet across the cup was taken for its floor: look at the B-scans"
        return Outcome(Status.OK, reason, Cause.SEGMENTATION)
    return Outcome()


def summarise(tissue: Tissue, ilm: Array, above: Array, radii: Array, from_disc: Array) -> Signal:
    """Measure what is judged here. `radii` are from the disc's centre, `from_disc` its edge."""
    side = BLOCKS * BLOCK_ASCANS
    rows, columns = (np.linspace(0, count - 1, side).round().astype(int) for count in ilm.shape)
    sample = np.ix_(rows, columns)
    thinned = replace(tissue, signal=tissue.signal.take(rows, axis=1).take(columns, axis=2))
    thickness = _thickness(thinned, ilm[sample], from_disc[sample] > 0.3)
    outside = float(above[radii < NEAR_DISC_MM].mean())
    sheet = _sheet(tissue, ilm, (radii < MIDDLE_MM) & np.isfinite(from_disc))
    return Signal(tissue.quality, thickness, _order(thinned), outside, sheet, lit=tissue.lit)


def _sheet(tissue: Tissue, ilm: Array, used: Array) -> float:
    """Measure the share of A-scans that show 0.1 mm of clear fluid, then tissue, under the ILM."""
    ascans = ndimage.uniform_filter1d(tissue.signal[:, used], max(2, round(0.1 / tissue.step)), 0)
    clear = (ascans < 0.1) & (np.arange(len(ascans))[:, None] > tissue.level(ilm[used]))
    return (np.maximum.accumulate(clear) & (ascans > 0.6)).any(axis=0).sum() / max(used.sum(), 1)


def _thickness(tissue: Tissue, ilm: Array, used: Array) -> float:
    """Find the deep band that stands highest over the darkness before it, at any scale."""
    blocks = np.repeat(np.eye(BLOCKS, dtype=np.float32), BLOCK_ASCANS, axis=1)
    counts = blocks @ used @ blocks.T
    full = counts > BLOCK_ASCANS**2 / 2
    sums = blocks @ (tissue.under(ilm, DISTANCES_MM) * used) @ blocks.T
    profiles = sums[:, full] / counts[full]
    falls = (profiles < np.roll(profiles, 1, axis=0)) & (np.maximum.accumulate(profiles) > 0.5)
    past_fibres = np.maximum.accumulate(falls & (DISTANCES_MM[:, None] > 0))
    darkest = np.minimum.accumulate(np.where(past_fibres, profiles, np.inf), axis=0)
    rise = np.where(past_fibres & (profiles > 0.5), profiles - darkest, 0)
    depths = DISTANCES_MM[rise.argmax(axis=0)][rise.max(axis=0) > 0.08]
    if not len(depths):
        return np.nan
    # The mirror image of a retina that leaves the volume gives any depth at all.
    agreed = depths[np.abs(np.log(depths / np.median(depths))) < 0.3]
    return float(agreed.mean()) if len(agreed) > 0.35 * full.sum() else np.nan


def _order(tissue: Tissue) -> float:
    """Measure how much brighter the choroid's tail, under the bright layers, is than the vitreous.

    No surface is used, so turning the volume over changes only the sign.
    """
    count = len(tissue.signal)
    # Capped, or a brilliant pigment epithelium would make the inner retina pass for a tail.
    bright = np.clip(tissue.signal - 0.55, 0, 0.35) ** 2
    held = along_depth(np.tri(count) - np.eye(count) / 2, bright)
    total = bright.sum(axis=0)
    depths = tissue.step * np.arange(count)[:, None, None]
    top = tissue.step * np.sum(held < 0.1 * total, axis=0)
    bottom = tissue.step * (count - 1 - np.sum(held > 0.9 * total, axis=0))
    over, under = (
        (beyond > TAIL_MM[0]) & (beyond < TAIL_MM[1]) for beyond in (top - depths, depths - bottom)
    )
    dim = np.minimum(tissue.signal, 0.6)
    # Beyond the volume's end, all counts as vitreous.
    before, after = (
        (dim * part).sum(axis=0) / np.maximum(part.sum(axis=0), 1) for part in (over, under)
    )
    return float(np.median((after - before)[total > 0])) if total.any() else 0.0
