"""The follow-up report: a table of eyes, and one offline page."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from onh_toolkit.analysis.follow_up import FollowUp, is_worse
from onh_toolkit.change.evidence import LEAST_RATE_MM
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.dates import day_name
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.status import clauses
from onh_toolkit.io.output import csv_bytes, write_set
from onh_toolkit.plots import style
from onh_toolkit.plots.change import plot_change, plot_rates, plot_sector_trend
from onh_toolkit.report.page import paragraphs, render
from onh_toolkit.report.result import PAGE, framed, refuse_other_report

EYES_DRAWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class ChangeReport:
    """The results of `analyse_change`. It shows inline in a notebook.

    Attributes
    ----------
    follow_up : FollowUp
        Its `change(eye)` gives any eye's maps.
    """

    follow_up: FollowUp

    @property
    def table(self) -> pd.DataFrame:
        """A row an eye: those that got worse first, and fastest first."""
        return self.follow_up.table

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, by the name of its file."""
        follow_up = self.follow_up
        values = follow_up.values
        measures = values.drop(columns=values.columns.intersection(follow_up.scans.columns))
        return {
            "change": self.table,
            "scans": follow_up.scans.join(measures),
            "trends": follow_up.trends,
            "group_rates": follow_up.group_rates,
            "repeatability": follow_up.repeatability,
        }

    @property
    def summary(self) -> str:
        """The answer, in a few sentences."""
        return "\n".join(paragraphs("change_answer.html", **self._context).values())

    @cached_property
    def html(self) -> str:
        """The page, which needs no network."""
        changes, synthetic = {}, self.follow_up.cohort.synthetic
        for name in self.table.dropna(subset="fastest_rate").index[:EYES_DRAWN]:
            change = self.follow_up.change(name)
            figures = plot_change(change, 170), plot_sector_trend(change, 290)
            changes[name] = (change.summary, *(style.mark_synthetic(f, synthetic) for f in figures))
        overview = style.mark_synthetic(plot_rates(self.table), synthetic)
        return render("change.html", **self._context, changes=changes, overview=overview)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write report.html, change.csv and tables/*.csv."""
        refuse_other_report(Path(folder), "analyse")
        files = {f"tables/{name}.csv": self._csv(name) for name in self.tables if name != "change"}
        files |= {"change.csv": self._csv("change"), PAGE: self.html.encode()}
        self.follow_up.cohort.refuse_overwriting(*(Path(folder, name) for name in files))
        write_set(folder, files)

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return framed(self.html, "Follow-up report")

    @property
    def _context(self) -> dict[str, Any]:
        return {
            "report": self,
            "cohort": self.follow_up.cohort,
            "tables": self.tables,
            "worse": self.table[is_worse(self.table)],
            "least_rate": LEAST_RATE_MM,
            "clauses": clauses,
            "readable": _readable,
            "label": lambda name: describe(name, self.follow_up.values).title(),
            "csv": self._csv,
        }

    def _csv(self, name: str) -> bytes:
        table = self.tables[name]
        return csv_bytes(table.assign(synthetic=True) if self.follow_up.cohort.synthetic else table)


def analyse_change(
    cohort: Cohort,
    out: str | PathLike[str] | None = None,
    method: str = "permutation",
    *,
    model: Any = None,
    measures: Sequence[str] | None = None,
    by: str = "label",
    any_device: bool = False,
) -> ChangeReport:
    """Test every eye of a cohort for change, follow its measures, and report.

    Parameters
    ----------
    cohort : Cohort
        With a `date` for each scan. An eye that cannot be tested keeps its row, which says why.
    out : path, optional
        A folder to save the report in.
    method, model, measures, by, any_device
        As for `FollowUp`: the test, a trained classifier whose score to follow, the measures to
        follow, the column of groups, and whether to accept implausible scales.

    Returns
    -------
    ChangeReport

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> cohort = onh.load_cohort("demo-follow-up").select("patient == 'S002'")
    >>> analyse_change(cohort).table["flagged"].tolist()
    [True, False]
    """
    if not len(cohort):
        raise OnhError("the cohort has no scans")
    report = ChangeReport(FollowUp(cohort, method, model, measures, by, any_device))
    if out is not None:
        report.save(out)
    return report


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a table's dates and groups into text."""
    wordings = {"date": day_name, "half_lost_by": day_name, "group": str}
    return table.assign(**{n: table[n].map(wordings[n], "ignore") for n in table if n in wordings})
