"""A cohort over time: each eye's change, and the trends of its measures."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from onh_toolkit import published
from onh_toolkit.change.detection import LEVEL, ONE_VISIT, Change, gate_outcomes, require_method
from onh_toolkit.change.series import MOTION, Series
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.jobs import one_thread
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
    *["fastest_sector", "fastest_rate", "half_lost_by", "last_step", "area", "volume_lost"],
    *["scans", "left_out", "outline_from", "levelled_on", *OUTCOME_COLUMNS],
]
DEEPENING = Measure("deepening", "Mean deepening of the disc", "mm")
USUAL_MEASURES = ["deepening", "rim_area", "cup_volume", "mrw", "rnfl"]
CLOCKS = re.compile(r"age$|visit", re.IGNORECASE)  # headings of what only counts time
NO_IMAGES = Outcome(Status.REFUSED, "the cohort has no images", Cause.MISSING_CHANNEL)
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
    any_device : bool
        Accept scales that the check finds implausible. A cohort that the check refuses raises
        `SettingError`, and a scan that it refuses is left out.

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
        any_device: bool = False,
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
        self.visits, self.any_device = cohort.visits, any_device

    def change(self, eye: str) -> Change:
        """Work out one eye's change, with its maps. `eye` is its name, or a scan's id."""
        name = eye if eye in self.series else self.eye_of.get(eye)
        if name is None:
            raise OnhError(f"the cohort has no eye {eye!r}: {nearest(eye, self.series)}")
        if not self.cohort.has_images:
            raise OnhError(NO_IMAGES.reason)
        return _change(*self._arguments(self.series[name]))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row an eye: those that got worse first, then those tested, each fastest first."""
        first = [rows.index[0] for rows in self.series.values()]
        table = pd.DataFrame([each.row for each in self._results], list(self.series), COLUMNS)
        table[["patient", "eye"]] = self.visits.loc[first, ["patient", "eye"]].to_numpy()
        table["group"] = self.groups[first].to_numpy()
        tested = table["p_value"].notna()
        table["flagged"] = (table["p_value"] < LEVEL).astype("boolean").where(tested)
        table = table.astype(dict.fromkeys(["visits", "scans", "left_out"], "Int64"))
        order = table.assign(worse=is_worse(table), tested=tested)
        order = order.sort_values(["worse", "tested", "fastest_rate"], ascending=False)
        return table.loc[order.index].rename_axis("id")

    @cached_property
    def scans(self) -> pd.DataFrame:
        """A row a scan: whether it was used, its registration, and the disc's mean `deepening`."""
        columns = ["visit", *OUTCOME_COLUMNS, "likeness", *MOTION, DEEPENING.name]
        results = pd.concat([each.scans for each in self._results]).reindex(columns=columns)
        return self.visits.drop(columns="visit").join(results)

    @property
    def left_out(self) -> pd.Series:
        """Which scans were unusable, undated, or of another eye, person or device."""
        return self.scans["status"].isin(UNMEASURED)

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
        names = list(self.measures or self._usual(table)[:MAX_USUAL_MEASURES])
        if self.model is not None and len(part):
            score = self.model.score_table(self.model.inputs(part))["score"]
            odds = Measure("log_odds", f"{self.model.title}, as log-odds")
            # A probability stops rising in advanced disease, and its log-odds do not.
            table = declare(table.assign(log_odds=logit(score.clip(1e-12, 1 - 1e-12))), [odds])
            names.append(odds.name)
        values = table.reindex(columns=list(dict.fromkeys(names))).astype(float)
        return declare(values, [DEEPENING, *declared(table).values()])

    @property
    def unfollowed(self) -> list[str]:
        """The table's numbers that vary within an eye, but that the default had no room for."""
        usual = [] if self.measures else self._usual(self.cohort.table)
        return [name for name in usual if name not in self.values]

    @cached_property
    def trends(self) -> pd.DataFrame:
        """Each measure's rate in each eye, with its interval: see `stats.trends.eye_trends`."""
        return trends.eye_trends(self.values, self.visits)

    @cached_property
    def repeatability(self) -> pd.DataFrame:
        """Each measure's agreement among scans of one day: see `stats.trends.repeatability`."""
        table = trends.repeatability(self.values, self.visits)
        table.loc[table.index == DEEPENING.name, "icc"] = np.nan  # every eye starts from zero
        return table[table["within_sd"] > 0]  # not a day's value that its scans only share

    @cached_property
    def group_rates(self) -> pd.DataFrame:
        """Each measure's mean rate in each group: see `stats.trends.group_rates`."""
        return trends.group_rates(self.values, self.visits, self.groups)

    @cached_property
    def _gate(self) -> list[Outcome]:
        return gate_outcomes(self.cohort.verdicts(), self.any_device)

    @cached_property
    def _results(self) -> list[EyeResult]:
        calls = {
            name: partial(attempt, _compare, *self._arguments(rows))
            for name, rows in self.series.items()
            if self.cohort.has_images and len(rows) > 1
        }
        found = self.cohort.cache.results(list(calls.values()), "Comparing visits")
        results = dict(zip(calls, found, strict=True))
        untested = ONE_VISIT if self.cohort.has_images else NO_IMAGES
        return [_completed(results.get(name, untested), rows) for name, rows in self.series.items()]

    def _arguments(self, rows: pd.DataFrame) -> tuple[Any, ...]:
        """List all that one eye's change depends on, as `_change` takes it."""
        at, days = self.visits.index.get_indexer(rows.index), rows["date"].dt.normalize().tolist()
        return self.cohort.scans[at], days, [self._gate[row] for row in at], self.method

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
        return [name for name in names if not CLOCKS.match(str(name))]


def is_worse(table: pd.DataFrame) -> pd.Series:
    """Mark the eyes of `FollowUp.table` that are flagged, or whose last visit stands out."""
    return (table["p_value"] < LEVEL) | table["last_step"].notna()


def _name(rows: pd.DataFrame) -> str:
    patient, eye = rows.iloc[0][["patient", "eye"]]
    return f"{patient}-{eye}" if eye in ("OD", "OS") else str(rows.index[0])


@one_thread()
def _change(scans: LazyScans, days: list, gate: list[Outcome], method: str) -> Change:
    return Change(Series(scans, pd.DatetimeIndex(days), gate), method)


def _compare(*arguments: Any) -> EyeResult:
    series = (change := _change(*arguments)).series
    table = series.table.join(series.deepening["disc"].rename(DEEPENING.name))
    return EyeResult(change.row, table, {s.id: s.corrections for s in series.scans.sources})


def _completed(result: EyeResult | Outcome, rows: pd.DataFrame) -> EyeResult:
    """Give an eye that was not compared its row too."""
    if isinstance(result, EyeResult):
        return result
    if result.status in UNMEASURED:
        counts = {"visits": 0, "scans": 0, "left_out": len(rows)}
        return EyeResult(counts | result.row, pd.DataFrame(result.row, rows.index), {})
    counts = {"visits": max(rows["visit"].nunique(), 1), "scans": len(rows), "left_out": 0}
    return EyeResult(counts | result.row, rows[["visit"]], {})
