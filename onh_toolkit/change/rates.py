"""How fast an eye deepens, where that is significant, and whether its last visit stands out."""

import numpy as np
from scipy import ndimage, special

from onh_toolkit.change.evidence import LEAST_NOISE_MM, LEAST_RATE_MM
from onh_toolkit.change.frame import nan_mean
from onh_toolkit.change.series import Series
from onh_toolkit.eye.topography import Array

RATE_BLUR_MM, MARK_BLUR_MM = 0.035, 0.08  # the first is too slight to flatten a notch
MARK_LEVEL, SURE_LEVEL = 0.025, 1e-4
LEAST_STEP_MM, STEP_SDS = 0.05, 5


def fit_lines(depth: Array, years: Array) -> tuple[Array, Array]:
    """Fit a least-squares line to each point of (visits, ...): its slope, and the variance."""
    seen = np.isfinite(depth)
    times = np.where(seen.T, years, np.nan).T
    times, values = (np.nan_to_num(each - nan_mean(each)) for each in (times, depth))
    leverage = np.sum(times**2, axis=0)
    # A point that only a few close visits saw would get a wild rate.
    leverage[(seen.mean(axis=0) < 0.5) | (leverage <= leverage.max() / 5)] = np.nan
    slope = np.sum(times * values, axis=0) / leverage
    return slope, np.sum((values - slope * times) ** 2, axis=0) / max(len(years) - 2, 1) / leverage


def where_significant(series: Series, focus: Array) -> Array:
    """Mark the patches of deepening pixels that hold a point of `focus`, or are sure alone."""
    frame, seen = series.frame, np.isfinite(series.depth)
    apart = np.nan_to_num(series.depth - nan_mean(series.depth))
    smooth = np.where(seen, frame.local_mean(apart, seen, MARK_BLUR_MM), np.nan)
    slope, variance = fit_lines(smooth, series.years)
    # Neighbours lend their scatter, which about doubles the degrees of freedom.
    variance = frame.local_mean(np.nan_to_num(variance), np.isfinite(slope), 2 * MARK_BLUR_MM)
    p_values = special.stdtr(2 * (len(series) - 2), -slope / (variance**0.5 + LEAST_NOISE_MM))
    patches, _ = ndimage.label((p_values < MARK_LEVEL) & (slope > LEAST_RATE_MM))
    in_focus = ndimage.map_coordinates(patches, frame.pixels(focus), order=0)
    sure = patches[(p_values < SURE_LEVEL) & series.near_disc]
    return np.isin(patches, [*in_focus, *sure]) & (patches > 0)


def last_step(series: Series) -> float:
    """Measure the most that a sector of the last visit lies deeper than the earlier visits' median.

    It is NaN unless it is far beyond ageing, and beyond the noise between visits. Reordering
    can never make one or two late visits significant, however great their loss.
    """
    means = series.visit_means.drop(columns="disc")
    step = (means.iloc[-1] - means.iloc[:-1].median()).max()
    # The greater steps may be the loss, whenever it came, and so may what all sectors share.
    spreads = means.diff().std(axis=1) / np.sqrt(2)
    noise = spreads.nsmallest(len(means) // 2).mean() if len(means) > 2 else np.inf
    ageing = LEAST_RATE_MM * (series.years[-1] - np.median(series.years[:-1]))
    return float(step) if step - ageing > max(LEAST_STEP_MM, STEP_SDS * noise) else np.nan
