"""The shift, turn and scale that lay an eye's scans on one another, and which do not belong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from onh_toolkit.change.frame import Frame, Motion, Movable, Picture
from onh_toolkit.change.levelling import retina
from onh_toolkit.eye.images import gradient, less_parabola
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array

COARSEST_MM = 0.13
DETAIL_MM = 0.15  # anything broader is as much tilt, lighting and loss as it is landmark
SEARCH_TURNS = np.arange(-16, 17, 4)  # degrees
SEARCH_SCALES = 1.1 ** np.arange(-2, 3)
MAX_SHIFT = 0.35  # of the field
DISC_WEIGHT = 0.1  # the disc may change, so it decides only where the retina has no landmarks
MAX_STEPS = 8
ANCHORS_TRIED = 4
LEAST_OVERLAP = 0.2
NOISE_MM = 0.04  # two people's eyes seldom come this close, so scans that do are not told apart


class Match(NamedTuple):
    """How one scan lies on another, and how alike they then are.

    likeness: the correlation of the landmarks. shared: how much of the other's relief the scan
    shows, which its noise does not lessen. distance: the depths' RMS difference in mm.
    """

    motion: Motion
    likeness: float
    shared: float
    distance: float


def register(
    scans: Sequence[Scan], images: Sequence[Array], centres: Sequence[complex], frame: Frame
) -> tuple[dict[int, Motion], list[float]]:
    """Find the motion of each scan that belongs, from the first that does, and every likeness.

    `images` are each scan's (channels, rows, columns), depth first; `centres` are its disc's.
    """
    frames = [frame]
    while 2 * frames[0].step <= COARSEST_MM:
        frames.insert(0, Frame(len(frames[0].y) // 2, len(frames[0].x) // 2, 2 * frames[0].step))
    pyramids = [[Movable(*each, f) for f in frames] for each in zip(scans, images, strict=True)]
    chance = 0.08 + 0.5 / (min(frame.shape) * frame.step)  # what two people's eyes seldom reach
    trials = []
    # The anchor is the first scan, unless the others are unlike it: it may be the wrong one.
    for anchor in np.unique(np.linspace(0, len(scans) - 1, ANCHORS_TRIED).astype(int)).tolist():
        targets = [each.laid(Motion()) for each in pyramids[anchor]]
        others = pyramids[:anchor] + pyramids[anchor + 1 :]
        matches = [_match(each, targets, centres[anchor]) for each in others]
        scores = [match[1:] for match in matches] or [(1.0, 1.0, 0.0)]
        typical = Match(Motion(), *np.quantile(scores, 0.5, axis=0, method="higher").tolist())
        trials.append((typical, [*matches[:anchor], typical, *matches[anchor:]]))
        if typical.likeness >= 1.5 * chance or len(scans) <= 2:
            break
    typical, matches = max(trials, key=lambda trial: trial[0].likeness)
    best = max(matches, key=lambda match: match.likeness)
    kept = [n for n, m in enumerate(matches) if m is typical or _belongs(m, typical, best, chance)]
    back = matches[kept[0]].motion.inverse()
    return {row: matches[row].motion.after(back) for row in kept}, [m.likeness for m in matches]


def _belongs(match: Match, typical: Match, best: Match, chance: float) -> bool:
    """Tell whether a scan is more alike than two people's are, and not far less than the rest."""
    _, likeness, shared, distance = match
    unrelated = likeness < chance and shared < 1.4 * chance and distance > NOISE_MM
    usual = best if likeness < chance else typical  # the typical match may itself have failed
    odd = likeness < 0.6 * usual.likeness and shared < 0.6 * usual.shared
    # The right reflectance must not vouch for the wrong depth.
    other_depth = shared < typical.shared / 3 and typical.shared >= 2 * chance
    return not (unrelated or other_depth or (odd and usual.likeness >= 1.5 * chance))


def _match(pyramid: Sequence[Movable], targets: Sequence[Picture], centre: complex) -> Match:
    """Register one scan from coarse to fine, and compare it by the channel that is most alike."""
    motion = _search(pyramid[0], targets[0])
    for moving, target in zip(pyramid, targets, strict=True):
        motion = _refine(moving, target, motion, centre)
    frame, laid = moving.frame, moving.laid(motion)
    both, pair = laid.measured & target.measured, (laid.images, target.images)
    if both.mean() < LEAST_OVERLAP:
        return Match(motion, 0.0, 0.0, np.inf)
    own, wanted = (_landmarks(frame, each, both, DETAIL_MM) for each in pair)
    likeness = np.mean(own * wanted / (_size(own) * _size(wanted)), axis=(1, 2)).max()
    own, wanted = (_detail(frame, each[:1], both, DETAIL_MM) for each in pair)
    weights = 1 / (frame.local_mean(wanted**2, both, DETAIL_MM) + 0.1 * _size(wanted) ** 2)
    shared = np.sum(weights * own * wanted) / (np.sum(weights * wanted**2) + 1e-9)
    apart = less_parabola(frame.x, frame.y, laid.images[0] - target.images[0], both)
    return Match(motion, likeness, shared, frame.local_mean(apart, both, DETAIL_MM)[both].std())


def _search(moving: Movable, target: Picture) -> Motion:
    """Find the best of all shifts at a few turns and scales, to about a pixel."""
    frame = moving.frame
    factors = np.outer(SEARCH_SCALES, np.exp(1j * np.radians(SEARCH_TURNS))).ravel()
    shape = [fft.next_fast_len(int(count * (1 + MAX_SHIFT)) + 1, True) for count in frame.shape]
    pictures = [target, *(moving.laid(Motion(0j, factor), order=1) for factor in factors)]
    spectra = fft.rfft2([_landmarks(frame, *each, 2 * DETAIL_MM) for each in pictures], shape)
    match = fft.irfft2((spectra[1:] * spectra[0].conj()).sum(axis=1), shape)
    down, across = (fft.fftfreq(count) * count for count in shape)
    match[:, np.hypot(across, down[:, None]) > MAX_SHIFT * min(frame.shape)] = -np.inf
    match *= 1 - 1.3 * np.abs(np.log(factors))[:, None, None] ** 2  # ties: no turn, same scale
    best, row, column = np.unravel_index(match.argmax(), match.shape)
    shift = complex(across[column], -down[row]) * frame.step
    return Motion(0j, complex(factors[best])).after(Motion(shift))


def _refine(moving: Movable, target: Picture, motion: Motion, centre: complex) -> Motion:
    """Take Gauss-Newton steps on the fine detail."""
    frame = moving.frame
    trust = DISC_WEIGHT + (1 - DISC_WEIGHT) * retina(frame.points - centre)
    size_mm = min(DETAIL_MM, 3 * frame.step)
    for _ in range(MAX_STEPS):
        laid = moving.laid(motion)
        both = laid.measured & target.measured
        own, wanted = (_detail(frame, each.images, both, size_mm) for each in (laid, target))
        own[1:] *= _size(wanted[1:]) / _size(own[1:])  # brightness has no fixed gain
        misfit, slopes = wanted - own, _derivatives(frame, wanted)
        # Noisy channels, steep walls and places that have changed all show as local misfit.
        noise = frame.local_mean(misfit**2, both, DETAIL_MM)
        noise += 0.5 * _size(misfit) ** 2 + 1e-4 * _size(wanted) ** 2
        weighted = slopes * (both * trust / noise).ravel().astype(np.float32)
        # Each image's slopes enter once, or their noise would add up and shorten the step.
        curvature = weighted @ _derivatives(frame, own).T
        # Far from the match that product means nothing, and a share of the usual one steadies it.
        curvature = 0.35 * (curvature + curvature.T) + 0.3 * weighted @ slopes.T
        step = np.linalg.lstsq(curvature, weighted @ misfit.ravel())[0]
        length = float(np.linalg.norm(step))
        x, y, scale, turn = (step * min(1, frame.step / (length + 1e-12))).tolist()
        motion = motion.after(Motion(complex(x, y), np.exp(complex(scale, turn))))
        if length < 0.03 * frame.step:
            break
    return motion


def _detail(frame: Frame, images: Array, measured: Array, size_mm: float) -> Array:
    fine = frame.local_mean(images, measured, max(0.6 * frame.step, size_mm / 6))
    return (fine - frame.local_mean(images, measured, size_mm)) * measured


def _landmarks(frame: Frame, images: Array, measured: Array, size_mm: float) -> Array:
    """Even out the detail's contrast, so that vessels count as much as the cup, which all have."""
    detail = _detail(frame, images, measured, size_mm)
    detail = _detail(frame, detail, measured, size_mm)  # once more, for slopes at the edges
    power = frame.local_mean(detail**2, measured, size_mm)
    return detail / np.sqrt(power + 0.1 * _size(detail) ** 2)


def _size(images: Array) -> Array:
    return np.sqrt(np.mean(images**2, axis=(1, 2), keepdims=True)) + 1e-9


def _derivatives(frame: Frame, images: Array) -> Array:
    """Differentiate by the shifts in x and y, the log of the scale, and the turn: (4, pixels)."""
    slope = gradient(images, frame.step)
    outward = slope * frame.points.conj().astype(np.complex64)
    return np.array([slope.real, slope.imag, outward.real, outward.imag], np.float32).reshape(4, -1)
