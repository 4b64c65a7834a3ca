"""Topographic change analysis (Chauhan et al. 2000): baseline against follow-up, by superpixel."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage, special

from onh_toolkit.change.evidence import LEAST_NOISE_MM, rank, visit_noise
from onh_toolkit.change.frame import nan_mean
from onh_toolkit.change.series import Series
from onh_toolkit.eye.topography import Array

SUPERPIXEL_MM = 0.045  # 4 pixels of the HRT's
CLUSTER_MM2 = 20 * SUPERPIXEL_MM**2
SUPERPIXEL_LEVEL = 0.05
DRAWS = 399


@dataclass(frozen=True, eq=False)
class Comparison:
    """rate: in mm a year. clusters: the pixels in clusters of 20 superpixels or more."""

    rate: Array
    clusters: Array
    p_value: float


def examinations(visits: Array) -> tuple[Array, Array]:
    """Which scans are the baseline and which the follow-up, given each scan's visit.

    They are the first and the last visit. Without repeat scans, up to three visits stand in.
    """
    last = visits.max()
    repeated = min(np.sum(visits == 0), np.sum(visits == last)) > 1
    count = 1 if repeated else min(3, (last + 1) // 2)
    return visits < count, visits > last - count


def compare_examinations(series: Series) -> Comparison:
    """For two visits or more. The p-value ranks the largest cluster among those of visits mixed
    at random, which keeps the noise between days that the superpixels' own test leaves out.
    """
    frame, visits = series.frame, series.visit_of_scan
    scans = np.array([each.images[0] for each in series.alignments])
    before, after = examinations(visits)
    years = series.years[visits]
    change = nan_mean(scans[after]) - nan_mean(scans[before])
    rate = change / (years[after].mean() - years[before].mean())
    if min(before.sum(), after.sum()) < 2:
        return Comparison(rate, np.zeros(frame.shape, bool), np.nan)

    # Testing each superpixel's mean is the analysis of variance for any correlation within it.
    side = max(1, round(SUPERPIXEL_MM / frame.step))
    known = np.isfinite(scans).all(axis=0) & series.near_disc
    centred = np.where(known, scans - scans.mean(axis=0), 0)
    means = ndimage.uniform_filter(centred, side, axes=(1, 2))[
        :, side // 2 :: side, side // 2 :: side
    ]
    tested = known[side // 2 :: side, side // 2 :: side]
    values = means[:, tested]

    def cluster_areas(values: Array) -> Array:
        deeper = np.zeros(tested.shape, bool)
        deeper[tested] = deepened(values[before], values[after])
        labels, _ = ndimage.label(deeper, np.ones((3, 3)))
        return np.bincount(labels.ravel())[labels] * deeper * (side * frame.step) ** 2

    areas = cluster_areas(values)
    by_visit = np.array([values[visits == visit].mean(axis=0) for visit in range(len(series))])
    within = values - by_visit[visits]
    null = [cluster_areas(mixed[visits] + within).max() for mixed in _mixed(by_visit)]
    rows, columns = (
        np.minimum(np.arange(count) // side, last - 1)
        for count, last in zip(frame.shape, areas.shape, strict=True)
    )
    clusters = areas[np.ix_(rows, columns)] >= CLUSTER_MM2
    return Comparison(rate, clusters, rank(areas.max(), np.array(null)))


def deepened(before: Array, after: Array) -> Array:
    """Which columns of (scans, superpixels) are deeper afterwards, by a two-sided F test."""
    freedom = len(before) + len(after) - 2
    variance = (len(before) * before.var(axis=0) + len(after) * after.var(axis=0)) / freedom
    error = np.sqrt(variance * (1 / len(before) + 1 / len(after))) + LEAST_NOISE_MM / 10
    limit = special.stdtrit(freedom, 1 - SUPERPIXEL_LEVEL / 2)
    return after.mean(axis=0) - before.mean(axis=0) > limit * error


def _mixed(by_visit: Array) -> Array:
    """(draws, visits, superpixels): the visits rotated into one another, each keeping its noise."""
    noise = visit_noise(by_visit - by_visit.mean(axis=0))[:, None]
    basis = linalg.null_space(1 / noise.T)
    normal = np.random.default_rng(0).normal(size=(DRAWS, len(noise) - 1, len(noise) - 1))
    left, _, right = np.linalg.svd(normal)
    mixing = noise * (basis @ left @ right @ basis.T) / noise.T
    return mixing.astype(np.float32) @ by_visit
