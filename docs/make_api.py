"""Write api.md from the docstrings: python docs/make_api.py"""

import inspect
import re
from importlib import import_module
from pathlib import Path

import onh_toolkit as onh

INTRODUCTION = """# API

This page is made from the docstrings, and `help()` gives the same text with an example. The names
are in `onh_toolkit`, imported as `onh`. Lengths are in mm. Labels are 1 for glaucoma, 0 for normal
and -1 for no diagnosis. Bad input raises `OnhError`, a `ValueError` whose message names the cause.
[Classifiers](classifiers.md) describes what those have in common, and [the panels](panels.md) are
in `onh_widgets`.
"""
GROUPS = {
    "Scans and cohorts": "Scan read_scan Cohort load_cohort Status Cause OnhError",
    "Measures": "fit_surface measure SurfaceModel Parameter compare_models find_centre "
    "find_outline measure_disc measure_layers",
    "Classifiers": "BayesClassifier SASClassifier SASSearch ShapeRimClassifier RimClassifier "
    "GPSClassifier MRAClassifier StepwiseClassifier save_model load_model",
    "Results": "cross_validate roc_analysis Analysis analyse person_page save_figure",
    "Change over time": "detect_change FollowUp analyse_change",
}
PACKAGES = ["stats", "plots"]
SECTION = re.compile(r"^([A-Z][\w ]+)\n-{3,}\n", re.MULTILINE)


def entry(name, item):
    """The summary, and each numpydoc section but the examples as a list."""
    summary, *sections = SECTION.split(inspect.getdoc(item))
    parts = [f"### `{name}`", summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in ("Parameters", "Returns", "Attributes"):
            fields = re.findall(r"^(\S.*)\n?((?: .*\n?)*)", body, re.MULTILINE)
            parts.append("\n".join([f"{title}:\n", *(field(*each) for each in fields)]))
    return "\n\n".join(parts)


def field(head, words):
    name, _, kind = head.partition(" : ")
    return " ".join(["-", f"`{name}`", *([f"({kind})"] if kind else []), *words.split()])


def index(package):
    """A row for each documented function of a package's modules."""
    rows = [f"## `{package.__name__.partition('.')[2]}`\n", "| function | gives |", "|---|---|"]
    for module in map(import_module, (f"{package.__name__}.{n}" for n in package.__all__)):
        for name, item in inspect.getmembers(module, inspect.isfunction):
            if item.__module__ == module.__name__ and "Parameters\n" in (item.__doc__ or ""):
                summary = " ".join(inspect.getdoc(item).partition("\n\n")[0].split())
                rows.append(f"| `{module.__name__.rpartition('.')[2]}.{name}` | {summary} |")
    return "\n".join(rows)


def page():
    parts = [INTRODUCTION.strip()]
    for title, names in GROUPS.items():
        parts.append(f"## {title}")
        for name in names.split():
            item = getattr(onh, name)
            parts.append(entry(name, item))
            for method in vars(item) if name in ("Scan", "Cohort") else ():
                text = inspect.getdoc(getattr(item, method)) or ""
                if "Parameters\n" in text and not method.startswith("_"):
                    parts.append(entry(f"{name}.{method}", getattr(item, method)))
    parts += [index(getattr(onh, name)) for name in PACKAGES]
    parts.append(
        "`datasets` makes [synthetic eyes](demo.md). `published` holds the papers' figures, and "
        "`published.label(column)` gives a measure's plain name and unit."
    )
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
