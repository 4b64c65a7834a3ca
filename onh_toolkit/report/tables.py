"""The report's tables. One that holds several methods has their titles as its first index."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit import published as paper
from onh_toolkit.classifiers.columns import shape_columns
from onh_toolkit.classifiers.stepwise import Discriminant
from onh_toolkit.errors import OnhError
from onh_toolkit.measures import STRUCTURAL, columns_of
from onh_toolkit.report.study import BASELINE, Run, Study
from onh_toolkit.stats import accuracy, counts, groups, subgroups
from onh_toolkit.stats.eyes import beside, covariates, require_columns
from onh_toolkit.stats.roc import MOST_GRADES, Comparison, flat

ALL = ("method", "variant", "baseline", "device")
PUBLISHED_ACCURACY = {
    "bayes": {
        "sensitivity": paper.BAYES["sensitivity"],
        "specificity": paper.BAYES["specificity"],
        "resubstituted": (paper.BAYES["sensitivity"] + paper.BAYES["specificity"]) / 2,
        "left_out": paper.BAYES["leave_one_out_accuracy"],
    },
    "stepwise": {
        "resubstituted": paper.STEPWISE["accuracy"],
        "left_out": paper.STEPWISE["leave_one_out_accuracy"],
    },
}


def make_tables(study: Study) -> dict[str, pd.DataFrame | None]:
    """Every table by name; None for one whose reason is in `study.problems`."""
    eyes, seed = study.eyes, study.seed

    def each(function: Callable[[Run], Any], *kinds: str) -> Callable[[], pd.DataFrame]:
        return lambda: _stacked(study, function, kinds or ("method",))

    own = list(eyes[covariates(eyes)].select_dtypes("number"))

    def measures() -> list[str]:
        """Ours, and any of the user's that may be a device's measures of shape."""
        return [*shape_columns(eyes), *columns_of(eyes[own], *STRUCTURAL)]

    def calibrated(function: Callable[..., Any], run: Run) -> Any:
        if "grade" in run.scores:
            raise OnhError("a graded method's score is no probability")
        return function(run.scores, getattr(run.model, "prior", 0.5))

    def mistakes(confidence: float, run: Run) -> pd.DataFrame:
        as_published = run.name == "bayes" and confidence == 0.5
        return accuracy.mistake_covariates(run.scores, eyes, None, as_published, confidence)

    makers: dict[str, Callable[[], pd.DataFrame]] = {
        "comparison": lambda: _comparison(study),
        "differences": lambda: _compared(study).differences,
        "grades": each(_grades, *ALL),
        "flow": lambda: counts.flow(eyes),
        "statuses": each(lambda run: counts.status_counts(run.scores), *ALL),
        "failures": lambda: _failures(study),
        "failure_effect": each(lambda run: counts.failure_effect(run.scores)),
        "demographics": lambda: groups.demographics(eyes, published=True),
        "groups": lambda: groups.group_table(eyes, measures(), published=True),
        "normality": lambda: groups.normality(eyes),
        "age": lambda: groups.age_effects(eyes, published=True),
        "correlations": lambda: groups.correlations(
            eyes, [*shape_columns(eyes), *own], published=True
        ),
        "single_measures": lambda: groups.single_measures(
            eyes, measures(), published=True, seed=seed
        ),
        "accuracy": each(lambda run: _accuracy(run, seed), "method", "baseline"),
        "selection": each(_selection, "method", "baseline"),
        "bands": each(lambda run: accuracy.confidence_bands(run.scores, run.name == "bayes")),
        "mistakes": each(lambda run: accuracy.confident_mistakes(run.scores)),
        "mistake_covariates": each(partial(mistakes, 0.5)),
        "confident_mistake_covariates": each(partial(mistakes, 0.9)),
        "calibration": each(partial(calibrated, accuracy.calibration)),
        "calibration_summary": each(partial(calibrated, accuracy.calibration_summary)),
        "predictive_values": each(
            lambda run: pd.Series(flat(accuracy.predictive_values(run.scores, study.prevalence)))
        ),
        "subgroups": lambda: _subgroups(study),
        "age_adjusted": each(
            lambda run: pd.Series(
                flat(subgroups.adjusted_roc(run.scores, eyes, seed=seed).summary)
            ),
            "method",
            "baseline",
        ),
    }
    return {name: study.attempt(name, make) for name, make in makers.items()}


def measures_table(study: Study) -> pd.DataFrame:
    first = study.eyes.filter(["patient", "eye", "label"])
    return first.join(study.eyes.drop(columns=first.columns))


def scores_table(study: Study) -> pd.DataFrame:
    """A row an eye, with each method's score, status and reason: bayes_score, bayes_status..."""
    table = study.eyes.filter(["patient", "eye", "label"])
    for run in study.of_kind("method", "variant", "baseline").values():
        own = run.scores.drop(columns=["patient", "label", "fold"]).add_prefix(f"{run.name}_")
        table = table.assign(fold=run.scores["fold"]).join(own)
    for title, name in study.not_run.items() if study.judged.has_images else ():
        fault = {"score": np.nan, "status": "failed", "reason": study.problems[title]}
        table = table.assign(**{f"{name}_{column}": value for column, value in fault.items()})
    return table


def graded(run: Run) -> pd.Series | None:
    """The run's grades: its column of them, or a device's score that has only a few values."""
    few = run.kind == "device" and run.scores["score"].nunique() <= MOST_GRADES
    return run.scores["score"] if few else run.scores.get("grade")


def _stacked(study: Study, function: Callable[[Run], Any], kinds: tuple[str, ...]) -> pd.DataFrame:
    """A table or row for each run that has one. An error only if none has."""
    parts, fault = {}, OnhError(study.problems.get("comparison", "no method could be run"))
    for title, run in study.of_kind(*kinds).items():
        try:
            parts[title] = function(run)
        except OnhError as error:
            fault = error
    if not parts:
        raise fault
    if all(isinstance(part, pd.Series) for part in parts.values()):
        return pd.DataFrame(parts.values(), pd.Index(parts, name="method"))
    return pd.concat(parts, names=["method"])


def _compared(study: Study) -> Comparison:
    if study.comparison is None:
        raise OnhError(study.problems["comparison"])
    return study.comparison


def _comparison(study: Study) -> pd.DataFrame:
    """The second paper's table, and each area's gain over the best single measure's."""
    comparison = _compared(study)
    pairs = comparison.differences
    gains = (
        pairs[pairs.index.isin([BASELINE], level="second")].droplevel("second").filter(regex="^auc")
    )
    table = comparison.table.join(gains.rename(columns=lambda name: name.replace("auc", "gain")))
    printed = {
        title: {name: value[0] for name, value in paper.SAS.get(run.name, {}).items()}
        for title, run in study.of_kind("method").items()
    }
    return beside(table, pd.DataFrame(printed).T)


def _grades(run: Run) -> pd.DataFrame:
    if (grades := graded(run)) is None:
        raise OnhError("no method gives grades")
    cuts = [1, 2] if "grade" in run.scores else sorted(grades.dropna().unique())[1:]
    scores = run.scores.assign(score=grades)
    rows = {float(cut): flat(accuracy.rates(accuracy.calls(scores, cut))) for cut in cuts}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("least_grade")


def _failures(study: Study) -> pd.DataFrame:
    """Each eye that lacks a measure or score, once for each reason."""
    sources = {"Measures": study.eyes} if study.judged.has_images else {}
    sources |= {title: run.scores for title, run in study.runs.items()}
    rows: dict[tuple[str, ...], list[str]] = {}
    for title, table in sources.items():
        lost = table[~table["status"].isin(["ok", "no_cup"])]
        for id, label, status, reason in lost[["label", "status", "reason"]].itertuples():
            rows.setdefault((id, paper.GROUPS[label], status, reason), []).append(title)
    listed = [(*eye, "; ".join(titles)) for eye, titles in rows.items()]
    table = pd.DataFrame(listed, columns=["id", "group", "status", "reason", "affects"])
    return table.set_index("id").sort_index(kind="stable")


def _accuracy(run: Run, seed: int) -> pd.DataFrame:
    scorings = {"left out": run.scores, "resubstituted": run.resubstituted}
    rows = {name: flat(accuracy.accuracy(scores, seed=seed)) for name, scores in scorings.items()}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("scoring")
    printed = PUBLISHED_ACCURACY.get(run.name, {}).get
    values = {
        "sensitivity": [None, printed("sensitivity")],
        "specificity": [None, printed("specificity")],
        "accuracy": [printed("left_out"), printed("resubstituted")],
    }
    return beside(table, pd.DataFrame(values, table.index, dtype=float))


def _selection(run: Run) -> pd.DataFrame:
    """How steadily a method that picks its own measures picks the same ones."""
    if not isinstance(run.model, Discriminant):
        raise OnhError("no method chooses its own measures")
    picks = Counter(name for model in run.fold_models for name in model.features_)
    names = pd.Index(
        dict.fromkeys([*run.model.features_, *dict(picks.most_common())]), name="measure"
    )
    table = {
        "share_of_folds": [picks[name] / len(run.fold_models) for name in names],
        "weight": pd.Series(run.model.weights_, run.model.features_),
    }
    return pd.DataFrame(table, names)


def _subgroups(study: Study) -> pd.DataFrame:
    """A column that fails leaves its own sentence, as "by <column>"."""

    def within(column: str) -> pd.DataFrame:
        require_columns(study.eyes, [column])
        return _stacked(
            study,
            lambda run: subgroups.by_column(run.scores, study.eyes, column, seed=study.seed),
            ("method", "baseline"),
        )

    parts = {column: study.attempt(f"by {column}", within, column) for column in study.by_columns}
    if not any(part is not None for part in parts.values()):
        raise OnhError(
            "there is no usable column, such as disc_area, age or site, to divide the eyes by"
        )
    return pd.concat(parts, names=["column"])
