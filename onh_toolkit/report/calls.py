"""The report's tables of one method's calls: their accuracy, confidence and calibration."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.errors import OnhError
from onh_toolkit.published import BAYES, STEPWISE
from onh_toolkit.report.comparators import Comparator
from onh_toolkit.stats import accuracy
from onh_toolkit.stats.eyes import beside
from onh_toolkit.stats.roc import flat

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


def grades(score: Comparator) -> pd.DataFrame:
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


def _probabilities(analysis: Analysis, score: Comparator) -> pd.DataFrame:
    if not analysis.models[score.source].gives_probability:
        raise OnhError("no method gives a probability")
    return score.scores


def _calibration_summary(analysis: Analysis, score: Comparator) -> pd.Series:
    prior = _prior(analysis, score)
    summary = accuracy.calibration_summary(_probabilities(analysis, score), prior)
    return pd.Series({**summary, "prior": prior})


def _prior(analysis: Analysis, score: Comparator) -> float:
    settings, labels = analysis.models[score.source].get_params(), analysis.cohort.table["label"]
    # With no prior given, a method as published keeps the training eyes' share.
    usual = labels[labels >= 0].mean() if settings.get("as_published") else 0.5
    return settings.get("prior") or usual


TABLES: dict[str, Callable[[Analysis, Comparator], Any]] = {
    "accuracy": _accuracy,
    "selection": _selection,
    "bands": lambda a, s: accuracy.confidence_bands(_probabilities(a, s), s.name == "bayes"),
    "mistakes": lambda a, s: accuracy.confident_mistakes(_probabilities(a, s)),
    "misses": lambda a, s: a.misses(s.source).drop(columns="ids"),
    "calibration": lambda a, s: accuracy.calibration(_probabilities(a, s), _prior(a, s)),
    "calibration_summary": _calibration_summary,
}
