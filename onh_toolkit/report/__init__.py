"""Every table and figure for a cohort from one call.

A finished report is cached, so the statistics and figures are imported only to make one.
"""

import html
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.jobs import workers_starting
from onh_toolkit.errors import OnhError
from onh_toolkit.io.output import csv_bytes, write_set

if TYPE_CHECKING:
    import plotly.graph_objects as go

    from onh_toolkit.surface.model import SurfaceModel

PAGE, METHODS_TEXT = "report.html", "methods.txt"
PER_SCAN = ("measures", "scores")
FIGURE_WIDTHS_MM = (85, 175)
SCANS_WORTH_WORKERS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The results of `analyse`. It shows inline in a notebook.

    Attributes
    ----------
    summary : str
        The answer, in a few sentences.
    methods : str
        A methods paragraph for a paper, written from the settings, with its references.
    tables : dict of str to DataFrame
        Measures, scores and every table that could be made, by the names of their files.
    absent : dict of str to str
        Why each other table could not be made.
    figures : dict of str to plotly Figure
        For `save_figure`.
    call : str
        Python that makes this report again.
    html : str
        The page, which needs no network.
    """

    summary: str
    methods: str
    tables: dict[str, pd.DataFrame]
    absent: dict[str, str]
    call: str
    html: str
    figure_specs: dict[str, dict[str, Any]]
    cohorts: tuple[Cohort, ...] = ()

    @cached_property
    def figures(self) -> dict[str, "go.Figure"]:
        import plotly.graph_objects as go

        return {name: go.Figure(spec) for name, spec in self.figure_specs.items()}

    def save(self, folder: str | PathLike[str], figures: str | None = None) -> None:
        """Write report.html, methods.txt, measures.csv, scores.csv and tables/*.csv, as one set.

        Parameters
        ----------
        folder : path
        figures : {"pdf", "svg", "png"}, optional
            Also write every figure at both of a journal's widths, as figures/roc_85mm.pdf is.
        """
        # A table that is absent keeps its file, so that none is left from an earlier report.
        notes = {
            name: pd.DataFrame(index=pd.Index([reason], name="not available"))
            for name, reason in self.absent.items()
        }
        files = {PAGE: self.html.encode(), METHODS_TEXT: self.methods.encode()}
        for name, table in (self.tables | notes).items():
            files[f"{name}.csv" if name in PER_SCAN else f"tables/{name}.csv"] = csv_bytes(table)
        if figures:
            from onh_toolkit.plots.export import figure_files

            wanted = {
                f"figures/{name}_{width}mm.{figures}": (spec, width)
                for name, spec in self.figure_specs.items()
                for width in FIGURE_WIDTHS_MM
            }
            files |= zip(wanted, figure_files(list(wanted.values()), figures), strict=True)
        earlier = [
            f"figures/{path.name}"
            for width in FIGURE_WIDTHS_MM
            for path in Path(folder, "figures").glob(f"*_{width}mm.???")
            if path.stem.rpartition("_")[0] in self.figure_specs
        ]
        for cohort in self.cohorts:
            cohort.refuse_overwriting(*(Path(folder, name) for name in [*files, *earlier]))
        refuse_other_report(Path(folder), "change")
        write_set(folder, files, earlier)

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return framed(self.html, "Report")


def analyse(
    cohort: Cohort,
    out: str | PathLike[str] | None = None,
    methods: Sequence[str] | Mapping[str, Any] | None = None,
    *,
    folds: int | None = 10,
    seed: int = 0,
    n_boot: int = 10_000,
    prevalence: float = 0.02,
    device_scores: Sequence[str] | None = None,
    by: Sequence[str] | None = None,
    test: Cohort | None = None,
    visits: Literal["first", "last", "all"] = "all",
    surface_model: "str | SurfaceModel" = "swindale",
    as_published: bool = False,
    any_device: bool = False,
) -> Report:
    """Measure a cohort, validate the classifiers by patient, and report.

    A method or table that the cohort does not allow gets a sentence, and the rest comes out.

    Parameters
    ----------
    cohort : Cohort
    out : path, optional
        A folder to save the report in.
    methods, folds, seed, device_scores, test, surface_model, as_published, any_device
        As for `Analysis`.
    n_boot : int, default 10,000
        Bootstrap samples for the comparison of methods.
    prevalence : float, default 0.02
        Of glaucoma where the test would be used, for the predictive values.
    by : sequence of str, optional
        Columns to break the results down by; by default disc area, age and site, where known.
    visits : {"all", "first", "last"}
        Which of each eye's visits to use.

    Returns
    -------
    Report

    Examples
    --------
    >>> rim = {"rim_area": [1.5, 1.1, 1.6, 0.9, 1.2, 1.3] * 4, "label": [0, 1] * 12}
    >>> report = analyse(Cohort(pd.DataFrame(rim)), methods=["stepwise"], folds=4)
    >>> print(report.tables["single_measures"].at["rim_area", "auc"].round(2))
    0.89
    """
    if not 0 < prevalence < 1:
        raise OnhError(f"the prevalence must lie between 0 and 1, not {prevalence}")
    cohorts = (cohort,) if test is None else (cohort, test)
    if out is not None:  # say so now, not after the work
        refuse_other_report(Path(out), "change")
        for each in cohorts:
            each.refuse_overwriting(Path(out, PAGE), *(Path(out, f"{n}.csv") for n in PER_SCAN))
    lists = {"methods": methods, "device_scores": device_scores, "by": by}
    options: dict[str, Any] = {n: [v] if isinstance(v, str) else v for n, v in lists.items()}
    options |= {"folds": folds, "seed": seed, "n_boot": n_boot, "prevalence": prevalence}
    options |= {"visits": visits, "surface_model": surface_model}
    options |= {"as_published": as_published, "any_device": any_device}
    # A user's own classifier or surface model is code that no digest follows.
    ours = isinstance(surface_model, str) and not isinstance(methods, Mapping)
    key = _key(cohorts, options) if ours else None
    report = cohort.cache.get(key) if key else None
    if report is None:
        is_large = len(cohort.scans) >= SCANS_WORTH_WORKERS
        with workers_starting("onh_toolkit.analysis.analysis") if is_large else nullcontext():
            from onh_toolkit.report.writing import write_report

        report, repeatable = write_report(cohort, test, options)
        if key and repeatable:
            cohort.cache.put(key, report)
    report = replace(report, cohorts=cohorts)
    if out is not None:
        report.save(out)
    return report


def framed(page: str, title: str) -> str:
    """A whole page for a notebook. The frame keeps its styles apart, and the base its links."""
    page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
    return (
        f'<iframe title="{html.escape(title)}" sandbox="allow-scripts allow-downloads" '
        f'style="width:100%;height:800px;border:1px solid #ccc" srcdoc="{html.escape(page)}">'
        "</iframe>"
    )


def refuse_other_report(folder: Path, command: Literal["analyse", "change"]) -> None:
    """Both commands name their page alike, so neither may write over the other's."""
    table = {"analyse": "scores.csv", "change": "change.csv"}[command]
    if (folder / table).exists() and (folder / PAGE).exists():
        raise OnhError(f"{folder} holds the report of `onh {command}`: write somewhere else")


def _key(cohorts: Sequence[Cohort], options: Mapping[str, Any]) -> str | None:
    contents = [cohort.key() for cohort in cohorts]
    about = [(c.name, c.synthetic, c.credit, c.cautions, c.origin) for c in cohorts]
    return None if None in contents else repr(("report", contents, about, options))
