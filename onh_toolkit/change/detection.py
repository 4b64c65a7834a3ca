"""Did this eye get worse? Its rate of change, where that is significant, and one p-value."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.change.evidence import seen_enough, weigh_evidence
from onh_toolkit.change.frame import nan_mean
from onh_toolkit.change.rates import RATE_BLUR_MM, fit_lines, last_step, where_significant
from onh_toolkit.change.series import Series
from onh_toolkit.change.tca import topographic_change
from onh_toolkit.cohort.dates import day_name, parse_dates
from onh_toolkit.cohort.jobs import one_thread
from onh_toolkit.cohort.people import aligned
from onh_toolkit.cohort.scans import LazyScans, Scans, as_scans
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import SECTOR_NAMES
from onh_toolkit.eye.status import OUTCOME_COLUMNS, Cause, Outcome, Status
from onh_toolkit.gate.device import Device

METHODS = ("permutation", "tca")
LEVEL = 0.05
LEAST_VISITS = 4  # three have six orders, so that p could not fall below 0.17
ONE_VISIT = Outcome(Status.REFUSED, "there is only one visit", Cause.TOO_FEW)


class Change:
    """How one eye changed. Maps are (rows, columns), in the right-eye frame of its first scan.

    Attributes
    ----------
    p_value : float
        For the whole eye, against deepening by over 3 µm a year. NaN if there is no test:
        `outcome` says why.
    rate : array
        The least-squares slope in mm a year, positive where the surface deepens; NaN where too few
        visits saw it.
    x, y : array
        Each pixel's position in mm.
    significant : array of bool
        Where a flagged eye deepens. By TCA, the clusters of 20 superpixels, flagged or not.
    flagged : bool
        Whether the p-value is below 0.05.
    area, volume_lost : float
        Of the significant change, in mm² and mm³, from the first visit to the last.
    sector_rates : Series
        The mean rate in mm a year in the whole `disc`, and in each of its six sectors.
    left_out, doubts : Series
        Why each scan that was not used was left out, and what is doubted of any that was, by id.
    series : Series
        The registered visits, and the `table` of how each scan fared.
    """

    def __init__(self, series: Series, method: str) -> None:
        frame, years, means = series.frame, series.years, series.visit_means
        self.series, self.method, self.outcome = series, method, _testable(series)
        self.x, self.y = frame.points.real, frame.points.imag
        reasons, used = series.table["reason"], series.table["status"] == Status.OK
        self.left_out, self.doubts = reasons[~used], reasons[used & (reasons != "")]
        self.sector_rates = pd.Series(fit_lines(means.to_numpy(), years)[0], [*means], name="rate")
        known = np.isfinite(slopes := fit_lines(series.depth, years)[0])
        smooth = frame.local_mean(np.nan_to_num(slopes), known, RATE_BLUR_MM).astype(float)
        self.rate = np.where(known, smooth, np.nan)

        p_value, marked = np.nan, np.zeros(frame.shape, bool)
        if method == "tca" and known.any():
            p_value, marked = topographic_change(series)
        elif self.outcome.status == Status.OK:
            p_value, focus = weigh_evidence(frame, series.depth, years, series.centre)
            marked = where_significant(series, focus) & (p_value < LEVEL)
        self.p_value = p_value if self.outcome.status == Status.OK else np.nan
        self.flagged, self.significant = bool(self.p_value < LEVEL), marked & known
        pixel = frame.step**2 if marked.any() or self.p_value >= 0 else np.nan
        self.area = float(self.significant.sum() * pixel)
        self.volume_lost = float(self.rate[self.significant].sum() * years[-1] * pixel)

    @property
    def row(self) -> dict[str, Any]:
        """The eye's line in a cohort's table."""
        series, rates = self.series, self.sector_rates
        sectors = rates.drop("disc").dropna()
        fastest = sectors.idxmax() if len(sectors) else None
        course = series.visit_means[fastest or "disc"]
        is_past_half = (course > course.iloc[-1] / 2)[::-1].cummin()[::-1]
        causes = self.outcome.cause, *series.table["cause"][self.doubts.index]
        return {
            "visits": len(series),
            "years": float(series.years[-1]),
            "p_value": self.p_value,
            "rate": float(rates["disc"]),
            "fastest_sector": fastest,
            "fastest_rate": float(sectors.max()),
            "half_lost_by": series.dates[is_past_half].min() if self.flagged else pd.NaT,
            "last_step": last_step(series) if fastest and not self.flagged else np.nan,
            "area": self.area,
            "volume_lost": self.volume_lost,
            "scans": len(series.scans),
            "left_out": len(self.left_out),
            "outline_from": series.outline_from,
            "levelled_on": series.levelled_on,
            "status": str(self.outcome.status),
            "reason": Outcome.joined(self.outcome.reason, *self.doubts),
            "cause": str(next(filter(None, causes), Cause.NONE)),
        }

    @property
    def summary(self) -> str:
        """The answer, in a few sentences."""
        row, sentences = self.row, []
        over = f"over {row['visits']} visits in {row['years']:.1f} years (p = {self.p_value:.3f})"
        if has_step := row["last_step"] > 0:
            step = 1000 * row["last_step"]
            sentences.append(f"The last visit is {step:.0f} µm deeper in one sector: repeat it.")
        if self.outcome.status != Status.OK:
            sentences.append(f"Not tested: {self.outcome.reason}.")
        elif self.flagged:
            lost = f"{self.volume_lost:.3f} mm³ was lost over {self.area:.2f} mm²"
            sentences.append(f"The surface deepened {over}: {lost}.")
        else:
            finding = "The trend is not yet significant" if has_step else "No significant deepening"
            sentences.append(f"{finding} {over}.")
        if row["fastest_rate"] > 0 and (has_step or not self.p_value >= LEVEL):
            sector, rate = SECTOR_NAMES[row["fastest_sector"]], 1000 * row["fastest_rate"]
            sentences.append(f"The {sector} sector deepens fastest, by {rate:.3g} µm a year.")
        if pd.notna(row["half_lost_by"]):
            sentences.append(f"Half of its loss had come by {day_name(row['half_lost_by'])}.")
        if len(self.doubts):
            sentences.append(f"Doubt: {Outcome.joined(*self.doubts)}.".replace("?.", "?"))
        return " ".join(sentences)

    def at(self, x: float, y: float) -> pd.Series:
        """Give one point's depth at each visit in mm, by date, averaged over about 0.1 mm."""
        distances = np.abs(self.series.frame.points - complex(x, y))
        near = distances < distances.min() + 1.5 * RATE_BLUR_MM
        return pd.Series(nan_mean(self.series.depth[:, near].T), self.series.dates, float, "depth")

    def path(self, model: Any, visit: int = -1) -> Any:
        """Trace the abnormality path and map with the eye's own first visit as the reference.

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


@one_thread()
def detect_change(
    scans: Scans,
    dates: Iterable[Any] | None = None,
    method: str = "permutation",
    any_device: bool = False,
) -> Change:
    """Register one eye's scans, map its rate of change, and test whether it deepened.

    Parameters
    ----------
    scans : sequence of Scan
        In any order. One that the check refuses, or of another eye, person or device, is named in
        the result and left out.
    dates : sequence of dates or text, optional
        One for each scan. Scans of one day are one visit. A test needs four visits, and a rate two.
    method : {"permutation", "tca"}
        The first ranks the eye's trend among those of its visits in other orders. The second, in
        the style of the HRT's topographic change analysis, compares the last visits with baseline.
    any_device : bool
        Accept scales that the check finds implausible.

    Returns
    -------
    Change

    Raises
    ------
    ScanError
        If no scan can be used.
    SettingError
        If the check refuses the scans as a whole.

    Examples
    --------
    >>> from onh_toolkit.datasets import synthetic_series
    >>> change = detect_change(*synthetic_series(rate=0.05))
    >>> change.flagged, change.row["fastest_sector"]
    (True, 'TI')
    """
    require_method(method)
    if not (given := as_scans(scans)).ids.is_unique:  # as when each has the eye's
        given = LazyScans(replace(s, id=f"{s.id} [{n}]") for n, s in enumerate(given.sources))
    days = parse_dates([None] * len(given) if dates is None else aligned(dates, given.ids))
    if len(days) != len(given):
        raise OnhError(f"there are {len(given)} scans but {len(days)} dates")
    verdicts = pd.DataFrame([record.verdict.row for record in given.records(progress=False)])
    return Change(Series(given, days.normalize(), gate_outcomes(verdicts, any_device)), method)


def gate_outcomes(verdicts: pd.DataFrame, any_device: bool) -> list[Outcome]:
    """Give each scan's verdict, with its doubts; raise if the whole batch is refused."""
    texts = verdicts.reindex(columns=OUTCOME_COLUMNS).to_numpy(object, na_value="", copy=True)
    judged = Device().judge(texts, verdicts, any_device).replace(Status.REFUSED, Status.EXCLUDED)
    return [Outcome(*row) for row in judged.to_numpy()]


def require_method(method: str) -> None:
    """Raise unless it is one of `METHODS`."""
    if method not in METHODS:
        raise OnhError(f"the method must be {' or '.join(METHODS)}, not {method!r}")


def _testable(series: Series) -> Outcome:
    """Say why the series allows no test, or give the plain `Outcome`."""
    if len(series) == 1:
        return ONE_VISIT
    if series.dates.isna().all():
        return Outcome(Status.REFUSED, "the scans have no dates", Cause.NO_DATE)
    if len(series) < LEAST_VISITS:
        reason = f"{len(series)} visits are too few for a test, which needs {LEAST_VISITS}"
        return Outcome(Status.REFUSED, reason, Cause.TOO_FEW)
    if seen_enough(series.depth)[series.near_disc].mean() < 0.5:
        return Outcome(Status.REFUSED, "too few visits have depths in the disc", Cause.HOLES)
    return Outcome()
