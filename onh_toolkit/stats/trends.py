"""Any measure over time: each eye's trend, its repeatability, and mean rates by group.

Each function takes `values`, a column for each measure, and `visits`, which gives `patient`, `eye`
and `date`, as `Cohort.visits` does. Both have a row for each scan, and are joined by id.
"""

import warnings
from contextlib import suppress
from itertools import accumulate

import numpy as np
import pandas as pd
from scipy import special

from onh_toolkit.cohort.dates import YEAR, parse_dates
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.topography import Array

EYE = ["patient", "eye"]
Z = 1.959964
LEAST_PATIENTS = 3
RATE_COLUMNS = ["rate", "low", "high", "p_value"]


def eye_trends(values: pd.DataFrame | pd.Series, visits: pd.DataFrame) -> pd.DataFrame:
    """Fit a least-squares line to each measure in each eye.

    Scans of one day are averaged first: they share the day's error, so they are not independent.

    Parameters
    ----------
    values : DataFrame or Series
    visits : DataFrame

    Returns
    -------
    DataFrame
        By measure, patient and eye: `visits`, `years`, the fitted `baseline`, the `rate` a year,
        its 95% interval `low` to `high`, and its two-sided `p_value`. A rate needs two visits, and
        an interval three.

    Examples
    --------
    >>> dates = ["2020-01-01", "2021-01-01", "2022-01-01"]
    >>> visits = pd.DataFrame({"patient": "A", "eye": "OD", "date": dates})
    >>> eye_trends(pd.Series([1.3, 1.26, 1.2], name="rim_area"), visits)["rate"].round(3).item()
    -0.05
    """
    days = _by_visit(values, visits)
    keys = [days[name] for name in ["measure", *EYE]]
    eyes = days[["years", "value"]].groupby(keys, sort=False, observed=True)
    means, centred = eyes.mean(), days[["years", "value"]] - eyes.transform("mean")
    time, value = centred["years"], centred["value"]
    products = pd.DataFrame({"tt": time * time, "tv": time * value, "vv": value * value, "n": 1})
    sums = products.groupby(keys, sort=False, observed=True).sum()
    rate = sums["tv"] / sums["tt"].where(sums["n"] > 1)
    freedom = (sums["n"] - 2).where(sums["n"] > 2)
    error = np.sqrt((sums["vv"] - rate * sums["tv"]).clip(lower=0) / freedom / sums["tt"])
    baseline = means["value"] - rate.fillna(0) * means["years"]
    about = {"visits": sums["n"], "years": eyes["years"].max(), "baseline": baseline}
    return pd.DataFrame(about | _with_interval(rate, error, freedom))


def repeatability(
    values: pd.DataFrame | pd.Series, visits: pd.DataFrame, within_days: int = 0
) -> pd.DataFrame:
    """Measure how closely repeat scans of an eye agree (Bland and Altman 1996).

    Parameters
    ----------
    values : DataFrame or Series
    visits : DataFrame
    within_days : int
        Scans within this many days of a visit's first scan are its repeats. By default they are
        those of one day, which agree better than scans of different days do.

    Returns
    -------
    DataFrame
        By measure: the `eyes` and `scans` with repeats; the `within_sd`; `icc`, the one-way
        intraclass correlation of single scans; and the `bias` of a repeat over the scan before it,
        with the 95% limits of agreement `low` and `high`. No row where there are no repeats.

    Examples
    --------
    >>> visits = pd.DataFrame({"patient": list("AABB"), "eye": "OD", "date": "2020-01-01"})
    >>> repeatability(pd.Series([1.0, 1.2, 2.0, 1.8], name="m"), visits)["icc"].round(2).item()
    0.94
    """
    scans = _by_scan(values, visits).sort_values(["measure", *EYE, "date"], kind="stable")
    series = scans.groupby(["measure", *EYE], observed=True)
    days = (scans["day"] - series["day"].transform("min")).dt.days
    # Count from a session's first scan: counted from its last, monthly visits would be one.
    starts = np.fromiter(
        accumulate(days, lambda start, day: start if 0 <= day - start <= within_days else day), int
    )
    scans["session"] = scans.groupby([series.ngroup(), starts]).ngroup()
    scans = scans[scans["session"].duplicated(keep=False)]
    rows = {}
    for measure, own in scans.groupby("measure", observed=True):
        sessions = own.groupby("session")["value"]
        counts, differences = sessions.size(), sessions.diff().dropna()
        within = (sessions.var() * (counts - 1)).sum() / (counts - 1).sum()
        # Each eye counts once in the spread between eyes, however many sessions it has.
        first = own[own["session"] == own.groupby(EYE)["session"].transform("min")]
        between = _variance_between(first.groupby("session")["value"], within)
        bias, spread = differences.mean(), differences.std()
        rows[measure] = [
            *(first["session"].nunique(), len(own), np.sqrt(within)),
            *(between / (between + within + 1e-300), bias, bias - Z * spread, bias + Z * spread),
        ]
    columns = ["eyes", "scans", "within_sd", "icc", "bias", "low", "high"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("measure")


def group_rates(
    values: pd.DataFrame | pd.Series, visits: pd.DataFrame, groups: pd.Series | None = None
) -> pd.DataFrame:
    """Estimate mean rates by a linear mixed model, in which people and their eyes vary in rate.

    Parameters
    ----------
    values : DataFrame or Series
    visits : DataFrame
    groups : Series, optional
        By id. An eye belongs to the group of its first scan. By default there is one group.

    Returns
    -------
    DataFrame
        By measure and group: `people`, `eyes`, the mean `rate` a year, its 95% interval `low` to
        `high`, and its `p_value`; then a row for each group's difference from the first. Only eyes
        with two visits count, and a group of under three people gets no rate.

    Examples
    --------
    >>> years = np.tile(range(4), 5)
    >>> dates = [f"{2020 + year}-01-01" for year in years]
    >>> visits = pd.DataFrame({"patient": np.repeat(range(5), 4), "eye": "OD", "date": dates})
    >>> rim = pd.Series(np.random.default_rng(0).normal(1.5 - 0.1 * years, 0.01), name="rim_area")
    >>> group_rates(rim, visits)["rate"].round(2).item()
    -0.1
    """
    days = _by_visit(values, visits)
    days = days[days.duplicated(["measure", *EYE], keep=False)]
    of_scan = pd.Series("all", visits.index) if groups is None else groups
    days = days.assign(group=of_scan.reindex(days["id"]).array)
    days["group"] = days.groupby(["measure", *EYE], observed=True)["group"].transform("first")
    tables = {
        measure: _mixed_rates(own)
        for measure, own in days.dropna(subset="group").groupby("measure", observed=True)
    }
    if not tables:
        index = pd.MultiIndex.from_tuples([], names=["measure", "group"])
        return pd.DataFrame(index=index, columns=["people", "eyes", *RATE_COLUMNS], dtype=float)
    return pd.concat(tables, names=["measure", "group"])


def _by_scan(values: pd.DataFrame | pd.Series, visits: pd.DataFrame) -> pd.DataFrame:
    """List each known value of a dated scan in a row of its own, earliest first."""
    values = pd.DataFrame(values)
    if absent := [name for name in [*EYE, "date"] if name not in visits]:
        raise OnhError(f"the visits need the columns patient, eye and date, but lack {absent[0]}")
    if len(unknown := values.index.difference(visits.index)):
        raise OnhError(f"the scan {unknown[0]!r} has values, but is not among the visits")
    if len(text := values.columns.difference(values.select_dtypes("number").columns)):
        raise OnhError(f"the measure {text[0]!r} is not a column of numbers")
    about = visits.loc[values.index, EYE].fillna("").reset_index(drop=True)
    dates = parse_dates(visits.loc[values.index, "date"], eyes=about.groupby(EYE).ngroup())
    about["id"], about["date"] = values.index, dates
    scans = about.loc[np.tile(about.index, values.shape[1])].reset_index(drop=True)
    scans["measure"] = pd.Categorical(values.columns.repeat(len(values)), values.columns)
    scans["value"] = values.to_numpy(float, na_value=np.nan).ravel("F")
    scans = scans[np.isfinite(scans["value"]) & scans["date"].notna()]
    return scans.assign(day=scans["date"].dt.normalize()).sort_values("date", kind="stable")


def _by_visit(values: pd.DataFrame | pd.Series, visits: pd.DataFrame) -> pd.DataFrame:
    """Average each measure at each visit, and add the `years` since the eye's first."""
    scans = _by_scan(values, visits).groupby(["measure", *EYE, "day"], observed=True)
    days = scans.agg(value=("value", "mean"), id=("id", "first")).reset_index()
    return days.assign(years=(days["day"] - days.groupby(EYE)["day"].transform("min")) / YEAR)


def _with_interval(rate: pd.Series, error: pd.Series, freedom: pd.Series) -> dict[str, pd.Series]:
    reach = special.stdtrit(freedom, 0.975) * error
    p_value = 2 * special.stdtr(freedom, -(rate / error).abs())
    return dict(zip(RATE_COLUMNS, [rate, rate - reach, rate + reach, p_value], strict=True))


def _variance_between(eyes: "pd.api.typing.SeriesGroupBy", within: float) -> float:
    """Estimate the variance between eyes by one-way ANOVA, for unequal numbers of repeats."""
    counts, means = eyes.size(), eyes.mean()
    if len(counts) < 2:
        return np.nan
    square = (counts * (means - np.average(means, weights=counts)) ** 2).sum() / (len(counts) - 1)
    typical_count = (counts.sum() - (counts**2).sum() / counts.sum()) / (len(counts) - 1)
    return float(max(square - within, 0) / typical_count)


def _mixed_rates(days: pd.DataFrame) -> pd.DataFrame:
    """Compute one measure's rows of `group_rates`."""
    counts = days.drop_duplicates(EYE).groupby("group", observed=True)["patient"]
    table = pd.DataFrame({"people": counts.nunique(), "eyes": counts.size()})
    groups = table.index[table["people"] >= LEAST_PATIENTS]
    days, table = days[days["group"].isin(groups)], table.rename(str)
    scale = (days["value"] - days.groupby(EYE)["value"].transform("mean")).std()
    if not scale > 1e-9 * days["value"].abs().max():
        return table.reindex(columns=[*table, *RATE_COLUMNS])
    slopes, covariance = _fit_mixed(days.assign(value=days["value"] / scale), groups)

    names, alone = list(map(str, groups)), np.eye(len(groups))
    names += [f"{name} less {names[0]}" for name in names[1:]]
    contrasts = np.vstack([alone, alone[1:] - alone[0]])
    rate = pd.Series(scale * contrasts @ slopes, names)
    error = scale * np.sqrt(pd.Series(np.diag(contrasts @ covariance @ contrasts.T), names))
    # People, not scans, are what was sampled.
    freedom = pd.Series(np.abs(contrasts) @ (table.loc[names[: len(groups)], "people"] - 1), names)
    rates = pd.DataFrame(_with_interval(rate, error, freedom))
    return pd.concat([table.astype("Int64"), rates], axis=1)


def _fit_mixed(days: pd.DataFrame, groups: pd.Index) -> tuple[Array, Array]:
    """Fit each group's slope and their covariance by REML; NaN if the model has no solution."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    # Each visit less the mean of those before it, so that no level is left to model (Verbeke et
    # al. 2001). Eyes differ far more than visits do, and random levels that large stall the fit.
    series = days.groupby(EYE)[["value", "years"]]
    before = series.cumcount()
    own = days[["value", "years"]]
    steps = own - (series.cumsum() - own).div(before, axis=0)
    steps = steps.mul(np.sqrt(before / (before + 1)), axis=0).join(days[EYE])
    steps = steps.assign(group=groups.get_indexer(days["group"]))[before > 0]
    fellows = steps.groupby("patient")["eye"].nunique().max() > 1
    model = MixedLM.from_formula(
        "value ~ 0 + C(group):years",
        steps,
        groups="patient",
        re_formula="0 + years",
        vc_formula={"eye": "0 + C(eye):years"} if fellows else None,
    )
    count = len(groups)
    with warnings.catch_warnings(action="ignore"), suppress(np.linalg.LinAlgError):
        fit = model.fit(method="powell")  # the others stall where a variance is zero
        # Not `cov_params`, which gives negative or too small variances where one is near zero.
        hessian, _ = model.hessian(fit.params_object)
        return fit.fe_params.to_numpy(), np.linalg.inv(-hessian[:count, :count])
    return np.full(count, np.nan), np.full((count, count), np.nan)
