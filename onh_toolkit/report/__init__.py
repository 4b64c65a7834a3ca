"""Every table and figure for a cohort from one call.

A finished report is cached, so the statistics and figures are imported only to make one.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from onh_toolkit.cohort.cache import digest
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.notes import ReviewNotes
from onh_toolkit.errors import OnhError
from onh_toolkit.report.result import PAGE, PER_SCAN, Report, refuse_other_report, table_file
from onh_toolkit.surface.models import SurfaceModel


def analyse(
    cohort: Cohort,
    out: str | PathLike[str] | None = None,
    methods: Sequence[str] | Mapping[str, Any] | None = None,
    *,
    primary: tuple[str, str] | None = None,
    specificity: float = 0.85,
    folds: int | None = 10,
    seed: int = 0,
    n_boot: int = 10_000,
    prevalence: float = 0.02,
    device_scores: Sequence[str] | None = None,
    by: Sequence[str] | None = None,
    test: Cohort | None = None,
    visits: Literal["first", "last", "all"] = "all",
    surface_model: str | SurfaceModel = "swindale",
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
    primary : (str, str), optional
        The question chosen beforehand: a method, and the method or column to compare it with, such
        as ``("sas", "mrw")``. The report answers it first, with no correction for other pairs.
    specificity : float, default 0.85
        At which every sensitivity is read, and down to which every partial area runs.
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
    >>> import pandas as pd
    >>> rim = {"rim_area": [1.5, 1.1, 1.6, 0.9, 1.2, 1.3] * 4, "label": [0, 1] * 12}
    >>> report = analyse(Cohort(pd.DataFrame(rim)), methods=["stepwise"], folds=4)
    >>> print(report.tables["single_measures"].at["rim_area", "auc"].round(2))
    0.89
    """
    if not 0 < prevalence < 1:
        raise OnhError(f"the prevalence must lie between 0 and 1, not {prevalence}")
    if not isinstance(cohort, Cohort):
        raise OnhError("a report is made of a cohort, such as load_cohort('demo')")
    cohorts = (cohort,) if test is None else (cohort, test)
    if out is not None:  # say so now, not after the work
        refuse_other_report(Path(out), "change")
        for each in cohorts:
            each.refuse_overwriting(*(Path(out, n) for n in [PAGE, *map(table_file, PER_SCAN)]))
    lists = {"methods": methods, "device_scores": device_scores, "by": by}
    options: dict[str, Any] = {n: [v] if isinstance(v, str) else v for n, v in lists.items()}
    options |= {"folds": folds, "seed": seed, "n_boot": n_boot, "prevalence": prevalence}
    options |= {"primary": primary, "specificity": specificity}
    options |= {"visits": visits, "surface_model": surface_model}
    options |= {"as_published": as_published, "any_device": any_device}
    call = _repeating_call(cohort, test, options)
    key = digest((cohorts, options, call, ReviewNotes(cohorts[-1]).table))
    if (report := cohort.cache.get(key)) is None:
        from onh_toolkit.report.writing import write_report

        report, repeatable = write_report(cohort, test, options, call)
        cohort.cache.put(key if repeatable else None, report)
    report = replace(report, cohorts=cohorts)
    if out is not None:
        report.save(out)
    return report


def _repeating_call(cohort: Cohort, test: Cohort | None, options: dict[str, Any]) -> str:
    """Write Python for the same report. A cohort that no manifest gives stays a variable."""
    defaults = inspect.signature(analyse).parameters
    arguments = [_opening(cohort) or "cohort"]
    if test is not None:
        arguments.append(f"test={_opening(test) or 'test'}")
    for name, value in options.items():
        if name in ("folds", "seed", "n_boot") or value != defaults[name].default:
            arguments.append(f"{name}={value!r}")
    return f"onh.analyse({', '.join(arguments)})"


def _opening(cohort: Cohort) -> str | None:
    if not cohort.table.equals(cohort.loaded_table):
        return None
    places = [f"{key}={value!r}" for key, value in cohort.origin.items() if key != "name"]
    return f"onh.load_cohort({', '.join([repr(cohort.origin['name']), *places])})"
