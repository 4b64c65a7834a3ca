"""The report's files: one offline HTML page, and its tables as CSV."""

import base64
import json
from importlib.metadata import version

import jinja2
import pandas as pd
from plotly.offline import get_plotlyjs

import onh_toolkit
from onh_toolkit import published
from onh_toolkit.io.output import csv_bytes
from onh_toolkit.report import CONTENTS, PAGE
from onh_toolkit.report.answer import answer, omissions
from onh_toolkit.report.figures import make_figures
from onh_toolkit.report.study import Study
from onh_toolkit.report.tables import make_tables, measures_table, scores_table
from onh_toolkit.report.text import cells, fill

LIBRARIES = ["numpy", "scipy", "pandas", "scikit-learn", "statsmodels", "plotly"]
SETTINGS = ["methods", "folds", "seed", "n_boot", "prevalence", "device_scores", "by"]


def make_files(study: Study) -> dict[str, bytes]:
    """Every report has the same files, so that none is left over from an earlier one."""
    tables = make_tables(study)
    figures = make_figures(study, tables)
    files = {
        f"tables/{name}.csv": csv_bytes(
            pd.DataFrame(index=pd.Index([study.problems[name]], name="not available"))
            if table is None
            else table
        )
        for name, table in tables.items()
    }
    per_eye = {"measures": measures_table(study), "scores": scores_table(study)}
    files |= {f"{name}.csv": csv_bytes(table) for name, table in per_eye.items()}
    summary = answer(study, tables)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("template.html").render(
        study=study,
        summary=summary,
        tables=tables,
        figures={name: figure.to_json() for name, figure in figures.items()},
        published_gain=published.SAS["sas - gps"],
        cells=cells,
        fill=fill,
        csv=lambda name: base64.b64encode(files[f"tables/{name}.csv"]).decode(),
        settings={name: getattr(study, name) for name in SETTINGS},
        toolkit_version=onh_toolkit.__version__,
        libraries=", ".join(f"{name} {version(name)}" for name in LIBRARIES),
        plotly=get_plotlyjs(),
    )
    stored = {n: t.to_dict("tight") for n, t in (per_eye | tables).items() if t is not None}
    contents = json.dumps(
        {"summary": summary + omissions(study, tables), "tables": stored}, default=str
    )
    return files | {CONTENTS: contents.encode(), PAGE: page.encode()}
