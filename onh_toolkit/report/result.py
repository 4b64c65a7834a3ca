"""A finished report, and how its files are written."""

import html
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.io.output import csv_bytes, write_set

if TYPE_CHECKING:
    import plotly.graph_objects as go

PAGE, APPENDIX, METHODS_TEXT = "report.html", "appendix.html", "methods.txt"
PER_SCAN = ("measures", "scores")
FIGURE_WIDTHS_MM = (85, 175)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The results of `analyse`. It shows inline in a notebook.

    Attributes
    ----------
    summary : str
        The answer, and then each further finding on a line of its own.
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
    html, appendix : str
        The short page and the long one, which need no network.
    """

    summary: str
    methods: str
    tables: dict[str, pd.DataFrame]
    absent: dict[str, str]
    call: str
    html: str
    appendix: str
    figure_specs: dict[str, dict[str, Any]]
    cohorts: tuple[Cohort, ...] = ()

    @cached_property
    def figures(self) -> dict[str, "go.Figure"]:
        import plotly.graph_objects as go

        return {name: go.Figure(spec) for name, spec in self.figure_specs.items()}

    def save(self, folder: str | PathLike[str], figures: str | None = None) -> None:
        """Write the two pages, methods.txt, measures.csv, scores.csv and tables/*.csv, as one set.

        Parameters
        ----------
        folder : path
        figures : {"pdf", "svg", "png"}, optional
            Also write every figure at both of a journal's widths, as figures/roc_85mm.pdf is.
        """
        texts = {PAGE: self.html, APPENDIX: self.appendix, METHODS_TEXT: self.methods}
        files = {name: text.encode() for name, text in texts.items()}
        files |= {table_file(name): csv_bytes(table) for name, table in self.tables.items()}
        if figures:
            from onh_toolkit.plots.export import figure_files

            wanted = {
                f"figures/{name}_{width}mm.{figures}": (spec, width)
                for name, spec in self.figure_specs.items()
                for width in FIGURE_WIDTHS_MM
            }
            files |= zip(wanted, figure_files(list(wanted.values()), figures), strict=True)
        earlier = [table_file(name) for name in self.absent] + [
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


def table_file(name: str) -> str:
    """Give a table's path within the report's folder."""
    return f"{name}.csv" if name in PER_SCAN else f"tables/{name}.csv"


def framed(page: str, title: str) -> str:
    """Wrap a whole page for a notebook. The frame keeps its styles and links apart."""
    page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
    return (
        f'<iframe title="{html.escape(title)}" sandbox="allow-scripts allow-downloads" '
        f'style="width:100%;height:800px;border:1px solid #ccc" srcdoc="{html.escape(page)}">'
        "</iframe>"
    )


def refuse_other_report(folder: Path, command: Literal["analyse", "change"]) -> None:
    """Raise if the folder holds the other command's report, whose page has the same name."""
    table = {"analyse": "scores.csv", "change": "change.csv"}[command]
    if (folder / table).exists() and (folder / PAGE).exists():
        raise OnhError(f"{folder} holds the report of `onh {command}`: write somewhere else")
