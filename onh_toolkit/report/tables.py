"""The report's tables. One that holds several scores has their titles as its first index."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
import yaml

from onh_toolkit import published as paper
from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import (
    GATE_PREFIX,
    SECTOR_NAMES,
    Family,
    columns_of,
    declare,
    declared,
    describe,
)
from onh_toolkit.eye.status import SCORED, Status
from onh_toolkit.eye.topography import SECTORS
from onh_toolkit.published import BAYES, STEPWISE
from onh_toolkit.report.comparators import Comparator, Comparators, Role
from onh_toolkit.stats import accuracy, counts, fellows, groups, norms, severity, subgroups
from onh_toolkit.stats.added import added_value
from onh_toolkit.stats.eyes import beside, covariates, eye_table, numbers, require_columns
from onh_toolkit.stats.maps import share_lost
from onh_toolkit.stats.roc import compare_methods, flat

Maker = Callable[[], pd.DataFrame]
USUAL_BY = ("disc_area", "age", "site")
BY = ["column"]  # the first index of a table that is broken down
PAPER_SPECIFICITY = 0.85  # at any other, only the published ROC areas can be compared
N_BOOT = 2000  # for all but the comparison of methods
BAYES_ACCURACY = (BAYES["sensitivity"] + BAYES["specificity"]) / 2
# Left out, and resubstituted.
PUBLISHED_ACCURACY = {
    "bayes": {
        "sensitivity": [None, BAYES["sensitivity"]],
        "specificity": [None, BAYES["specificity"]],
        "accuracy": [BAYES["leave_one_out_accuracy"], BAYES_ACCURACY],
    },
    "stepwise": {"accuracy": [STEPWISE["leave_one_out_accuracy"], STEPWISE["accuracy"]]},
}


def make_tables(
    compared: Comparators, prevalence: float, by: Sequence[str] | None
) -> dict[str, pd.DataFrame | None]:
    """Make every table, by name. One is None if its reason is in `compared.problems`."""
    analysis = compared.analysis
    eyes, settings = analysis.eyes, compared.roc_settings
    others = [*analysis.comparators, *eyes[covariates(eyes)].select_dtypes("number")]

    def each(function: Callable[[Comparator], Any], among: str = "methods") -> Maker:
        return lambda: _stacked(compared, function, getattr(compared, among))

    def adjusted(column: str) -> pd.DataFrame:
        roc: Any = partial(subgroups.adjusted_roc, eyes=eyes, column=column, **settings)
        return each(lambda score: pd.Series(flat(roc(score.scores).summary)), "main")()

    def predictive(score: Comparator) -> pd.Series:
        return pd.Series(flat(accuracy.predictive_values(score.scores, prevalence)))

    def probabilities(score: Comparator) -> pd.DataFrame:
        if not analysis.models[score.source].gives_probability:
            raise OnhError("no method gives a probability")
        return score.scores

    def calibration_summary(score: Comparator) -> pd.Series:
        prior = _prior(analysis, score)
        summary = accuracy.calibration_summary(probabilities(score), prior)
        return pd.Series({**summary, "prior": prior})

    makers: dict[str, Maker] = {
        "measures": lambda: _measures(compared),
        "dictionary": lambda: _dictionary(_measures(compared), analysis),
        "flow": lambda: counts.flow(eyes, compared.review.steps if compared.review else None),
        "demographics": lambda: groups.demographics(eyes, published=True),
        "training_flow": lambda: counts.flow(_training_eyes(analysis)),
        "training_demographics": lambda: groups.demographics(_training_eyes(analysis)),
        "quality": lambda: _alone(compared, eyes, _quality(eyes)),
        "groups": lambda: groups.group_table(eyes, compared.shape, published=True),
        "single_measures": lambda: compared.single_measures,
        "layers": lambda: _layers(compared),
        "asymmetry": lambda: _asymmetry(compared),
        "normality": lambda: groups.normality(eyes),
        "age": lambda: groups.age_effects(eyes, published=True),
        "correlations": lambda: groups.correlations(eyes, [*compared.shape, *others], True),
        "surface_models": lambda: analysis.surface_comparison().summary,
        "surface_parameters": lambda: analysis.surface_comparison().parameters,
        "by_person": lambda: _by_person(compared),
        "added_value": lambda: _added_value(compared),
        "failure_effect": each(lambda score: counts.failure_effect(score.scores)),
        "quality_adjusted": lambda: pd.concat({n: adjusted(n) for n in _quality(eyes)}, names=BY),
        "age_adjusted": partial(adjusted, "age"),
        "severity": each(lambda r: severity.by_severity(r.scores, eyes, **settings), "main"),
        "visual_field": each(lambda score: severity.against_field(score.scores, eyes), "main"),
        "damage_by_sector": lambda: _damage(compared, "sectors"),
        "rim_loss": lambda: _rim_loss(eyes),
        "damage_by_hour": lambda: _damage(compared, "hours"),
        "damage_by_pixel": lambda: _damage(compared, "pixels"),
        "accuracy": each(partial(_accuracy, analysis)),
        "selection": each(partial(_selection, analysis)),
        "bands": each(lambda s: accuracy.confidence_bands(probabilities(s), s.name == "bayes")),
        "mistakes": each(lambda score: accuracy.confident_mistakes(probabilities(score))),
        "misses": each(lambda score: analysis.misses(score.source).drop(columns="ids")),
        "calibration": each(lambda s: accuracy.calibration(probabilities(s), _prior(analysis, s))),
        "calibration_summary": each(calibration_summary),
        "predictive_values": each(predictive),
        "subgroups": lambda: _subgroups(compared, by),
        "scores": lambda: _scores(compared),
        "comparison": lambda: _comparison(compared),
        "differences": lambda: compared.comparison.differences,
        "grades": each(_grades, "scored"),
        "failures": lambda: _reasons(compared, lambda table: ~table["status"].isin(SCORED)),
        "doubts": lambda: _reasons(compared, lambda table: table["status"] == Status.OK),
    }
    if compared.review:
        makers["after_review"] = each(lambda score: analysis.after_review(score.source))
    return {name: compared.attempt(name, make) for name, make in makers.items()}


def _measures(compared: Comparators) -> pd.DataFrame:
    """Join the cohort's columns, the measures, their percentiles and their asymmetry."""
    analysis, first = compared.analysis, ["patient", "eye", "date", "label"]
    eyes = analysis.eyes.drop(columns=analysis.eyes.filter(regex=f"^{GATE_PREFIX}").columns)
    parts = [eyes.filter(first), eyes.drop(columns=first, errors="ignore")]
    if analysis.layers:
        parts.append(analysis.percentiles.add_suffix("_percentile"))
    with suppress(OnhError):
        parts.append(analysis.asymmetry)
    table = pd.concat(parts, axis=1)
    return table.loc[:, ~table.columns.duplicated()]


def _dictionary(measures: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    """Give each column's name for people, its unit and its definition in definitions.yaml."""
    known = yaml.safe_load((files(__package__) / "definitions.yaml").read_bytes())

    def entry(column: str) -> tuple[str, str, str]:
        measure, (stem, _, end) = describe(column, analysis.eyes), column.rpartition("_")
        if column in analysis.judged.table and column not in known["always"]:
            return measure.label, measure.unit, known["users"]
        if column in (own := known["always"] | known["columns"]):
            return measure.label, measure.unit, own[column]
        if stem and end in SECTOR_NAMES:
            return measure.label, measure.unit, known["sector"].format(stem, SECTOR_NAMES[end])
        if stem and end in known["endings"]:
            base = describe(stem, analysis.eyes)
            unit = "%" if end == "percentile" else base.unit
            return f"{base.label}, {end}", unit, known["endings"][end].format(stem)
        return measure.label, measure.unit, known["users" if "(table)" in column else "parameter"]

    columns = pd.Index(["id", *map(str, measures)], name="column")
    return pd.DataFrame(map(entry, columns), columns, ["name", "unit", "definition"])


def _scores(compared: Comparators) -> pd.DataFrame:
    """Join each method's score, status and reason, as bayes_score, bayes_status and so on."""
    table = compared.analysis.eyes.filter(["patient", "eye", "date", "label"])
    for score in compared.in_role(Role.METHOD, Role.VARIANT, Role.COLUMN, Role.BASELINE).values():
        own = score.scores.drop(columns=["patient", "label", "fold"], errors="ignore")
        table = table.assign(**score.scores.filter(["fold"])).join(own.add_prefix(f"{score.name}_"))
    for title, name in compared.not_run.items() if compared.analysis.judged.has_images else ():
        fault = {"score": np.nan, "status": str(Status.FAILED), "reason": compared.problems[title]}
        table = table.assign(**{f"{name}_{column}": value for column, value in fault.items()})
    return table


def _stacked(
    compared: Comparators, function: Callable[[Comparator], Any], among: Mapping[str, Comparator]
) -> pd.DataFrame:
    """Stack the table or row of each score that has one. Raise only if none has."""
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
    """Make the second paper's table, with each method's gain over the best single measure."""
    table = compared.comparison.table.join(compared.comparison.gains(compared.baseline))
    columns = compared.in_role(Role.COLUMN, Role.DEVICE, Role.BASELINE)
    table["measure"] = pd.Series({title: each.source for title, each in columns.items()}, dtype=str)
    printed = {
        title: {name: value[0] for name, value in paper.SAS.get(score.name, {}).items()}
        for title, score in compared.methods.items()
    }
    comparable = None if compared.specificity == PAPER_SPECIFICITY else ["auc"]
    return beside(table, pd.DataFrame(printed, comparable).T)


def _by_person(compared: Comparators) -> pd.DataFrame:
    eyes = compared.analysis.eyes
    if not eyes["patient"].duplicated().any():
        raise OnhError("each person has one scan, so the results by eye are those by person")
    people = {title: fellows.by_person(each.scores, eyes) for title, each in compared.main.items()}
    labels = fellows.by_person(eyes.assign(score=0))["label"]
    scores = {title: each["score"] for title, each in people.items()}
    return compare_methods(labels, scores, None, N_BOOT, pairs=[], **compared.roc_settings).table


def _added_value(compared: Comparators) -> pd.DataFrame:
    analysis = compared.analysis
    if not analysis.comparators:
        raise OnhError("there is no rim width or thickness to compare shape with")
    scores = {title: each.scores["score"] for title, each in compared.methods.items()}
    return added_value(scores, analysis.eyes, analysis.comparators, **compared.roc_settings)


def _quality(eyes: pd.DataFrame) -> list[str]:
    numbers = eyes.select_dtypes("number")
    if varying := [n for n in columns_of(numbers, Family.QUALITY) if numbers[n].nunique() > 1]:
        return varying
    raise OnhError("there is no measure of the scans' quality")


def _alone(compared: Comparators, eyes: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Put each column's group means and test beside its ROC statistics."""
    means = groups.group_table(eyes, columns).drop(columns="note")
    return groups.single_measures(eyes, columns, **compared.roc_settings).join(means)


def _layers(compared: Comparators) -> pd.DataFrame:
    analysis = compared.analysis
    if not analysis.layers:
        raise OnhError("there is no rim width or thickness")
    table = _alone(compared, analysis.eyes, analysis.layers).reindex(analysis.layers)
    flagged = norms.grades(analysis.percentiles).clip(upper=1)
    shares = flagged.groupby(analysis.eyes["label"].map(paper.GROUPS)).mean().T
    return table.join(shares.add_suffix("_below_5th")).rename_axis("measure")


def _asymmetry(compared: Comparators) -> pd.DataFrame:
    """Compare the groups' asymmetry between fellow eyes, with one row a person."""
    gaps, eyes = compared.analysis.asymmetry, compared.analysis.eyes
    people = gaps.groupby(eyes["patient"]).mean()
    people = people.assign(label=eyes["label"].groupby(eyes["patient"]).max(), patient=people.index)
    people = declare(people.rename_axis(None), declared(eyes).values())
    return _alone(compared, people, list(gaps))


def _damage(compared: Comparators, part: str) -> pd.DataFrame:
    if (title := compared.analysis.mapper) not in compared.methods:
        raise OnhError(compared.problems[title])
    return getattr(compared.analysis.damage(), part)


def _rim_loss(eyes: pd.DataFrame) -> pd.DataFrame:
    """Give the share of the rim that is lost in each sector: of its width, or else of its area."""
    measure = "mrw" if "mrw" in eyes else "rim_area"
    rims = numbers(eyes, [f"{measure}_{sector}" for sector in SECTORS])
    rims.columns = pd.Index(SECTORS, name="sector")
    return share_lost(rims, eyes["label"], eyes["patient"]).assign(measure=measure)


def _training_eyes(analysis: Analysis) -> pd.DataFrame:
    if analysis.test is None:
        raise OnhError("there is no separate training cohort")
    return eye_table(analysis.cohort, analysis.disc, analysis.surface_model, analysis.as_published)


def _reasons(compared: Comparators, wanted: Callable[[pd.DataFrame], pd.Series]) -> pd.DataFrame:
    """List each wanted scan whose measures or score come with a reason, once for each reason."""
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
    """Break the results down. A column that fails leaves its reason under "by <column>"."""
    eyes, seed = compared.analysis.eyes, compared.analysis.seed
    if by is None:
        usual = [name for name in eyes if str(name).strip().casefold() in USUAL_BY]
        by = [name for name in usual if eyes[name].notna().any()]

    def within(column: str) -> pd.DataFrame:
        require_columns(eyes, [column])
        table = partial(subgroups.by_column, eyes=eyes, column=column, seed=seed)
        return _stacked(compared, lambda score: table(score.scores), compared.methods)

    parts = {column: compared.attempt(f"by {column}", within, column) for column in by}
    if not any(part is not None for part in parts.values()):
        raise OnhError("there is no usable column, such as disc area, age or site, to divide by")
    return pd.concat(parts, names=BY)


def _grades(score: Comparator) -> pd.DataFrame:
    """Give the sensitivity and specificity of calling glaucoma from each grade up."""
    if score.grades is None:
        raise OnhError("no method gives grades")
    cuts = [1, 2] if "grade" in score.scores else sorted(score.grades.dropna().unique())[1:]
    scores = score.scores.assign(score=score.grades)
    rows = {float(cut): flat(accuracy.rates(accuracy.calls(scores, cut))) for cut in cuts}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("least_grade")


def _accuracy(analysis: Analysis, score: Comparator) -> pd.DataFrame:
    again = analysis.resubstitution(score.source).scores
    scorings = {"left out": score.scores, "resubstituted": again}
    rows = {n: flat(accuracy.accuracy(each, seed=analysis.seed)) for n, each in scorings.items()}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("scoring")
    printed = PUBLISHED_ACCURACY.get(score.name, {})
    return beside(table, pd.DataFrame(printed, table.index, dtype=float))


def _selection(analysis: Analysis, score: Comparator) -> pd.DataFrame:
    """List the measures that a method chose, and how many of its folds chose each."""
    if not analysis.models[score.source].selects_features:
        raise OnhError("no method chooses its own measures")
    folds = analysis.validation(score.source).classifiers
    [whole] = analysis.resubstitution(score.source).classifiers
    picks = Counter(name for model in folds for name in model.features_)
    names = pd.Index(dict.fromkeys([*whole.features_, *dict(picks.most_common())]), name="measure")
    shares = pd.Series(picks, names).fillna(0) / len(folds) if len(folds) > 1 else np.nan
    weights = pd.Series(whole.weights_, whole.features_)
    return pd.DataFrame({"share_of_folds": shares, "weight": weights}, names)


def _prior(analysis: Analysis, score: Comparator) -> float:
    settings, labels = analysis.models[score.source].get_params(), analysis.cohort.table["label"]
    # With no prior given, a method as published keeps the training eyes' share.
    usual = labels[labels >= 0].mean() if settings.get("as_published") else 0.5
    return settings.get("prior") or usual
