"""Did this eye get worse? Its rate of change, where that is significant, and one p-value."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.change.evidence import seen_enough, weigh_evidence
from onh_toolkit.change.maps import RATE_BLUR_MM, rate_map, smoothed, where_significant
from onh_toolkit.change.series import Series, register_series
from onh_toolkit.change.tca import compare_examinations
from onh_toolkit.cohort.jobs import one_thread
from onh_toolkit.cohort.scans import Scans
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import SECTOR_NAMES
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.eye.topography import Array

METHODS = ("permutation", "tca")
LEVEL = 0.05
LEAST_VISITS = 4  # three have six orders, so that p could not fall below 0.17


@dataclass(frozen=True, eq=False, repr=False)
class Change:
    """How one eye changed. Maps are (rows, columns), in the right-eye frame of its first scan.

    Attributes
    ----------
    p_value : float
        For the whole eye, against deepening. NaN if there is no test: `outcome` says why.
    rate : array
        In mm a year, positive where the surface deepens; NaN where too few visits saw it.
    x, y : array
        Each pixel's position in mm.
    significant : array of bool
        Where a flagged eye deepens. By TCA, the clusters of 20 superpixels, flagged or not.
    series : Series
        The registered visits, and the `table` of how each scan fared.
    """

    p_value: float
    rate: Array
    significant: Array
    series: Series
    method: str
    outcome: Outcome

    @property
    def x(self) -> Array:
        return self.series.frame.points.real

    @property
    def y(self) -> Array:
        return self.series.frame.points.imag

    @property
    def flagged(self) -> bool:
        """Whether the p-value is below 0.05."""
        return bool(self.p_value < LEVEL)

    @property
    def area(self) -> float:
        """Of the significant change, in mm²."""
        return self._over_significant(np.ones(self.rate.shape))

    @property
    def volume_lost(self) -> float:
        """In mm³, where the change is significant, between the first and the last visit."""
        return self._over_significant(self.rate * self.series.years[-1])

    @property
    def sector_rates(self) -> pd.Series:
        """The mean rate in mm a year in the whole `disc`, and in each of its six sectors."""
        return self.series.disc_means(self.rate[None]).iloc[0].rename("rate")

    @property
    def left_out(self) -> pd.Series:
        """Why each scan that was not used was left out, by id."""
        table = self.series.table
        return table.loc[table["status"] != Status.OK, "reason"]

    @property
    def row(self) -> dict[str, Any]:
        """The eye's line in a cohort's table."""
        series, rates = self.series, self.sector_rates
        sectors = rates.drop("disc").dropna()
        return {
            "visits": len(series),
            "years": float(series.years[-1]),
            "p_value": self.p_value,
            "rate": float(rates["disc"]),
            "fastest_sector": sectors.idxmax() if len(sectors) else None,
            "fastest_rate": float(sectors.max()),
            "area": self.area,
            "volume_lost": self.volume_lost,
            "scans": len(series.scans),
            "left_out": len(self.left_out),
            "outline_from": series.outline_from,
        } | self.outcome.row

    @property
    def summary(self) -> str:
        """The answer, in a sentence or two."""
        row = self.row
        over = f"over {row['visits']} visits in {row['years']:.1f} years (p = {self.p_value:.3f})"
        if self.outcome.status != Status.OK:
            answer = f"Not tested: {self.outcome.reason}."
        elif not self.flagged:
            answer = f"No significant deepening {over}."
        else:
            answer = (
                f"The surface deepened {over}: {self.volume_lost:.3f} mm³ was lost over "
                f"{self.area:.2f} mm²."
            )
        if row["fastest_rate"] > 0 and (self.flagged or self.outcome.status != Status.OK):
            answer += (
                f" The {SECTOR_NAMES[row['fastest_sector']]} sector deepens fastest, by "
                f"{1000 * row['fastest_rate']:.0f} µm a year."
            )
        return answer

    def at(self, x: float, y: float) -> pd.Series:
        """One point's depth at each visit in mm, by date, averaged over about 0.1 mm."""
        frame, depth = self.series.frame, self.series.depth
        weights = np.exp(-(np.abs(frame.points - complex(x, y)) ** 2) / (2 * RATE_BLUR_MM**2))
        weights[weights < weights.max() / 100] = 0
        values = np.ma.masked_invalid(depth.reshape(len(depth), -1))
        means = np.ma.average(values, axis=1, weights=weights.ravel())
        return pd.Series(np.ma.filled(means, np.nan), self.series.dates, name="depth")

    def path(self, model: Any, visit: int = -1) -> Any:
        """The abnormality path and map with the eye's own first visit as the reference.

        Parameters
        ----------
        model : SASClassifier
            Trained.
        visit : int
            Counted from 0; by default the last.

        Returns
        -------
        HealthyPath
            Its scores run from this visit's SAS to the first's. Its map is their difference.
        """
        if len(self.series) < 2:
            raise OnhError("there is only one visit, so there is no baseline to compare it with")
        return model.baseline_reference(self.series.scan(visit), self.series.scan(0))

    def __repr__(self) -> str:
        notes = [f"Scan {id} was left out: {reason}" for id, reason in self.left_out.items()]
        return "\n".join([self.summary, *notes])

    def _over_significant(self, values: Array) -> float:
        if np.isnan(self.p_value) and not self.significant.any():
            return np.nan
        return float(np.nansum(values[self.significant])) * self.series.frame.step**2


@one_thread()
def detect_change(
    scans: Scans, dates: Iterable[Any] | None = None, method: str = "permutation"
) -> Change:
    """Register one eye's scans, map its rate of change, and test whether it deepened.

    Parameters
    ----------
    scans : sequence of Scan
        In any order. One of another eye, person or device is named in the result and left out.
    dates : sequence of dates or text, optional
        One for each scan. Scans of one day are one visit. A test needs four visits, and a rate two.
    method : {"permutation", "tca"}
        The first ranks the eye's trend among those of its visits in other orders. The second is
        the HRT's topographic change analysis, of baseline against follow-up.

    Returns
    -------
    Change

    Raises
    ------
    ScanError
        If no scan can be used.

    Examples
    --------
    >>> from onh_toolkit.datasets import synthetic_series
    >>> change = detect_change(*synthetic_series(rate=0.03))
    >>> change.flagged, change.row["fastest_sector"]
    (True, 'TI')
    """
    require_method(method)
    series = register_series(scans, dates)
    outcome, p_value = _testable(series), np.nan
    rate, significant = np.full(series.frame.shape, np.nan), np.zeros(series.frame.shape, bool)
    if not series.years[-1] > 0:
        return Change(p_value, rate, significant, series, method, outcome)
    if method == "tca":
        comparison = compare_examinations(series)
        rate, significant = comparison.rate, comparison.clusters
        if outcome.status == Status.OK:
            p_value = comparison.p_value
    elif outcome.status == Status.OK:
        evidence = weigh_evidence(series.frame, series.depth, series.years, series.centre)
        p_value, rate = evidence.p_value, rate_map(series, evidence.noise)
        if p_value < LEVEL:
            significant = where_significant(series, evidence)
    else:
        rate = rate_map(series, np.ones(len(series)))
    rate = smoothed(series.frame, rate)
    return Change(p_value, rate, significant & np.isfinite(rate), series, method, outcome)


def require_method(method: str) -> None:
    """Raise unless it is one of `METHODS`."""
    if method not in METHODS:
        raise OnhError(f"the method must be {' or '.join(METHODS)}, not {method!r}")


def too_short(dates: pd.DatetimeIndex) -> Outcome:
    """Why visits on these dates allow no test; the plain `Outcome` if they do."""
    if len(dates) == 1:
        return Outcome(Status.REFUSED, "there is only one visit", Cause.TOO_FEW)
    if dates.isna().all():
        return Outcome(Status.REFUSED, "the scans have no dates", Cause.NO_DATE)
    if len(dates) < LEAST_VISITS:
        reason = f"{len(dates)} visits are too few for a test, which needs {LEAST_VISITS}"
        return Outcome(Status.REFUSED, reason, Cause.TOO_FEW)
    return Outcome()


def _testable(series: Series) -> Outcome:
    if (outcome := too_short(series.dates)).status != Status.OK:
        return outcome
    if seen_enough(series.depth)[series.near_disc].mean() < 0.5:
        return Outcome(Status.REFUSED, "too few visits have depths in the disc", Cause.HOLES)
    return Outcome()
