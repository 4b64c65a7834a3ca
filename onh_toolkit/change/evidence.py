"""One p-value for an eye: does any arc about its disc deepen with time?

The evidence for the visits in their true order is ranked among that for other orders. Nothing
that is learnt of the noise looks at the order, so a poor noise model costs power, never level.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg, ndimage, optimize, special

from onh_toolkit.change.frame import Frame
from onh_toolkit.eye.images import gradient
from onh_toolkit.eye.topography import Array

GRID = Frame((39, 39), 0.095)  # about the disc's centre
ARC_RADII_MM = (0.0, 0.3, 0.45, 0.6, 0.75, 0.9, 1.1, 1.4)
ARC_WIDTH_MM = 0.17
ARC_DEGREES = (12, 24, 60, 360)  # SDs, as the width is
RIM_MM = 0.7
DRAWS = 999
MODEL_VISITS = 16  # the noise model counts as much as this many visits of an arc's own scatter
SHRINKAGE = 0.9  # the share of a deepening arc's slope that is taken as real
LEAST_NOISE_MM = 1e-4


@dataclass(frozen=True, eq=False)
class Evidence:
    """noise: each visit's SD, relative to the others'. focus: the points, x + iy, of the arcs
    that most suggest a loss.
    """

    p_value: float
    noise: Array
    focus: Array


def weigh_evidence(frame: Frame, depth: Array, years: Array, centre: complex) -> Evidence:
    """For levelled depths (visits, rows, columns), NaN where missing."""
    residuals, slopes, inside = _about_disc(frame, depth, centre)
    spread = _noise_map(residuals, slopes, inside)
    noise = visit_noise(GRID.blur(residuals / spread, 0.08).reshape(len(depth), -1))
    mean = np.average(residuals, axis=0, weights=noise**-2)
    scores = _arc_scores((residuals - mean) / noise[:, None, None], inside / spread)

    observed, reordered, rotated = (_log_odds(scores, each) for each in contrasts(years, noise))
    evidence = special.logsumexp(observed)
    # Reordering is exact if visits are alike, whatever their noise, and rotation for Gaussian
    # noise, even if it grows over the years. The greater p-value holds if either is so.
    p_value = max(rank(evidence, special.logsumexp(each, axis=1)) for each in (reordered, rotated))
    loss = np.tensordot(special.softmax(observed[0]), _arcs()[0], 1)
    return Evidence(p_value, noise, centre + GRID.points[loss > loss.max() / 2])


def contrasts(years: Array, noise: Array) -> list[Array]:
    """Rows of unit weights for visits that were divided by their noise: those that give the
    slope, the same for other orders of the visits, and random ones.
    """
    rng, count = np.random.default_rng(0), len(years)
    if math.factorial(count) <= DRAWS:
        orders = np.array(list(itertools.permutations(years))[1:])
    else:
        orders = rng.permuted(np.tile(years, (DRAWS, 1)), axis=1)
    basis = linalg.null_space(1 / noise[None])  # of the weights that a constant does not move
    rows = [years[None] / noise, orders / noise, rng.normal(size=(DRAWS, count))]
    return [_unit(each @ basis @ basis.T) for each in rows]


def rank(observed: float, null: Array) -> float:
    """The share of all the values, the observed one included, that are at least as great."""
    limit = observed - 1e-6 * (1 + abs(observed))  # rounding must not break a tie
    return float((1 + np.sum(null >= limit)) / (1 + len(null)))


def visit_noise(residuals: Array) -> Array:
    """Each visit's noise SD, relative to the others', from (visits, samples)."""
    products = residuals.astype(float) @ residuals.T
    products /= np.trace(products) / len(products) + 1e-30
    variance = np.ones(len(residuals))
    for _ in range(8):  # EM: a visit's distance from the weighted mean, and that mean's own error
        weights = 1 / variance
        apart = np.eye(len(weights)) - weights / weights.sum()
        variance = np.diag(apart @ products @ apart.T) + 1 / weights.sum()
    return np.sqrt(variance / variance.mean())


def seen_enough(depth: Array) -> Array:
    """The pixels that most visits have a depth for. The others take no part in the test."""
    return np.isfinite(depth).mean(axis=0) >= 0.6


def _about_disc(frame: Frame, depth: Array, centre: complex) -> tuple[Array, Array, Array]:
    """On `GRID`: each visit less the mean; the steepness with and without tilt; the points seen."""
    seen = np.isfinite(depth)
    usable = seen_enough(depth)
    mean = np.nansum(depth, axis=0) / np.maximum(seen.sum(axis=0), 1)
    slope = gradient(frame.local_mean(mean, usable, max(0.3 * frame.step, 0.03)), frame.step)
    tilt = np.median(slope.real[usable]) + 1j * np.median(slope.imag[usable])
    images = [usable, np.abs(slope), np.abs(slope - tilt), *np.where(seen, depth - mean, 0)]
    blur_mm = 0.45 * np.sqrt(max(GRID.step**2 - frame.step**2, 1e-8))
    pixels = frame.pixels(centre + GRID.points)
    blurred = frame.blur(np.array(images) * usable, blur_mm)
    sampled = np.array([ndimage.map_coordinates(each, pixels, order=1) for each in blurred])
    inside = sampled[0] > 0.7
    return sampled[3:] * inside, sampled[1:3], inside


def _noise_map(residuals: Array, slopes: Array, inside: Array) -> Array:
    """The noise SD at each point, but for a factor. It is read from the finest detail, which a loss
    does not show in, and follows the slope as far as the slope explains it.
    """
    detail = (residuals - GRID.local_mean(residuals, inside, 0.07)) * inside
    size = np.sqrt(np.mean(detail**2, axis=0)) + LEAST_NOISE_MM
    terms = np.stack([np.ones_like(size), *slopes], axis=-1)
    spread = np.ones_like(size)
    for _ in range(2):
        weights = inside / spread
        line = optimize.nnls((terms * weights[..., None]).reshape(-1, 3), (size * weights).ravel())
        spread = terms @ line[0] + 0.05 * size.mean()
    power = (size / spread) ** 2
    power /= power[inside].mean()
    by_chance = 2 / (len(residuals) - 1)  # the variance of a chi-squared over its mean
    trust = 1 - by_chance / max(power[inside].var(), by_chance)
    return spread * np.sqrt(1 - trust + trust * GRID.local_mean(power, inside, 0.08))


def _arc_scores(residuals: Array, weights: Array) -> Array:
    """(visits, arcs): each visit's depth along each arc in noise SDs, by a matched filter."""
    spectra, arcs = (
        fft.dctn(images * weights.astype(np.float32), axes=(1, 2), norm="ortho")
        for images in (residuals, _arcs()[0])
    )
    # Whitened: neighbours' noise is alike, and what they share says little about a loss.
    power = np.sum(spectra**2, axis=0) / (len(spectra) - 1)
    rings = np.rint(np.hypot(*np.indices(power.shape))).astype(int)
    sums, counts = (
        ndimage.gaussian_filter1d(np.bincount(rings.ravel(), each.ravel()), 1.0)
        for each in (power, np.ones(power.shape))
    )
    amplitude = np.sqrt(sums / counts + 0.3 * power.mean() + 1e-6)[rings].astype(np.float32)
    spectra, arcs = ((each / amplitude).reshape(len(each), -1) for each in (spectra, arcs))
    return (spectra @ _unit(arcs).T).astype(np.float32)


def _log_odds(scores: Array, weights: Array) -> Array:
    """(rows of weights, arcs): the log-odds that the arc deepens, but for a constant."""
    slopes = np.maximum(weights.astype(np.float32) @ scores, 0)
    # An arc that wanders from visit to visit has to deepen more to count.
    explained = SHRINKAGE * slopes**2 / (MODEL_VISITS + np.sum(scores**2, axis=0))
    return _arcs()[1] - (MODEL_VISITS + len(scores) - 1) / 2 * np.log1p(-explained)


@functools.cache
def _arcs() -> tuple[Array, Array]:
    """Notches, half rims and rings as (arcs, rows, columns), and the log of each one's prior."""
    arcs, priors = [], []
    for radius, degrees in itertools.product(ARC_RADII_MM, ARC_DEGREES):
        if degrees < 360 and np.radians(degrees) * radius < GRID.step:
            continue
        ring = _bell(np.abs(GRID.points) - radius, ARC_WIDTH_MM)
        for middle in np.radians(np.arange(0, 360, degrees)):
            aside = np.degrees(np.angle(GRID.points * np.exp(-1j * middle)))
            arcs.append(ring * _bell(aside, degrees))
            priors.append(0.1 + _bell(radius - RIM_MM, 0.2))
    return np.array(arcs, np.float32), np.log(priors, dtype=np.float32)


def _bell(distance: Array | float, sd: float) -> Array:
    return np.exp(-((distance / sd) ** 2) / 2)


def _unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)
