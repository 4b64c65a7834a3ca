"""Every table and figure for a cohort from one call. A finished report is cached, so this module
imports the statistics and figures only when there is one to make.
"""

import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from onh_toolkit.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.io.output import write_atomically

PAGE, CONTENTS = "report.html", "contents.json"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Shows inline in a notebook. `files` are what `save` writes, by name."""

    files: dict[str, bytes]
    cohorts: tuple[Cohort, ...]

    @property
    def summary(self) -> str:
        """The answer, in a few sentences."""
        return "\n".join(json.loads(self.files[CONTENTS])["summary"])

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Measures, scores and every table that could be made, by the names of their files."""
        stored = json.loads(self.files[CONTENTS])["tables"]
        return {name: pd.DataFrame.from_dict(table, "tight") for name, table in stored.items()}

    def save(self, folder: str | PathLike[str]) -> None:
        """Write report.html, measures.csv, scores.csv and tables/*.csv."""
        outputs = {
            Path(folder, name): data for name, data in self.files.items() if name != CONTENTS
        }
        for cohort in self.cohorts:
            cohort.refuse_overwriting(*outputs)
        for path, content in outputs.items():
            write_atomically(path, content)

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        # The frame keeps the styles apart, and the base keeps the page's links inside it.
        page = self.files[PAGE].decode().replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            '<iframe title="Report" sandbox="allow-scripts allow-downloads" '
            f'style="width:100%;height:800px;border:1px solid #ccc" srcdoc="{html.escape(page)}">'
            "</iframe>"
        )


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
) -> Report:
    """Measure a cohort, validate the classifiers by patient, and report.

    out: a folder to save the report in.
    methods: names from `classifiers.METHODS`, by default all; or any classifiers by name.
    folds, test: as for `cross_validate`.
    prevalence: of glaucoma where the test would be used, for the predictive values.
    device_scores: columns with a device's own scores or grades, higher in glaucoma; by default
        those with the word GPS or MRA in their name.
    by: columns to break the results down by; by default disc area, age and site, where known.

    A method or table that the cohort does not allow gets a sentence, and the rest comes out.
    """
    if not 0 < prevalence < 1:
        raise OnhError(f"the prevalence must lie between 0 and 1, not {prevalence}")
    cohorts = (cohort,) if test is None else (cohort, test)
    if out is not None:  # say so now, not after the work
        for each in cohorts:
            each.refuse_overwriting(
                *(Path(out, name) for name in (PAGE, "measures.csv", "scores.csv"))
            )
    lists = {"methods": methods, "device_scores": device_scores, "by": by}
    settings = {name: [value] if isinstance(value, str) else value for name, value in lists.items()}
    options = {"folds": folds, "seed": seed, "n_boot": n_boot, "prevalence": prevalence, **settings}
    key = None if isinstance(methods, Mapping) else _key(cohorts, options)
    files = cohort.cache.get(key) if key else None
    if files is None:
        from onh_toolkit.report.page import make_files
        from onh_toolkit.report.study import Study

        study = Study(cohort, test, **options)  # type: ignore[arg-type]
        files = make_files(study)
        if key and study.repeatable:
            cohort.cache.put(key, files)
    report = Report(files, cohorts)
    if out is not None:
        report.save(out)
    return report


def _key(cohorts: Sequence[Cohort], options: Mapping[str, Any]) -> str | None:
    contents = [cohort.key() for cohort in cohorts]
    about = [(each.name, each.synthetic, each.credit, each.cautions) for each in cohorts]
    return None if None in contents else repr(("report", contents, about, options))
