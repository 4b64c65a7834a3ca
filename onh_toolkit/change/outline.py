"""One disc outline for all of an eye's visits. Points are complex: x + iy."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from onh_toolkit.batch import LazyScans
from onh_toolkit.change.alignment import Alignment, find_cup
from onh_toolkit.change.frame import Frame, nan_mean
from onh_toolkit.disc.outline import find_outline
from onh_toolkit.errors import ScanError
from onh_toolkit.scan import Array, Scan

RAYS = np.exp(2j * np.pi * np.arange(72) / 72)
TYPICAL_RADIUS_MM = 0.85


def shared_outline(
    scans: Sequence[Scan], laid: Sequence[Alignment], frame: Frame
) -> tuple[Array, str]:
    """The median of the user's outlines, or else of those found: one that jumps has no say."""
    drawn = any(scan.outline is not None for scan in scans)
    edges = []
    for scan, alignment in zip(scans, laid, strict=True):
        if scan.outline is not None or not drawn:
            with suppress(ScanError):
                edges.append(alignment.motion.inverse()(find_outline(scan) @ [1, 1j]))
    if not edges:
        depth = nan_mean(np.array([each.images[0] for each in laid]))
        cup = find_cup(frame, np.nan_to_num(depth), np.isfinite(depth))
        return cup + TYPICAL_RADIUS_MM * RAYS, "circle"
    middles = np.array([edge.mean() for edge in edges])
    centre = complex(np.median(middles.real), np.median(middles.imag))
    radii = np.median([reach(edge - centre, RAYS) for edge in edges], axis=0)
    return centre + radii * RAYS, "user" if drawn else "image"


def reach(corners: Array, directions: Array) -> Array:
    """How far an outline about the origin lies in each direction."""
    return np.interp(np.angle(directions), np.angle(corners), np.abs(corners), period=2 * np.pi)


def with_outline(scans: LazyScans, laid: Sequence[Alignment], edge: Array | None) -> LazyScans:
    """The scans, each with the outline where it lies in that scan."""
    if edge is None:
        return scans
    corrections = {}
    for id, alignment in zip(scans.ids, laid, strict=True):
        own = alignment.motion(edge)
        outline = np.column_stack([own.real, own.imag]).round(5).tolist()
        corrections[id] = {**scans.corrections.get(id, {}), "outline": outline}
    return LazyScans(scans.sources, scans.cache, corrections)
