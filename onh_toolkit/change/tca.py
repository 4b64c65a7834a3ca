"""A test in the style of topographic change analysis (Chauhan et al. 2000), by superpixel.

The superpixels, the clusters and the need for confirmation are the HRT's. The p-value is our own.
"""

import numpy as np
from scipy import linalg, ndimage, special

from onh_toolkit.change.evidence import LEAST_NOISE_MM, LEAST_RATE_MM, rank, visit_noise
from onh_toolkit.change.series import Series
from onh_toolkit.eye.topography import Array

SUPERPIXEL_MM = 0.045  # 4 pixels of the HRT's
CLUSTER_MM2 = 20 * SUPERPIXEL_MM**2
SUPERPIXEL_LEVEL = 0.05
FOLLOW_UPS, CONFIRMATIONS = 3, 2  # of the last three visits, two must show the change
DRAWS = 399


def topographic_change(series: Series) -> tuple[float, Array]:
    """Test two visits or more, and mark the clusters of confirmed deepening.

    The p-value ranks the largest cluster among those of visits mixed at random, which keeps the
    noise between days that the superpixels' own test leaves out.
    """
    frame, visits = series.frame, series.visit_of_scan
    scans = series.laid[:, 0] - LEAST_RATE_MM * series.years[visits, None, None]
    known = np.isfinite(scans).all(axis=0) & series.near_disc
    # Testing each superpixel's mean is the analysis of variance for any correlation within it.
    side = max(1, round(SUPERPIXEL_MM / frame.step))
    middles = np.s_[..., side // 2 :: side, side // 2 :: side]
    centred, tested = np.where(known, scans - scans.mean(axis=0), 0), known[middles]
    values = ndimage.uniform_filter(centred, side, axes=(1, 2))[middles][:, tested]

    def cluster_areas(values: Array) -> Array:
        deeper = np.zeros(tested.shape, bool)
        deeper[tested] = confirmed(values, visits)
        labels, _ = ndimage.label(deeper, np.ones((3, 3)))
        return np.bincount(labels.ravel())[labels] * deeper * (side * frame.step) ** 2

    areas = cluster_areas(values)
    by_visit = np.array([values[visits == visit].mean(axis=0) for visit in range(len(series))])
    mixtures = _mixings(visit_noise(frame, series.depth, series.centre)) @ by_visit
    null = [cluster_areas(values + (mixed - by_visit)[visits]).max() for mixed in mixtures]
    clusters = ndimage.map_coordinates(areas, np.indices(frame.shape) // side, order=0)
    return rank(areas.max(), np.array(null)), clusters >= CLUSTER_MM2


def confirmed(values: Array, visits: Array) -> Array:
    """Mark the columns of (scans, superpixels) that are deeper in the last visits, and confirmed.

    The baseline is the first visit or, if that has one scan, the first two. Together, the last
    visits must be significantly deeper; a visit confirms that if it shows half of the change.
    """
    count = visits.max() + 1
    baseline = 1 if np.sum(visits == 0) > 1 else min(count // 2, 2)
    later = range(max(baseline, count - FOLLOW_UPS), count)
    before, after = values[visits < baseline], values[visits >= later[0]]
    if (freedom := len(before) + len(after) - 2) < 2:
        return np.zeros(values.shape[1], bool)
    variance = (len(before) * before.var(axis=0) + len(after) * after.var(axis=0)) / freedom
    error = np.sqrt(variance * (1 / len(before) + 1 / len(after))) + LEAST_NOISE_MM / 10
    start, change = before.mean(axis=0), after.mean(axis=0) - before.mean(axis=0)
    votes = sum(values[visits == visit].mean(axis=0) - start > change / 2 for visit in later)
    is_significant = change > special.stdtrit(freedom, 1 - SUPERPIXEL_LEVEL / 2) * error
    return is_significant & (votes >= min(CONFIRMATIONS, len(later)))


def _mixings(noise: Array) -> Array:
    """Draw matrices that rotate the visits into one another, each keeping its noise."""
    basis = linalg.null_space(1 / noise[None])
    normal = np.random.default_rng(0).normal(size=(DRAWS, len(noise) - 1, len(noise) - 1))
    left, _, right = np.linalg.svd(normal)
    return (noise[:, None] * (basis @ left @ right @ basis.T) / noise).astype(np.float32)
