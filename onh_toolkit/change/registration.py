"""The shift and turn that lay one scan on another, and how alike the two then are."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from onh_toolkit.change.frame import Frame, Motion, Movable, Picture
from onh_toolkit.eye.images import fit_plane, gradient, plane_terms
from onh_toolkit.eye.topography import Array

DETAIL_MM = 0.15  # anything broader is as much tilt, lighting and loss as it is landmark
SEARCH_TURNS = np.arange(-16, 17, 4)
MAX_SHIFT = 0.35  # of the field
DISC_WEIGHT = 0.1  # the disc may change, so it decides only where the retina has no landmarks
MAX_STEPS = 8
LEAST_OVERLAP = 0.2


class Match(NamedTuple):
    """likeness: the correlation of the landmarks. shared: how much of the target's relief the scan
    shows, which its noise does not lessen. distance: the depths' RMS difference in mm.
    """

    likeness: float
    shared: float
    distance: float


def search(moving: Movable, target: Picture) -> Motion:
    """The best of all shifts at a few turns, to about a pixel."""
    frame = target.frame
    shape = [fft.next_fast_len(int(count * (1 + MAX_SHIFT)) + 1, True) for count in frame.shape]

    def spectrum(picture: Picture) -> Array:
        return fft.rfft2(_landmarks(frame, picture.images, picture.measured, 2 * DETAIL_MM), shape)

    fixed = spectrum(target)
    turned = np.array([spectrum(moving.laid(Motion(0j, turn))) for turn in SEARCH_TURNS.tolist()])
    match = fft.irfft2((turned * fixed.conj()).sum(axis=1), shape)
    down, across = (fft.fftfreq(count) * count for count in shape)
    match[:, np.hypot(across, down[:, None]) > MAX_SHIFT * min(frame.shape)] = -np.inf
    match *= 1 - 0.1 * (SEARCH_TURNS[:, None, None] / SEARCH_TURNS.max()) ** 2  # ties: no turn
    turn, row, column = np.unravel_index(match.argmax(), match.shape)
    shift = complex(across[column], -down[row]) * frame.step
    return Motion(0j, float(SEARCH_TURNS[turn])).after(Motion(shift))


def refine(moving: Movable, target: Picture, motion: Motion, retina: Array) -> Motion:
    """Gauss-Newton steps on fine detail. `retina` is 1 outside the disc and 0 inside."""
    frame = target.frame
    trust = DISC_WEIGHT + (1 - DISC_WEIGHT) * retina
    size_mm = min(DETAIL_MM, 3 * frame.step)
    for _ in range(MAX_STEPS):
        laid = moving.laid(motion)
        both = laid.measured & target.measured
        own, wanted = (_detail(frame, each.images, both, size_mm) for each in (laid, target))
        own[1:] *= _size(wanted[1:]) / _size(own[1:])  # brightness has no fixed gain
        misfit = wanted - own
        # Noisy channels, steep walls and places that have changed all show as local misfit.
        noise = frame.local_mean(misfit**2, both, DETAIL_MM)
        noise += 0.5 * _size(misfit) ** 2 + 1e-4 * _size(wanted) ** 2
        weighted = _derivatives(frame, wanted) * (both * trust / noise).ravel().astype(np.float32)
        # Each image's slopes enter once, or their noise would add up and shorten the step.
        curvature = weighted @ _derivatives(frame, own).T
        # Far from the match that product means nothing, and a share of the usual one steadies it.
        usual = weighted @ _derivatives(frame, wanted).T
        curvature = 0.35 * (curvature + curvature.T) + 0.3 * usual
        step = np.linalg.lstsq(curvature, weighted @ misfit.ravel())[0]
        length = float(np.linalg.norm(step))
        x, y, turn = (step * min(1, frame.step / (length + 1e-12))).tolist()
        motion = motion.after(Motion(complex(x, y), float(np.degrees(turn))))
        if length < 0.03 * frame.step:
            break
    return motion


def level(frame: Frame, difference: Array, weights: Array) -> Array:
    """The plane (offset, two slopes) in a difference of depths, with little say for outliers."""
    plane = fit_plane(frame.points, difference, weights)
    for _ in range(3):
        misfit = (difference - plane_terms(frame.points) @ plane) ** 2
        typical = np.median(misfit[weights > weights.max() / 2]) + 1e-12
        plane = fit_plane(frame.points, difference, weights / (1 + misfit / (12 * typical)))
    return plane


def compare(scan: Picture, target: Picture) -> Match:
    """How alike two registered scans are, by the channel in which they are most alike."""
    frame, both = scan.frame, scan.measured & target.measured
    if both.mean() < LEAST_OVERLAP:
        return Match(0.0, 0.0, np.inf)
    own, wanted = (_landmarks(frame, each.images, both, DETAIL_MM) for each in (scan, target))
    likeness = np.mean(own * wanted, axis=(1, 2)) / (_size(own) * _size(wanted)).ravel()
    own, wanted = (_detail(frame, each.images[:1], both, DETAIL_MM) for each in (scan, target))
    weights = 1 / (frame.local_mean(wanted**2, both, DETAIL_MM) + 0.1 * _size(wanted) ** 2)
    shared = np.sum(weights * own * wanted) / (np.sum(weights * wanted**2) + 1e-9)
    difference = scan.images[0] - target.images[0]
    difference = difference - plane_terms(frame.points) @ fit_plane(frame.points, difference, both)
    distance = np.sqrt(np.mean(frame.local_mean(difference, both, DETAIL_MM)[both] ** 2))
    return Match(float(likeness.max()), float(shared), float(distance))


def _detail(frame: Frame, images: Array, measured: Array, size_mm: float) -> Array:
    fine = frame.local_mean(images, measured, max(0.6 * frame.step, size_mm / 6))
    return (fine - frame.local_mean(images, measured, size_mm)) * measured


def _landmarks(frame: Frame, images: Array, measured: Array, size_mm: float) -> Array:
    """Detail of even contrast, so that vessels count as much as the cup, which all eyes have."""
    detail = _detail(frame, images, measured, size_mm)
    detail = _detail(frame, detail, measured, size_mm)  # once more, for slopes at the edges
    power = frame.local_mean(detail**2, measured, size_mm)
    return detail / np.sqrt(power + 0.1 * _size(detail) ** 2)


def _size(images: Array) -> Array:
    return np.sqrt(np.mean(images**2, axis=(1, 2), keepdims=True)) + 1e-9


def _derivatives(frame: Frame, images: Array) -> Array:
    """(3, pixels): how the images change with a shift in x, one in y, and a turn in radians."""
    slope = gradient(images, frame.step)
    turn = slope.imag * frame.x.astype(np.float32) - slope.real * frame.y[:, None]
    return np.array([slope.real, slope.imag, turn], np.float32).reshape(3, -1)
