"""From an `Analysis` to a `Report`: tables first, then figures, then the text."""

from functools import partial
from importlib.metadata import version
from typing import Any

import pandas as pd

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.jobs import one_thread
from onh_toolkit.cohort.measuring import measure_disc
from onh_toolkit.cohort.people import count_scans, number_eyes
from onh_toolkit.eye.channels import channel
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.status import SCORED
from onh_toolkit.io.output import csv_bytes
from onh_toolkit.report.comparators import Comparators
from onh_toolkit.report.figures import file_name, make_figures
from onh_toolkit.report.page import FIGURE_WIDTH, paragraphs, plot, render
from onh_toolkit.report.result import Report
from onh_toolkit.report.tables import make_tables
from onh_toolkit.report.text import listed, mid_sentence
from onh_toolkit.stats.roc import checked_limit

LIBRARIES = ["numpy", "scipy", "pandas", "scikit-learn", "statsmodels", "plotly"]
# The other options are the analysis's.
REPORTS_OWN = ("prevalence", "by", "visits", "primary", "specificity")
WIDTHS = {"roc": 380}  # pixels: it stands beside the answer
MAX_NAMED = 20


@one_thread()
def write_report(
    cohort: Cohort, test: Cohort | None, options: dict[str, Any], call: str
) -> tuple[Report, bool]:
    """Make the report, and say whether all that it lacks would be lacking again."""
    checked_limit(options["specificity"], options["n_boot"])
    analysis = Analysis(
        cohort.select_visits(options["visits"]),
        test=None if test is None else test.select_visits(options["visits"]),
        **{name: value for name, value in options.items() if name not in REPORTS_OWN},
    )
    analysis.measure_all()
    analysis.cohort.require_distinct(analysis.test)
    analysis.require_settings()
    compared = Comparators(analysis, options["primary"], options["specificity"])
    attempted = make_tables(compared, options["prevalence"], options["by"])
    tables = {name: table for name, table in attempted.items() if table is not None}
    figures = make_figures(compared, tables)
    plots = {
        name: compared.attempt(f"figure {name}", plot, spec, WIDTHS.get(name, FIGURE_WIDTH))
        for name, spec in figures.items()
    }
    context = _context(compared, tables) | {"options": options, "call": call}
    said = paragraphs("findings.html", **context)
    methods = list(paragraphs("methods.html", **context).values())
    context |= {"said": said, "methods": methods, "figures": plots}
    pages = render("report.html", **context), render("appendix.html", **context)
    absent = {name: compared.problems[name] for name in attempted if name not in tables}
    texts = "\n".join([*said.values(), *_unmeasured(tables)]), "\n\n".join(methods)
    return Report(*texts, tables, absent, call, *pages, figures), compared.repeatable


def _context(compared: Comparators, tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """Gather the objects that the templates describe."""
    analysis, eyes = compared.analysis, compared.analysis.eyes
    answered = "comparison" in tables and compared.methods
    leader, rival, *_ = *(compared.question if answered else ()), None, None
    measured = eyes.index[eyes["status"].isin(SCORED)] if analysis.judged.has_images else []
    return {
        "analysis": analysis,
        "compared": compared,
        "problems": compared.problems,
        "tables": tables,
        "leader": leader,
        "rival": rival,
        "example": analysis.judged.scan(measured[0]) if len(measured) else None,
        "outlines": lambda: measure_disc(analysis.judged)["outline_from"].value_counts(),
        "rows_are": "Scans" if number_eyes(eyes).duplicated().any() else "Eyes",
        "label": lambda column, unit=True: describe(column, eyes).title(unit),
        "inputs": partial(_inputs, eyes),
        "file_name": lambda title: file_name(compared, title),
        "csv": lambda name: csv_bytes(tables[name]),
        "libraries": ", ".join(f"{name} {version(name)}" for name in LIBRARIES),
        "count_scans": count_scans,
    }


def _inputs(eyes: pd.DataFrame, model: Any) -> str:
    """Name the measures or the images that a trained model reads."""
    if not model.reads_images:
        labels = (mid_sentence(describe(each, eyes).label) for each in model.features_)
        return listed(" ".join(each.split(", ")[::-1]) for each in labels)  # the sector first
    names = [mid_sentence(channel(each).label) for each in model.channels_]
    if len(names) > 3:
        names[2:] = [f"{len(names) - 2} further images of each scan"]
    return listed(names)


def _unmeasured(tables: dict[str, pd.DataFrame]) -> list[str]:
    """List the first scans that have no measures, each with its reason."""
    lost = tables["failures"].query("affects.str.startswith('Measures')")
    lines = [f"  {id}: {eye.status}: {eye.reason}" for id, eye in lost[:MAX_NAMED].iterrows()]
    rest = len(lost) - len(lines)
    return [*lines, f"  and {rest:,} more, in tables/failures.csv"] if rest else lines
