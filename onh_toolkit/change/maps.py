"""Pixel by pixel: how fast an eye deepens, and where that is significant."""

import numpy as np
from scipy import ndimage, special

from onh_toolkit.change.evidence import LEAST_NOISE_MM, Evidence
from onh_toolkit.change.frame import Frame, nan_mean
from onh_toolkit.change.series import Series
from onh_toolkit.eye.topography import Array

RATE_BLUR_MM, MARK_BLUR_MM = 0.035, 0.08
MARK_LEVEL, SURE_LEVEL = 0.025, 1e-4


def rate_map(series: Series, noise: Array) -> Array:
    """In mm a year, given each visit's noise; NaN where too few visits have a depth."""
    return _slopes(series.depth, series.years, noise)[0]


def smoothed(frame: Frame, rate: Array) -> Array:
    """The map without its finest noise. The blur is too slight to flatten a notch."""
    known = np.isfinite(rate)
    smooth = frame.local_mean(np.nan_to_num(rate), known, RATE_BLUR_MM).astype(float)
    return np.where(known, smooth, np.nan)


def where_significant(series: Series, evidence: Evidence) -> Array:
    """Patches of deepening pixels that carry the eye's evidence, or that are sure by themselves."""
    frame, seen = series.frame, np.isfinite(series.depth)
    apart = np.nan_to_num(series.depth - nan_mean(series.depth))
    smooth = np.where(seen, frame.local_mean(apart, seen, MARK_BLUR_MM), np.nan)
    slope, scatter, leverage = _slopes(smooth, series.years, evidence.noise)
    # Neighbours lend their scatter, which about doubles the degrees of freedom.
    scatter = frame.local_mean(scatter, np.isfinite(slope), 2 * MARK_BLUR_MM) + LEAST_NOISE_MM**2
    p_values = special.stdtr(2 * (len(series) - 2), -slope * np.sqrt(leverage / scatter))
    patches, _ = ndimage.label(p_values < MARK_LEVEL)
    in_focus = ndimage.map_coordinates(patches, frame.pixels(evidence.focus), order=0)
    sure = patches[(p_values < SURE_LEVEL) & series.near_disc]
    return np.isin(patches, [*in_focus, *sure]) & (patches > 0)


def _slopes(depth: Array, years: Array, noise: Array) -> tuple[Array, Array, Array]:
    """Each pixel's weighted line: its slope, and for its error the scatter and the leverage."""
    seen = np.isfinite(depth)
    weights = seen / noise[:, None, None] ** 2
    total = weights.sum(axis=0) + 1e-12
    times, values = (
        each - np.sum(weights * each, axis=0) / total
        for each in (years[:, None, None], np.nan_to_num(depth))
    )
    leverage = np.sum(weights * times**2, axis=0) + 1e-12
    slope = np.sum(weights * times * values, axis=0) / leverage
    scatter = np.sum(weights * (values - slope * times) ** 2, axis=0) / max(len(years) - 2, 1)
    # A pixel that only a few close visits saw would get a wild rate.
    enough = (seen.sum(axis=0) >= max(2, len(years) / 2)) & (leverage > leverage.max() / 5)
    return np.where(enough, slope, np.nan), scatter, leverage
