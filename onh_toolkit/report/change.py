"""The follow-up report: a table of eyes, and one offline page."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from plotly.offline import get_plotlyjs

import onh_toolkit
from onh_toolkit.change.detection import LEVEL
from onh_toolkit.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.follow_up import FollowUp
from onh_toolkit.io.output import csv_bytes, write_set
from onh_toolkit.measures import SECTOR_NAMES, describe
from onh_toolkit.plots import style
from onh_toolkit.plots.change import MICRONS, plot_change, plot_rates, plot_sector_trend
from onh_toolkit.report.text import cells
from onh_toolkit.status import Status

PAGE = "report.html"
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

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, by the name of its file."""
        follow_up = self.follow_up
        scans = follow_up.scans.join(follow_up.values, rsuffix=" (table)")
        return {
            "change": self.table,
            "scans": scans.drop(columns="deepening (table)", errors="ignore"),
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
        follow_up = self.follow_up
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
        )
        drawn = self.table.dropna(subset="fastest_rate").index[:EYES_DRAWN]
        changes = {name: follow_up.change(name) for name in drawn}
        return environment.get_template("change.html").render(
            follow_up=follow_up,
            cohort=follow_up.cohort,
            summary=self.summary.splitlines(),
            tables=_for_reading(follow_up),
            files=TABLE_FILES,
            changes=changes,
            overview=self._figure(plot_rates(self.table))
            if self.table["p_value"].count()
            else None,
            maps=lambda change: self._figure(plot_change(change, 200)),
            trend=lambda change: self._figure(plot_sector_trend(change)),
            cells=cells,
            version=onh_toolkit.__version__,
            plotly=get_plotlyjs(),
        )

    def save(self, folder: str | PathLike[str]) -> None:
        """Write report.html, change.csv and tables/*.csv."""
        _require_free(self.follow_up.cohort, Path(folder))
        files = {TABLE_FILES[name]: csv_bytes(table) for name, table in self._labelled().items()}
        write_set(folder, files | {PAGE: self.html.encode()})

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return (
            '<iframe title="Follow-up report" sandbox="allow-scripts allow-downloads" '
            f'style="width:100%;height:800px;border:1px solid #ccc" srcdoc="{html.escape(self.html)}">'
            "</iframe>"
        )

    def _labelled(self) -> dict[str, pd.DataFrame]:
        if self.follow_up.cohort.synthetic:
            return {name: table.assign(synthetic=True) for name, table in self.tables.items()}
        return self.tables

    def _figure(self, figure: Any) -> str:
        if self.follow_up.cohort.synthetic:
            style.mark_synthetic(figure)
        return str(figure.to_json())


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
    [True]
    """
    if not len(cohort):
        raise OnhError("the cohort has no scans")
    report = ChangeReport(FollowUp(cohort, method, model, measures, by))
    if out is not None:
        report.save(out)
    return report


def _require_free(cohort: Cohort, folder: Path) -> None:
    cohort.refuse_overwriting(*(folder / name for name in [PAGE, *TABLE_FILES.values()]))
    if (folder / "scores.csv").exists() and (folder / PAGE).exists():
        raise OnhError(f"{folder} holds the report of `onh analyse`: write somewhere else")


def _for_reading(follow_up: FollowUp) -> dict[str, pd.DataFrame]:
    """The page's tables: rates of depth in µm, and measures and sectors by their names."""

    def titled(table: pd.DataFrame) -> pd.DataFrame:
        return table.rename(lambda name: describe(name, follow_up.values).title(), level="measure")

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
        "scans": scans[scans["status"].notna() & scans["status"].ne(Status.OK)],
        "registration": quality.set_axis(names, axis=1).agg(["min", "median", "max"]).T.dropna(),
        "group_rates": titled(follow_up.group_rates),
        "repeatability": titled(follow_up.repeatability),
    }
