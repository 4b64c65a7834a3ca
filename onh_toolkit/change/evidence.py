"""One p-value for an eye: does any arc about its disc deepen faster than a healthy one?

The evidence for the visits in their true order is ranked among that for other orders. Nothing
that is learnt of the noise looks at the order, so a poor noise model costs power, never level.
Since healthy eyes thin too, the arc with most evidence must also beat a least rate.
"""

import functools
import itertools
import math

import numpy as np
from scipy import fft, linalg, ndimage, optimize, special, stats

from onh_toolkit.change.frame import Frame, nan_mean
from onh_toolkit.eye.images import gradient
from onh_toolkit.eye.topography import Array

LEAST_RATE_MM = 0.003  # a year; healthy rims thin by about 0.001
GRID = Frame(39, 39, 0.095)  # about the disc's centre
ARC_RADII_MM = (0.0, 0.3, 0.45, 0.6, 0.75, 0.9, 1.1, 1.4)
ARC_WIDTH_MM = 0.17
ARC_DEGREES = (12, 24, 60, 360)  # SDs, as the width is
RIM_MM, RETINA_MM = 0.7, 1.4
DRAWS = 999
MODEL_VISITS = 16  # the noise model counts as much as this many visits of an arc's own scatter
SHRINKAGE = 0.9  # the share of a deepening arc's slope that is taken as real
EVEN_SHARE = 0.05  # of the test's level, kept for a thinning that is the same everywhere
LEAST_NOISE_MM = 1e-4


def weigh_evidence(
    frame: Frame, depth: Array, years: Array, centre: complex
) -> tuple[float, Array]:
    """Test levelled depths (visits, rows, columns), which are NaN where missing.

    Returns the p-value, and the points x + iy of the arcs that most suggest a loss.
    """
    # The whole retina's level is tested apart: a coarse membrane's error would drown the arcs.
    apart = np.nan_to_num(depth - nan_mean(depth))
    level = np.average(apart, (1, 2), _on_retina(frame, depth, centre))
    p_even = stats.linregress(years, level - LEAST_RATE_MM * years, alternative="greater").pvalue
    residuals, slopes, inside = _about_disc(frame, depth - level[:, None, None], centre)
    spread, noise = _noise_map(residuals, slopes, inside), visit_noise(frame, depth, centre)
    mean = np.average(residuals, axis=0, weights=noise**-2)
    scores, gains = _arc_scores((residuals - mean) / noise[:, None, None], inside / spread)

    observed, reordered, rotated = (_log_odds(scores, each) for each in contrasts(years, noise))
    evidence = special.logsumexp(observed)
    # Reordering is exact if visits are alike, whatever their noise, and rotation for Gaussian
    # noise, even if it grows over the years. The greater p-value holds if either is so.
    p_value = max(rank(evidence, special.logsumexp(each, axis=1)) for each in (reordered, rotated))
    best, times = observed.argmax(), (years - np.average(years, weights=noise**-2)) / noise
    p_value = max(p_value, _p_of_ageing(scores, times, int(best), LEAST_RATE_MM * gains[best]))
    p_value = float(min(p_value / (1 - EVEN_SHARE), p_even / EVEN_SHARE, 1))
    loss = np.tensordot(special.softmax(observed[0]), _arcs()[0], 1)
    return p_value, centre + GRID.points[loss > loss.max() / 2]


def contrasts(years: Array, noise: Array) -> list[Array]:
    """Make rows of unit weights for visits that were divided by their noise.

    They are those that give the slope, the same for other orders of the visits, and random ones.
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
    """Compute the share of the values, the observed one included, that are at least as great."""
    limit = observed - 1e-6 * (1 + abs(observed))  # rounding must not break a tie
    return float((1 + np.sum(null >= limit)) / (1 + len(null)))


def visit_noise(frame: Frame, depth: Array, centre: complex) -> Array:
    """Estimate each visit's noise SD, relative to the others', from the retina's detail.

    In the disc, a visit's distance from the others is not its noise: it may be the loss.
    """
    trust, detail = _on_retina(frame, depth, centre), np.nan_to_num(depth - nan_mean(depth))
    for _ in range(2):  # twice, for slopes at the edges
        detail = frame.local_mean(detail, trust, 0.08) - frame.local_mean(detail, trust, 0.2)
    power = np.average(detail**2, (1, 2), trust) + 1e-20
    # Each visit's distance from the mean holds a share of all the others' noise.
    variance = np.maximum(power - power.mean() / (len(depth) - 1), power.mean() / 20)
    return np.sqrt(variance / variance.mean())


def seen_enough(depth: Array) -> Array:
    """Mark the pixels that most visits have a depth for. The others take no part in the test."""
    return np.isfinite(depth).mean(axis=0) >= 0.6


def _on_retina(frame: Frame, depth: Array, centre: complex) -> Array:
    """Weigh each visit's pixels, so that the disc counts only in a field that shows no retina."""
    return np.isfinite(depth) * ((np.abs(frame.points - centre) > RETINA_MM) + 1e-5) + 1e-12


def _about_disc(frame: Frame, depth: Array, centre: complex) -> tuple[Array, Array, Array]:
    """Sample on `GRID` each visit less the mean, the slope with and without tilt, and the mask."""
    usable, mean = seen_enough(depth), np.nan_to_num(nan_mean(depth))
    slope = gradient(frame.local_mean(mean, usable, max(0.3 * frame.step, 0.03)), frame.step)
    tilt = np.median(slope.real[usable]) + 1j * np.median(slope.imag[usable])
    images = [usable, np.abs(slope), np.abs(slope - tilt), *np.nan_to_num(depth - mean)]
    blur_mm = 0.45 * np.sqrt(max(GRID.step**2 - frame.step**2, 1e-8))
    pixels = frame.pixels(centre + GRID.points)
    blurred = frame.blur(np.array(images) * usable, blur_mm)
    sampled = np.array([ndimage.map_coordinates(each, pixels, order=1) for each in blurred])
    inside = sampled[0] > 0.7
    return sampled[3:] * inside, sampled[1:3], inside


def _noise_map(residuals: Array, slopes: Array, inside: Array) -> Array:
    """Estimate the noise SD at each point, but for a factor, as a line in the surface's slopes.

    It is read from the finest detail, in which a loss does not show.
    """
    detail = (residuals - GRID.local_mean(residuals, inside, 0.07)) * inside
    size = np.sqrt(np.mean(detail**2, axis=0)) + LEAST_NOISE_MM
    terms = np.stack([np.ones_like(size), *slopes], axis=-1)
    return terms @ optimize.nnls(terms[inside], size[inside])[0] + 0.05 * size.mean()


def _arc_scores(residuals: Array, weights: Array) -> tuple[Array, Array]:
    """Score each visit's depth along each arc in noise SDs, by a matched filter.

    Returns the scores (visits, arcs), and each arc's score for a loss of 1 mm at its deepest.
    """
    spectra, arcs = (
        fft.dctn(images * weights.astype(np.float32), axes=(1, 2), norm="ortho")
        for images in (residuals, _arcs()[0])
    )
    # Whitened: neighbours' noise is alike, and what they share says little about a loss.
    power = np.sum(spectra**2, axis=0) / (len(spectra) - 1) + 1e-6
    # Smoothed as logarithms, so that a loss's own few frequencies raise it little.
    typical = 1.2 * np.exp(ndimage.gaussian_filter(np.log(power), 2))
    amplitude = np.sqrt(typical + 0.15 * power.mean()).astype(np.float32)
    spectra, arcs = ((each / amplitude).reshape(len(each), -1) for each in (spectra, arcs))
    return (spectra @ _unit(arcs).T).astype(np.float32), np.linalg.norm(arcs, axis=1)


def _log_odds(scores: Array, weights: Array) -> Array:
    """Compute, for each row of weights, the log-odds that each arc deepens, but for a constant."""
    slopes = np.maximum(weights.astype(np.float32) @ scores, 0)
    # An arc that wanders from visit to visit has to deepen more to count.
    explained = SHRINKAGE * slopes**2 / (MODEL_VISITS + np.sum(scores**2, axis=0))
    return _arcs()[1] - (MODEL_VISITS + len(scores) - 1) / 2 * np.log1p(-explained)


def _p_of_ageing(scores: Array, times: Array, arc: int, least: float) -> float:
    """Test that one arc's score rises by over `least` a year, given centred, weighted times."""
    length, freedom = np.linalg.norm(times), len(times) - 2
    slopes = times @ scores / length
    scatter = np.maximum(np.sum(scores**2, axis=0) - slopes**2, 1e-12)
    lent = MODEL_VISITS * np.median(scatter) / freedom  # by the other arcs
    error = np.sqrt((lent + scatter[arc]) / (MODEL_VISITS + freedom))
    return float(special.stdtr(MODEL_VISITS + freedom, (least * length - slopes[arc]) / error))


@functools.cache
def _arcs() -> tuple[Array, Array]:
    """Make notches, half rims and rings as (arcs, rows, columns), and each one's log prior."""
    arcs, priors = [], []
    for radius, degrees in itertools.product(ARC_RADII_MM, ARC_DEGREES):
        if degrees < 360 and np.radians(degrees) * radius < GRID.step:
            continue
        ring = _bell(np.abs(GRID.points) - radius, ARC_WIDTH_MM)
        for middle in np.radians(np.arange(0, 360, degrees)):
            aside = np.degrees(np.angle(GRID.points * np.exp(-1j * middle)))
            arcs.append(ring * _bell(aside, degrees))
            # Glaucoma favours the rim, and there the poles.
            priors.append((0.1 + _bell(radius - RIM_MM, 0.2)) * (1 + 3 * np.sin(middle) ** 2))
    return np.array(arcs, np.float32), np.log(priors, dtype=np.float32)


def _bell(distance: Array | float, sd: float) -> Array:
    return np.exp(-((distance / sd) ** 2) / 2)


def _unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)
