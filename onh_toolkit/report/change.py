"""The follow-up report: a table of eyes, and one offline page."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.analysis.follow_up import FollowUp
from onh_toolkit.change.detection import LEVEL
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import SECTOR_NAMES, describe
from onh_toolkit.io.output import csv_bytes, write_set
from onh_toolkit.plots import style
from onh_toolkit.plots.change import plot_change, plot_rates, plot_sector_trend
from onh_toolkit.plots.style import MICRONS
from onh_toolkit.report.page import render
from onh_toolkit.report.result import PAGE, framed, refuse_other_report

TABLE_FILES = {
    "change": "change.csv",
    "scans": "tables/scans.csv",
    "trends": "tables/trends.csv",
    "group_rates": "tables/group_rates.csv",
    "repeatability": "tables/repeatability.csv",
}
EYES_DRAWN = 8
NO_DATES = "No scan has a date, so nothing can be followed over time: add a `date` column."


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
        """A row an eye, flagged and fastest first."""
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
        table, cohort, sentences = self.table, self.follow_up.cohort, []
        if cohort.synthetic:
            sentences.append("These eyes are synthetic, and say nothing of accuracy on real ones.")
        if self.follow_up.visits["date"].isna().all():
            sentences.append(NO_DATES)
        if tested := int(table["p_value"].count()):
            sentences.append(
                f"{table['flagged'].sum():,} of the {tested:,} eyes tested deepened significantly "
                f"(p < {LEVEL}). If all were stable, up to {LEVEL * tested:.1f} would by chance."
            )
        for reason, count in (
            table.loc[table["p_value"].isna(), "reason"].value_counts()[:5].items()
        ):
            sentences.append(f"Not tested, {count:,} of {len(table):,} eyes: {reason}.")
        if left_out := table["left_out"].sum():
            sentences.append(
                f"Left out, and named in the report: {left_out:,} of {len(cohort):,} scans."
            )
        return "\n".join(sentences)

    @cached_property
    def html(self) -> str:
        """The page, which needs no network."""
        follow_up, changes = self.follow_up, {}
        for name in self.table.dropna(subset="fastest_rate").index[:EYES_DRAWN]:
            change = follow_up.change(name)
            figures = plot_change(change, 170), plot_sector_trend(change, 290)
            changes[name] = (change.summary, *map(self._marked, figures))
        return render(
            "change.html",
            follow_up=follow_up,
            cohort=follow_up.cohort,
            summary=self.summary.splitlines(),
            tables=self.tables,
            readable=_readable(follow_up),
            problems={},
            label=lambda name: describe(name, follow_up.values).title(),
            csv=lambda name: base64.b64encode(self._csv(name)).decode(),
            changes=changes,
            overview=self._marked(plot_rates(self.table))
            if self.table["p_value"].count()
            else None,
        )

    def save(self, folder: str | PathLike[str]) -> None:
        """Write report.html, change.csv and tables/*.csv."""
        _require_free(self.follow_up.cohort, Path(folder))
        files = {path: self._csv(name) for name, path in TABLE_FILES.items()}
        write_set(folder, files | {PAGE: self.html.encode()})

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return framed(self.html, "Follow-up report")

    def _csv(self, name: str) -> bytes:
        table = self.tables[name]
        return csv_bytes(table.assign(synthetic=True) if self.follow_up.cohort.synthetic else table)

    def _marked(self, figure: go.Figure) -> go.Figure:
        return style.mark_synthetic(figure) if self.follow_up.cohort.synthetic else figure


def analyse_change(
    cohort: Cohort,
    out: str | PathLike[str] | None = None,
    method: str = "permutation",
    *,
    model: Any = None,
    measures: Sequence[str] | None = None,
    by: str = "label",
) -> ChangeReport:
    """Test every eye of a cohort for change, follow its measures, and report.

    Parameters
    ----------
    cohort : Cohort
        With a `date` for each scan. An eye that cannot be tested keeps its row, which says why.
    out : path, optional
        A folder to save the report in.
    method, model, measures, by
        As for `FollowUp`: the test, a trained classifier whose score to follow, the measures to
        follow, and the column of groups.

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
    report = ChangeReport(FollowUp(cohort, method, model, measures, by))
    if out is not None:
        report.save(out)
    return report


def _require_free(cohort: Cohort, folder: Path) -> None:
    cohort.refuse_overwriting(*(folder / name for name in [PAGE, *TABLE_FILES.values()]))
    refuse_other_report(folder, "analyse")


def _readable(follow_up: FollowUp) -> dict[str, pd.DataFrame]:
    """Tables as the page shows them: depths in µm, and sectors by their names."""
    table, scans = follow_up.table, follow_up.scans
    scans = scans.assign(date=scans["date"].dt.strftime("%Y-%m-%d"))
    eyes = table.assign(
        rate=MICRONS * table["rate"],
        fastest_rate=MICRONS * table["fastest_rate"],
        fastest_sector=table["fastest_sector"].map(SECTOR_NAMES),
        flagged=table["flagged"].map({True: "yes", False: "no"}),
        group=table["group"].map(str, na_action="ignore"),
    )
    quality = scans.loc[scans["residual"].notna(), ["likeness", "residual", "turn"]].abs()
    quality["residual"] *= MICRONS
    quality["shift"] = (scans["shift_x"] ** 2 + scans["shift_y"] ** 2) ** 0.5
    names = [
        "Likeness of landmarks",
        "Distance from the other scans (µm)",
        "Turn (°)",
        "Shift (mm)",
    ]
    return {
        "change": eyes,
        "left_out": scans[follow_up.left_out],
        "registration": quality.set_axis(names, axis=1).agg(["min", "median", "max"]).T.dropna(),
    }
