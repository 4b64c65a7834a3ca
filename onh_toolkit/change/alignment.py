"""All of an eye's scans laid on one another, and those that do not belong picked out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onh_toolkit.change.frame import Frame, Motion, Movable, Picture
from onh_toolkit.change.registration import Match, compare, level, refine, search
from onh_toolkit.eye.channels import Kind, channel
from onh_toolkit.eye.finder import rough_centre
from onh_toolkit.eye.images import fill_holes, plane_terms
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array

DISC_MM, MARGIN_MM = 1.05, 0.3  # the retina begins this far from the centre, and fades in
COARSEST_MM = 0.13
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
    pyramids = [_pyramid(scan, names, frame) for scan in scans]
    centres = [complex(*rough_centre(scan)) for scan in scans]
    movables = [pyramid[-1] for pyramid in pyramids]
    anchor, motions, matches = _lay_on_anchor(pyramids, centres)
    mismatches = _mismatches(matches, anchor, _chance(frame))
    kept = [row for row in range(len(scans)) if row not in mismatches]

    # Again on the mean of the others, which has less noise than any one scan.
    laid = [movables[row].laid(motions[row]) for row in kept]
    retina = _retina(frame, centres[anchor])
    images, measured, _ = _levelled(laid, retina)
    sums, counts = (images * measured).sum(axis=0), measured.sum(axis=0)
    if len(kept) > 2:
        for row, own, seen in zip(kept, images, measured, strict=True):
            others = (counts - seen)[0]
            mean = Picture(frame, (sums - own * seen) / np.maximum(others, 1), others > 0)
            better = refine(movables[row], mean, motions[row], retina)
            motions[row] = _towards(motions[row], better, 1 - 1 / len(kept))

    back = motions[kept[0]].inverse()
    moves = [Motion(), *(motions[row].after(back) for row in kept[1:])]
    laid = [movables[row].laid(move) for row, move in zip(kept, moves, strict=True)]
    images, measured, planes = _levelled(laid, _retina(frame, centres[kept[0]]))
    images = np.where(measured, images, np.nan)[:, : 1 + ("reflectance" in names)]
    if len(scans) > 1:
        matches[anchor] = _typical(matches, anchor)
    return dict(zip(kept, map(Alignment, moves, planes, images), strict=True)), matches


def _lay_on_anchor(
    pyramids: Sequence[list[Movable]], centres: Sequence[complex]
) -> tuple[int, list[Motion], list[Match]]:
    """The anchor is the first scan, unless the others are unlike it: it may be the wrong one."""
    trials, count = [], len(pyramids)
    for anchor in np.unique(np.linspace(0, count - 1, ANCHORS_TRIED).astype(int)).tolist():
        targets = [each.laid(Motion()) for each in pyramids[anchor]]
        retinas = [_retina(target.frame, centres[anchor]) for target in targets]
        motions, matches = [Motion()] * count, [Match(1.0, 1.0, 0.0)] * count
        for row, pyramid in enumerate(pyramids):
            if row != anchor:
                motion = search(pyramid[0], targets[0])
                for moving, target, retina in zip(pyramid, targets, retinas, strict=True):
                    motion = refine(moving, target, motion, retina)
                motions[row], matches[row] = motion, compare(pyramid[-1].laid(motion), targets[-1])
        likeness = _typical(matches, anchor).likeness
        trials.append((likeness, (anchor, motions, matches)))
        if likeness >= 1.5 * _chance(targets[0].frame) or count <= 2:
            break
    return max(trials, key=lambda trial: trial[0])[1]


def _typical(matches: Sequence[Match], anchor: int) -> Match:
    others = [match for row, match in enumerate(matches) if row != anchor] or matches
    return Match(*np.quantile(others, 0.5, axis=0, method="higher").tolist())


def _chance(frame: Frame) -> float:
    """The likeness that two people's eyes seldom reach. A small field matches more easily."""
    return 0.08 + 0.5 / (min(frame.shape) * frame.step)


def _mismatches(matches: Sequence[Match], anchor: int, chance: float) -> set[int]:
    """Scans no more alike than two people's are, or far less alike than the rest."""
    typical = _typical(matches, anchor)
    mismatches = set()
    for row, (likeness, shared, distance) in enumerate(matches):
        unrelated = likeness < chance and shared < 1.4 * chance and distance > NOISE_MM
        odd = likeness < 0.6 * typical.likeness and shared < 0.6 * typical.shared
        # The right reflectance must not vouch for the wrong depth.
        other_depth = shared < typical.shared / 3 and typical.shared >= 2 * chance
        if unrelated or other_depth or (odd and typical.likeness >= 1.5 * chance):
            mismatches.add(row)
    return mismatches


def _retina(frame: Frame, centre: complex) -> Array:
    """Weigh the pixels: 1 outside the disc, where little changes, and 0 inside."""
    return np.clip((np.abs(frame.points - centre) - DISC_MM) / MARGIN_MM, 0, 1)


def _levelled(laid: Sequence[Picture], retina: Array) -> tuple[Array, Array, Array]:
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
    """Whether the scan has this brightness image. A thickness changes with the disease."""
    if channel(name).kind is not Kind.BRIGHTNESS or name not in scan.images:
        return False
    return bool(np.isfinite(scan.images[name]).sum() > np.isfinite(scan.depth).sum() / 2)


def _pyramid(scan: Scan, names: Sequence[str], frame: Frame) -> list[Movable]:
    """Depth, reflectance, and the mean of any other images: in OCT, the vessels' shadows."""
    images = [scan.depth]
    if "reflectance" in names:
        images.append(scan.images["reflectance"])
    if others := [scan.images[name] for name in names if name != "reflectance"]:
        images.append(np.mean(others, axis=0))
    stack = np.array(images, np.float32)
    for brightness in stack[1:]:  # its holes must not cost the depth its pixels
        brightness[:] = fill_holes(brightness)
    return [Movable(scan, stack, each) for each in frame.pyramid(COARSEST_MM)]
