"""All of an eye's scans laid on one another, and those that do not belong picked out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onh_toolkit.change.frame import Frame, Motion, Movable, plane_terms
from onh_toolkit.change.registration import Match, Target, compare, level, refine, search
from onh_toolkit.scan import Array, Scan

DISC_MM, MARGIN_MM = 1.05, 0.3  # the retina begins this far from the centre, and fades in
CUP_MM = 0.3
ANCHORS_TRIED = 4
NOISE_MM = 0.04  # two people's eyes seldom come this close, so scans that do are not told apart


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where one scan lies, relative to the first that belongs.

    motion: takes the first scan's points to this one's. plane: the offset and slopes by which its
    depth is greater. images: its depth and any reflectance on the frame, levelled, NaN if missing.
    """

    motion: Motion
    plane: Array
    images: Array


def align(scans: Sequence[Scan], frame: Frame) -> tuple[dict[int, Alignment], list[Match]]:
    """The alignment of each scan that belongs, by position, and every scan's match."""
    names = [name for name in scans[0].images if all(_shows(scan, name) for scan in scans)]
    movables = [Movable(scan, _images(scan, names), frame) for scan in scans]
    anchor, motions, matches = _lay_on_anchor(movables, frame)
    strangers = _strangers(matches, anchor, _chance(frame))
    kept = [row for row in range(len(scans)) if row not in strangers]

    # Again on the mean of the others, which has less noise than any one scan.
    laid = [Target(frame, *movables[row].at(motions[row](frame.points))) for row in kept]
    retina = _retina(laid[kept.index(anchor)])
    images, measured, _ = _levelled(laid, retina)
    sums, counts = (images * measured).sum(axis=0), measured.sum(axis=0)
    if len(kept) > 2:
        for row, own, seen in zip(kept, images, measured, strict=True):
            others = (counts - seen)[0]
            mean = Target(frame, (sums - own * seen) / np.maximum(others, 1), others > 0)
            better = refine(movables[row], mean, motions[row], retina)
            motions[row] = _towards(motions[row], better, 1 - 1 / len(kept))

    back = motions[kept[0]].inverse()
    moves = [Motion(), *(motions[row].after(back) for row in kept[1:])]
    laid = [
        Target(frame, *movables[row].at(move(frame.points)))
        for row, move in zip(kept, moves, strict=True)
    ]
    images, measured, planes = _levelled(laid, _retina(laid[kept.index(anchor)]))
    images = np.where(measured, images, np.nan)[:, : 1 + ("reflectance" in names)]
    return dict(zip(kept, map(Alignment, moves, planes, images), strict=True)), matches


def find_cup(frame: Frame, depth: Array, measured: Array) -> complex:
    """The middle of the deepest hollow, or mid-image if there is none. It needs no reflectance."""
    flat = depth - plane_terms(frame.points) @ level(frame, depth, measured)
    hollow = frame.local_mean(flat, measured, CUP_MM) - frame.local_mean(flat, measured, 2 * CUP_MM)
    # Operators aim at the disc.
    hollow = hollow * np.exp(-((np.abs(frame.points) / (0.6 * frame.x[-1])) ** 2) / 2)
    weights = np.maximum(hollow - hollow.max() / 2, 0) + 1e-9
    return complex(np.average(frame.points, weights=weights))


def _lay_on_anchor(
    movables: Sequence[Movable], frame: Frame
) -> tuple[int, list[Motion], list[Match]]:
    """The anchor is the first scan, unless the others are unlike it: it may be the wrong one."""
    trials = []
    for anchor in np.unique(np.linspace(0, len(movables) - 1, ANCHORS_TRIED).astype(int)).tolist():
        target = Target(frame, *movables[anchor].at(frame.points))
        retina = _retina(target)
        motions, matches = [Motion()] * len(movables), [Match(1.0, 1.0, 0.0)] * len(movables)
        for row, moving in enumerate(movables):
            if row != anchor:
                motions[row] = refine(moving, target, search(moving, target), retina)
                laid = Target(frame, *moving.at(motions[row](frame.points)))
                matches[row] = compare(laid, target)
        likeness = _typical(matches, anchor).likeness
        trials.append((likeness, (anchor, motions, matches)))
        if likeness >= 1.5 * _chance(frame) or len(movables) <= 2:
            break
    return max(trials, key=lambda trial: trial[0])[1]


def _typical(matches: Sequence[Match], anchor: int) -> Match:
    others = [match for row, match in enumerate(matches) if row != anchor] or matches
    return Match(*np.quantile(others, 0.5, axis=0, method="higher").tolist())


def _chance(frame: Frame) -> float:
    """The likeness that two people's eyes seldom reach. A small field matches more easily."""
    return 0.08 + 0.5 / (min(frame.shape) * frame.step)


def _strangers(matches: Sequence[Match], anchor: int, chance: float) -> set[int]:
    """Scans no more alike than two people's are, or far less alike than the rest."""
    typical = _typical(matches, anchor)
    strangers = set()
    for row, (likeness, shared, distance) in enumerate(matches):
        unrelated = likeness < chance and shared < 1.4 * chance and distance > NOISE_MM
        odd = likeness < 0.6 * typical.likeness and shared < 0.6 * typical.shared
        if unrelated or (odd and typical.likeness >= 1.5 * chance):
            strangers.add(row)
    return strangers


def _retina(scan: Target) -> Array:
    """1 outside the disc, where little changes, and 0 inside."""
    centre = find_cup(scan.frame, scan.images[0], scan.measured)
    return np.clip((np.abs(scan.frame.points - centre) - DISC_MM) / MARGIN_MM, 0, 1)


def _levelled(laid: Sequence[Target], retina: Array) -> tuple[Array, Array, Array]:
    """Every scan with the first one's offset, tilt and brightness; where measured; the planes."""
    frame = laid[0].frame
    images = np.array([each.images for each in laid])
    measured = np.array([each.measured for each in laid])[:, None]
    # The same pixels level every scan, or the retina's own shape would pass for tilt.
    common = measured[:, 0].all(axis=0)
    planes = np.zeros((len(laid), 3))
    for row in range(1, len(laid)):
        both = measured[0, 0] & measured[row, 0]
        weights = (retina + 1e-3) * (common + 1e-2 * both) + 1e-12
        planes[row] = level(frame, images[row, 0] - images[0, 0], weights)
        images[row, 0] -= plane_terms(frame.points) @ planes[row]
        first, own = (np.abs(each[1:, both]).sum(axis=1) + 1e-12 for each in images[[0, row]])
        images[row, 1:] *= (first / own)[:, None, None]
    return images, measured, planes


def _towards(start: Motion, end: Motion, share: float) -> Motion:
    """Part of the way: the others come to meet this scan."""
    return Motion(
        start.shift + share * (end.shift - start.shift),
        start.turn + share * (end.turn - start.turn),
    )


def _shows(scan: Scan, name: str) -> bool:
    return name in scan.images and np.isnan(scan.images[name]).mean() < 0.5


def _images(scan: Scan, names: Sequence[str]) -> Array:
    """Depth, reflectance, and the mean of any other images: in OCT, the vessels' shadows."""
    images = [scan.depth]
    if "reflectance" in names:
        images.append(scan.images["reflectance"])
    if others := [scan.images[name] for name in names if name != "reflectance"]:
        images.append(np.mean(others, axis=0))
    return np.array(images, np.float32)
