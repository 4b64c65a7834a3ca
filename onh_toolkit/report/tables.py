"""The report's tables. One that holds several scores has their titles as its first index."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit import published as paper
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import GATE_PREFIX, Family, columns_of, declare, declared
from onh_toolkit.eye.status import SCORED, Status
from onh_toolkit.report import calls
from onh_toolkit.report.comparators import BASELINE, Comparator, Comparators, Role
from onh_toolkit.stats import accuracy, counts, fellows, groups, norms, severity, subgroups
from onh_toolkit.stats.added import added_value
from onh_toolkit.stats.eyes import beside, covariates, require_columns
from onh_toolkit.stats.roc import compare_methods, flat

USUAL_BY = ("disc_area", "age", "site")
N_BOOT = 2000  # for all but the comparison of methods


def make_tables(
    compared: Comparators, prevalence: float, by: Sequence[str] | None
) -> dict[str, pd.DataFrame | None]:
    """Every table by name; None for one whose reason is in `compared.problems`."""
    analysis = compared.analysis
    eyes, seed = analysis.eyes, analysis.seed
    own = list(eyes[covariates(eyes)].select_dtypes("number"))

    def each(function: Callable[[Comparator], Any], among: str) -> Callable[[], pd.DataFrame]:
        return lambda: _stacked(compared, function, getattr(compared, among))

    def adjusted(column: str, score: Comparator) -> pd.Series:
        roc = subgroups.adjusted_roc(score.scores, eyes, column, seed=seed)
        return pd.Series(flat(roc.summary))

    def predictive(score: Comparator) -> pd.Series:
        return pd.Series(flat(accuracy.predictive_values(score.scores, prevalence)))

    makers: dict[str, Callable[[], pd.DataFrame]] = {
        "measures": lambda: _measures(compared),
        "flow": lambda: counts.flow(eyes),
        "demographics": lambda: groups.demographics(eyes, published=True),
        "quality": lambda: _alone(eyes, _quality(eyes), seed),
        "groups": lambda: groups.group_table(eyes, compared.shape, published=True),
        "single_measures": lambda: compared.single_measures,
        "layers": lambda: _layers(compared),
        "asymmetry": lambda: _asymmetry(compared),
        "normality": lambda: groups.normality(eyes),
        "age": lambda: groups.age_effects(eyes, published=True),
        "correlations": lambda: groups.correlations(
            eyes, [*compared.shape, *analysis.comparators, *own], published=True
        ),
        "surface_models": lambda: analysis.surface_comparison().summary.rename_axis("model"),
        "surface_parameters": lambda: analysis.surface_comparison().parameters,
        "by_person": lambda: _by_person(compared),
        "added_value": lambda: _added_value(compared),
        "failure_effect": each(lambda score: counts.failure_effect(score.scores), "methods"),
        "quality_adjusted": lambda: pd.concat(
            {name: each(partial(adjusted, name), "main")() for name in _quality(eyes)},
            names=["column"],
        ),
        "age_adjusted": each(partial(adjusted, "age"), "main"),
        "severity": each(lambda r: severity.by_severity(r.scores, eyes, seed=seed), "main"),
        "visual_field": each(lambda score: severity.against_field(score.scores, eyes), "main"),
        "damage_by_sector": lambda: _damage(compared, "sectors"),
        "damage_by_hour": lambda: _damage(compared, "hours"),
        "damage_by_pixel": lambda: _damage(compared, "pixels"),
        **{name: each(partial(make, analysis), "methods") for name, make in calls.TABLES.items()},
        "predictive_values": each(predictive, "methods"),
        "subgroups": lambda: _subgroups(compared, by),
        "scores": lambda: _scores(compared),
        "comparison": lambda: _comparison(compared),
        "differences": lambda: compared.comparison.differences,
        "grades": each(calls.grades, "scored"),
        "statuses": each(lambda score: counts.status_counts(score.scores), "scored"),
        "failures": lambda: _reasons(compared, lambda table: ~table["status"].isin(SCORED)),
        "doubts": lambda: _reasons(compared, lambda table: table["status"] == Status.OK),
    }
    return {name: compared.attempt(name, make) for name, make in makers.items()}


def _measures(compared: Comparators) -> pd.DataFrame:
    """A row a scan: the cohort's columns, the measures, their percentiles and their asymmetry."""
    analysis, first = compared.analysis, ["patient", "eye", "date", "label"]
    eyes = analysis.eyes.drop(columns=analysis.eyes.filter(regex=f"^{GATE_PREFIX}").columns)
    parts = [eyes.filter(first), eyes.drop(columns=first, errors="ignore")]
    if analysis.layers:
        parts.append(analysis.percentiles.add_suffix("_percentile"))
    with suppress(OnhError):
        parts.append(analysis.asymmetry)
    table = pd.concat(parts, axis=1)
    return table.loc[:, ~table.columns.duplicated()]


def _scores(compared: Comparators) -> pd.DataFrame:
    """A row a scan, with each method's score, status and reason: bayes_score, bayes_status..."""
    table = compared.analysis.eyes.filter(["patient", "eye", "date", "label"])
    for score in compared.in_role(Role.METHOD, Role.VARIANT, Role.LAYER, Role.BASELINE).values():
        own = score.scores.drop(columns=["patient", "label", "fold"], errors="ignore")
        table = table.assign(**score.scores.filter(["fold"])).join(own.add_prefix(f"{score.name}_"))
    for title, name in compared.not_run.items() if compared.analysis.judged.has_images else ():
        fault = {"score": np.nan, "status": str(Status.FAILED), "reason": compared.problems[title]}
        table = table.assign(**{f"{name}_{column}": value for column, value in fault.items()})
    return table


def _stacked(
    compared: Comparators, function: Callable[[Comparator], Any], among: Mapping[str, Comparator]
) -> pd.DataFrame:
    """A table or row for each score that has one. An error only if none has."""
    if not among:
        compared.attempt("comparison", lambda: compared.comparison)  # which may know why
    parts, fault = {}, OnhError(compared.problems.get("comparison", "no method could be run"))
    for title, score in among.items():
        try:
            parts[title] = function(score)
        except OnhError as error:
            fault = error
    if not parts:
        raise fault
    if all(isinstance(part, pd.Series) for part in parts.values()):
        return pd.DataFrame(parts.values(), pd.Index(parts, name="method"))
    return pd.concat(parts, names=["method"])


def _comparison(compared: Comparators) -> pd.DataFrame:
    """The second paper's table, and each method's gain over the best single measure."""
    table = compared.comparison.table.join(compared.comparison.gains(BASELINE))
    columns = compared.in_role(Role.LAYER, Role.DEVICE, Role.BASELINE)
    table["measure"] = pd.Series({title: each.source for title, each in columns.items()}, dtype=str)
    printed = {
        title: {name: value[0] for name, value in paper.SAS.get(score.name, {}).items()}
        for title, score in compared.methods.items()
    }
    return beside(table, pd.DataFrame(printed).T)


def _by_person(compared: Comparators) -> pd.DataFrame:
    eyes = compared.analysis.eyes
    if not eyes["patient"].duplicated().any():
        raise OnhError("each person has one scan, so the results by eye are those by person")
    people = {title: fellows.by_person(each.scores, eyes) for title, each in compared.main.items()}
    labels = fellows.by_person(eyes.assign(score=0))["label"]
    scores = {title: each["score"] for title, each in people.items()}
    return compare_methods(labels, scores, None, N_BOOT, compared.analysis.seed, pairs=[]).table


def _added_value(compared: Comparators) -> pd.DataFrame:
    analysis = compared.analysis
    if not analysis.comparators:
        raise OnhError("there is no rim width or thickness to compare shape with")
    scores = {title: each.scores["score"] for title, each in compared.methods.items()}
    return added_value(scores, analysis.eyes, analysis.comparators, seed=analysis.seed)


def _quality(eyes: pd.DataFrame) -> list[str]:
    numbers = eyes.select_dtypes("number")
    if varying := [n for n in columns_of(numbers, Family.QUALITY) if numbers[n].nunique() > 1]:
        return varying
    raise OnhError("there is no measure of the scans' quality")


def _alone(eyes: pd.DataFrame, columns: list[str], seed: int) -> pd.DataFrame:
    """Each column's group means and test, beside its ROC statistics."""
    means = groups.group_table(eyes, columns).drop(columns="note")
    return groups.single_measures(eyes, columns, seed=seed).join(means)


def _layers(compared: Comparators) -> pd.DataFrame:
    analysis = compared.analysis
    if not analysis.layers:
        raise OnhError("there is no rim width or thickness")
    table = _alone(analysis.eyes, analysis.layers, analysis.seed).reindex(analysis.layers)
    flagged = norms.grades(analysis.percentiles).clip(upper=1)
    shares = flagged.groupby(analysis.eyes["label"].map(paper.GROUPS)).mean().T
    return table.join(shares.add_suffix("_below_5th")).rename_axis("measure")


def _asymmetry(compared: Comparators) -> pd.DataFrame:
    """By person, since both eyes share it."""
    gaps, eyes = compared.analysis.asymmetry, compared.analysis.eyes
    people = gaps.groupby(eyes["patient"]).mean()
    people = people.assign(label=eyes["label"].groupby(eyes["patient"]).max(), patient=people.index)
    people = declare(people.rename_axis(None), declared(eyes).values())
    return _alone(people, list(gaps), compared.analysis.seed)


def _damage(compared: Comparators, part: str) -> pd.DataFrame:
    if (title := compared.analysis.mapper) not in compared.methods:
        raise OnhError(compared.problems[title])
    return getattr(compared.analysis.damage(), part)


def _reasons(compared: Comparators, wanted: Callable[[pd.DataFrame], pd.Series]) -> pd.DataFrame:
    """Each wanted scan whose measures or score come with a reason, once for each reason."""
    sources = {"Measures": compared.analysis.eyes} if compared.analysis.judged.has_images else {}
    sources |= {title: score.scores for title, score in compared.scored.items()}
    rows: dict[tuple[str, ...], list[str]] = {}
    for title, table in sources.items():
        noted = table[wanted(table) & table["reason"].fillna("").ne("")]
        for id, label, status, reason in noted[["label", "status", "reason"]].itertuples():
            rows.setdefault((id, paper.GROUPS[label], status, reason), []).append(title)
    listed = [(*eye, "; ".join(titles)) for eye, titles in rows.items()]
    table = pd.DataFrame(listed, columns=["id", "group", "status", "reason", "affects"])
    return table.set_index("id").sort_index(kind="stable")


def _subgroups(compared: Comparators, by: Sequence[str] | None) -> pd.DataFrame:
    """A column that fails leaves its own sentence, as "by <column>"."""
    eyes, seed = compared.analysis.eyes, compared.analysis.seed
    if by is None:
        usual = [name for name in eyes if str(name).strip().casefold() in USUAL_BY]
        by = [name for name in usual if eyes[name].notna().any()]

    def within(column: str) -> pd.DataFrame:
        require_columns(eyes, [column])
        return _stacked(
            compared,
            lambda score: subgroups.by_column(score.scores, eyes, column, seed=seed),
            compared.methods,
        )

    parts = {column: compared.attempt(f"by {column}", within, column) for column in by}
    if not any(part is not None for part in parts.values()):
        raise OnhError(
            "there is no usable column, such as disc_area, age or site, to divide the eyes by"
        )
    return pd.concat(parts, names=["column"])
