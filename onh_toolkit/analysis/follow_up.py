"""A cohort over time: each eye's change, and the trends of its measures."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from onh_toolkit import published
from onh_toolkit.change.detection import LEVEL, Change, detect_change, require_method
from onh_toolkit.change.series import REGISTRATION
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import DISC_MEASURES, MEASURES, all_measures, beside_users
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.errors import OnhError, attempt
from onh_toolkit.eye.measures import Family, Measure, declare, declared, describe
from onh_toolkit.eye.status import OUTCOME_COLUMNS, UNMEASURED, Cause, Outcome, Status
from onh_toolkit.io.text import nearest
from onh_toolkit.oct.measures import LAYER_MEASURES
from onh_toolkit.stats import trends

COLUMNS = [
    *["patient", "eye", "group", "visits", "years", "p_value", "flagged", "rate"],
    *["fastest_sector", "fastest_rate", "area", "volume_lost", "scans", "left_out"],
    *["outline_from", *OUTCOME_COLUMNS],
]
DEEPENING = Measure("deepening", "Mean deepening of the disc", "mm")
USUAL_MEASURES = ["deepening", "rim_area", "cup_volume", "mrw", "rnfl"]
MAX_USUAL_MEASURES = 10  # each gets a mixed model, which is slow


class EyeResult(NamedTuple):
    """What a cohort keeps of one eye's change: no image, so that any number of eyes fit."""

    row: dict[str, Any]
    scans: pd.DataFrame
    corrections: dict[str, Any]


class FollowUp:
    """What the follow-up report and panel show, each part worked out when it is first asked for.

    Parameters
    ----------
    cohort : Cohort
        With a `date` for each scan. A table with no images gets trends only.
    method : {"permutation", "tca"}
        As for `detect_change`.
    model : classifier, optional
        A trained one, such as a `SASClassifier`, whose score is then followed too.
    measures : sequence of str, optional
        Any of the toolkit's measures and the table's columns. By default the disc's mean
        deepening, rim area, cup volume, OCT's rim width and nerve fibre layer, and the table's
        numbers that vary between an eye's scans.
    by : str
        The column that divides the eyes into groups.

    Attributes
    ----------
    series : dict of str to DataFrame
        Each eye's rows of `Cohort.visits`, under a name such as "S001-OD".

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> follow_up = FollowUp(onh.load_cohort("demo-follow-up").select("patient == 'S002'"))
    >>> follow_up.table["flagged"].sort_index().to_dict()
    {'S002-OD': False, 'S002-OS': True}
    """

    def __init__(
        self,
        cohort: Cohort,
        method: str = "permutation",
        model: Any = None,
        measures: Sequence[str] | None = None,
        by: str = "label",
    ) -> None:
        require_method(method)
        self.cohort, self.method, self.model, self.by = cohort, method, model, by
        self.measures = [measures] if isinstance(measures, str) else measures
        numbers = cohort.table.select_dtypes("number").columns
        known = [*numbers, DEEPENING.name, *MEASURES, *DISC_MEASURES, *LAYER_MEASURES]
        for name in self.measures or ():
            if name not in known:
                raise OnhError(f"there is no measure {name!r}: {nearest(name, known)}")
        if by not in cohort.table:
            raise OnhError(f"there is no column {by!r}: {nearest(by, cohort.table.columns)}")
        self.series = {_name(rows): rows for rows in cohort.series()}
        self.eye_of = {id: name for name, rows in self.series.items() for id in rows.index}

    def change(self, eye: str) -> Change:
        """One eye's change, with its maps. `eye` is its name, or the id of one of its scans."""
        name = eye if eye in self.series else self.eye_of.get(eye)
        if name is None:
            raise OnhError(f"the cohort has no eye {eye!r}: {nearest(eye, self.series)}")
        if not self.cohort.has_images:
            raise OnhError("this cohort has no images")
        rows = self.series[name]
        return detect_change(self.cohort.select(rows.index).scans, rows["date"], self.method)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row an eye: those flagged first, then those tested, each fastest first."""
        first = [rows.index[0] for rows in self.series.values()]
        table = pd.DataFrame([each.row for each in self._results], list(self.series), COLUMNS)
        table[["patient", "eye"]] = self.visits.loc[first, ["patient", "eye"]].to_numpy()
        table["group"] = self.groups[first].to_numpy()
        tested = table["p_value"].notna()
        table["flagged"] = (table["p_value"] < LEVEL).astype("boolean").where(tested)
        counts = dict.fromkeys(["visits", "scans", "left_out"], "Int64")
        table = table.astype(counts).rename_axis("id")
        return table.sort_values(["flagged", "fastest_rate"], ascending=False, kind="stable")

    @cached_property
    def scans(self) -> pd.DataFrame:
        """A row a scan: whether it was used, its registration, and the disc's mean `deepening`."""
        columns = ["visit", *OUTCOME_COLUMNS, *REGISTRATION, DEEPENING.name]
        results = pd.concat([each.scans for each in self._results]).reindex(columns=columns)
        return self.visits.drop(columns="visit").join(results)

    @property
    def left_out(self) -> pd.Series:
        """Which scans were unusable, undated, or of another eye, person or device."""
        return self.scans["status"].isin(UNMEASURED)

    @cached_property
    def visits(self) -> pd.DataFrame:
        return self.cohort.visits

    @cached_property
    def groups(self) -> pd.Series:
        """Each scan's group."""
        column = self.cohort.table[self.by]
        if self.by != "label":
            return column
        names = [published.GROUPS[label] for label in (0, 1, -1)]
        return column.map(published.GROUPS.__getitem__).astype(pd.CategoricalDtype(names))

    @cached_property
    def values(self) -> pd.DataFrame:
        """A column for each measure followed, and a row for each scan of an eye with several.

        The disc is measured within the eye's shared outline. A scan that was left out has no row.
        """
        several = self.visits.index.map(self.eye_of).duplicated(keep=False)
        part = self.cohort.select(several & ~self.left_out)
        table = beside_users(self._measured(part), part.table)
        names = list(self.measures or self._usual(table))
        if self.model is not None and len(part):
            score = self.model.score_table(self.model.inputs(part))["score"]
            odds = Measure("log_odds", f"{self.model.title}, as log-odds")
            # A probability stops rising in advanced disease, and its log-odds do not.
            table = declare(table.assign(log_odds=logit(score.clip(1e-12, 1 - 1e-12))), [odds])
            names.append(odds.name)
        values = table.reindex(columns=list(dict.fromkeys(names))).astype(float)
        return declare(values, [DEEPENING, *declared(table).values()])

    @cached_property
    def trends(self) -> pd.DataFrame:
        """Each measure's rate in each eye, with its interval: see `stats.trends.eye_trends`."""
        return trends.eye_trends(self.values, self.visits)

    @cached_property
    def repeatability(self) -> pd.DataFrame:
        """Of each measure, among scans of one day: see `stats.trends.repeatability`."""
        table = trends.repeatability(self.values, self.visits)
        table.loc[table.index == DEEPENING.name, "icc"] = np.nan  # every eye starts from zero
        return table[table["within_sd"] > 0]  # not a day's value that its scans only share

    @cached_property
    def group_rates(self) -> pd.DataFrame:
        """Each measure's mean rate in each group: see `stats.trends.group_rates`."""
        return trends.group_rates(self.values, self.visits, self.groups)

    @cached_property
    def _results(self) -> list[EyeResult]:
        scans, calls = self.cohort.scans, {}
        for name, rows in self.series.items():
            if self.cohort.has_images and len(rows) > 1:
                own = scans[self.visits.index.get_indexer(rows.index)]
                calls[name] = partial(attempt, _compare, own, rows["date"].tolist(), self.method)
        found = self.cohort.cache.results(list(calls.values()), "Comparing visits")
        results = dict(zip(calls, found, strict=True))
        untested = Outcome(Status.REFUSED, "there is only one visit", Cause.TOO_FEW)
        if not self.cohort.has_images:
            untested = Outcome(Status.REFUSED, "the cohort has no images", Cause.MISSING_CHANNEL)
        return [_completed(results.get(name, untested), rows) for name, rows in self.series.items()]

    def _measured(self, part: Cohort) -> pd.DataFrame:
        """Measure the scans that were used, each within its eye's shared outline."""
        table = pd.DataFrame(index=part.table.index)
        if not len(scans := part.scans):
            return table
        kept = {id: each for result in self._results for id, each in result.corrections.items()}
        sources = (replace(each, corrections=kept.get(each.id, {})) for each in scans.sources)
        wanted = self.measures or USUAL_MEASURES
        disc, layers = (bool(set(wanted) & set(each)) for each in (DISC_MEASURES, LAYER_MEASURES))
        measures = all_measures(LazyScans(sources, scans.cache), disc=disc, layers=layers)
        return measures.assign(deepening=self.scans[DEEPENING.name]).filter(wanted)

    def _usual(self, table: pd.DataFrame) -> list[str]:
        numbers = table.select_dtypes("number")
        varies = numbers.groupby(table.index.map(self.eye_of)).nunique().gt(1).any()
        dull = (Family.BOOKKEEPING, Family.QUALITY)
        names = [name for name in numbers if varies[name] and describe(name).family not in dull]
        return [name for name in names if name not in ("age", "visit")][:MAX_USUAL_MEASURES]


def _name(rows: pd.DataFrame) -> str:
    patient, eye = rows.iloc[0][["patient", "eye"]]
    return f"{patient}-{eye}" if eye in ("OD", "OS") else str(rows.index[0])


def _compare(scans: LazyScans, dates: Sequence[Any], method: str) -> EyeResult:
    change = detect_change(scans, dates, method)
    series = change.series
    table = series.table.join(series.deepening["disc"].rename(DEEPENING.name))
    return EyeResult(
        change.row, table, {each.id: each.corrections for each in series.scans.sources}
    )


def _completed(result: EyeResult | Outcome, rows: pd.DataFrame) -> EyeResult:
    """Give an eye that was not compared its row too."""
    if isinstance(result, EyeResult):
        return result
    if result.status in UNMEASURED:
        counts = {"visits": 0, "scans": 0, "left_out": len(rows)}
        return EyeResult(counts | result.row, pd.DataFrame(result.row, rows.index), {})
    counts = {"visits": max(rows["visit"].nunique(), 1), "scans": len(rows), "left_out": 0}
    return EyeResult(counts | result.row, rows[["visit"]], {})
