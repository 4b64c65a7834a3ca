"""From an `Analysis` to a `Report`: tables first, then figures, then the text."""

import base64
from importlib.metadata import version
from typing import Any

from onh_toolkit import published
from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.jobs import one_thread
from onh_toolkit.cohort.people import number_eyes
from onh_toolkit.eye.measures import describe
from onh_toolkit.gate.device import Device
from onh_toolkit.io.output import csv_bytes
from onh_toolkit.report.answer import answer, omissions
from onh_toolkit.report.comparators import BASELINE, Comparators
from onh_toolkit.report.figures import file_name, make_figures
from onh_toolkit.report.methods import methods_text
from onh_toolkit.report.page import plot, render
from onh_toolkit.report.result import PER_SCAN, Report
from onh_toolkit.report.tables import make_tables
from onh_toolkit.stats.added import ALONE

LIBRARIES = ["numpy", "scipy", "pandas", "scikit-learn", "statsmodels", "plotly"]
REPORTS_OWN = ("prevalence", "by", "visits")  # the other options are the analysis's


@one_thread()
def write_report(
    cohort: Cohort, test: Cohort | None, options: dict[str, Any], call: str
) -> tuple[Report, bool]:
    """Make the report, and say whether all that it lacks would be lacking again."""
    analysis = Analysis(
        cohort.select_visits(options["visits"]),
        test=None if test is None else test.select_visits(options["visits"]),
        **{name: value for name, value in options.items() if name not in REPORTS_OWN},
    )
    analysis.measure_all()
    analysis.cohort.require_distinct(analysis.test)
    if analysis.judged.has_images:  # single measures pass through no classifier's gate
        Device().require_settings(analysis.judged.verdicts(), analysis.any_device)
    compared = Comparators(analysis)
    compared.train()
    compared.add_columns()
    attempted = make_tables(compared, options["prevalence"], options["by"])
    tables = {name: table for name, table in attempted.items() if table is not None}
    figures = make_figures(compared, tables)
    plots = {name: compared.attempt(f"figure {name}", plot, spec) for name, spec in figures.items()}
    summary, methods = answer(compared, tables), methods_text(compared, tables, options["visits"])
    eyes = analysis.eyes
    page = render(
        "report.html",
        analysis=analysis,
        compared=compared,
        problems=compared.problems,
        summary=summary,
        methods=methods.split("\n\n"),
        call=call,
        tables={name: table for name, table in tables.items() if name not in PER_SCAN},
        figures={name: markup for name, markup in plots.items() if markup},
        prevalence=options["prevalence"],
        rows_are="Scans" if number_eyes(eyes).duplicated().any() else "Eyes",
        label=lambda column: describe(column, eyes).title(),
        file_name=lambda title: file_name(compared, title),
        with_layers=lambda name: name if name == ALONE else f"with {name}",
        BASELINE=BASELINE,
        csv=lambda name: base64.b64encode(csv_bytes(tables[name])).decode(),
        published_gain=published.SAS["sas - gps"],
        libraries=", ".join(f"{name} {version(name)}" for name in LIBRARIES),
    )
    absent = {name: compared.problems[name] for name in attempted if name not in tables}
    sentences = "\n".join(summary + omissions(compared, tables))
    return Report(sentences, methods, tables, absent, call, page, figures), compared.repeatable
