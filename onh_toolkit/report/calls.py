"""The report's tables of one method's calls: their accuracy, confidence and calibration."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from onh_toolkit import published as paper
from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.errors import OnhError
from onh_toolkit.report.comparators import Comparator
from onh_toolkit.stats import accuracy
from onh_toolkit.stats.eyes import beside
from onh_toolkit.stats.roc import flat

PUBLISHED_ACCURACY = {
    "bayes": {
        "sensitivity": [None, paper.BAYES["sensitivity"]],
        "specificity": [None, paper.BAYES["specificity"]],
        "accuracy": [
            paper.BAYES["leave_one_out_accuracy"],
            (paper.BAYES["sensitivity"] + paper.BAYES["specificity"]) / 2,
        ],
    },
    "stepwise": {
        "accuracy": [paper.STEPWISE["leave_one_out_accuracy"], paper.STEPWISE["accuracy"]]
    },
}


def grades(score: Comparator) -> pd.DataFrame:
    if score.grades is None:
        raise OnhError("no method gives grades")
    cuts = [1, 2] if "grade" in score.scores else sorted(score.grades.dropna().unique())[1:]
    scores = score.scores.assign(score=score.grades)
    rows = {float(cut): flat(accuracy.rates(accuracy.calls(scores, cut))) for cut in cuts}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("least_grade")


def _accuracy(analysis: Analysis, score: Comparator) -> pd.DataFrame:
    scorings = {
        "left out": score.scores,
        "resubstituted": analysis.resubstitution(score.source).scores,
    }
    rows = {n: flat(accuracy.accuracy(each, seed=analysis.seed)) for n, each in scorings.items()}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("scoring")
    printed = PUBLISHED_ACCURACY.get(score.name, {})
    return beside(table, pd.DataFrame(printed, table.index, dtype=float))


def _selection(analysis: Analysis, score: Comparator) -> pd.DataFrame:
    """How steadily a method that picks its own measures picks the same ones."""
    if not analysis.models[score.source].selects_features:
        raise OnhError("no method chooses its own measures")
    folds = analysis.validation(score.source).classifiers
    [whole] = analysis.resubstitution(score.source).classifiers
    picks = Counter(name for model in folds for name in model.features_)
    names = pd.Index(dict.fromkeys([*whole.features_, *dict(picks.most_common())]), name="measure")
    table = {
        "share_of_folds": [picks[name] / len(folds) for name in names],
        "weight": pd.Series(whole.weights_, whole.features_),
    }
    return pd.DataFrame(table, names)


def _probabilities(analysis: Analysis, score: Comparator) -> pd.DataFrame:
    if not analysis.models[score.source].gives_probability:
        raise OnhError("no method gives a probability")
    return score.scores


def _bands(analysis: Analysis, score: Comparator) -> pd.DataFrame:
    return accuracy.confidence_bands(_probabilities(analysis, score), score.name == "bayes")


def _mistakes(analysis: Analysis, score: Comparator) -> pd.DataFrame:
    return accuracy.confident_mistakes(_probabilities(analysis, score))


def _covariates(analysis: Analysis, score: Comparator) -> pd.DataFrame:
    return accuracy.mistake_covariates(score.scores, analysis.eyes, None, score.name == "bayes")


def _confident_covariates(analysis: Analysis, score: Comparator) -> pd.DataFrame:
    scores = _probabilities(analysis, score)
    return accuracy.mistake_covariates(scores, analysis.eyes, confidence=0.9)


def _calibrated(function: Callable[..., Any], analysis: Analysis, score: Comparator) -> Any:
    settings, labels = analysis.models[score.source].get_params(), analysis.cohort.table["label"]
    # With no prior given, a method as published keeps the training eyes' share.
    usual = labels[labels >= 0].mean() if settings.get("as_published") else 0.5
    return function(_probabilities(analysis, score), settings.get("prior") or usual)


TABLES: dict[str, Callable[[Analysis, Comparator], Any]] = {
    "accuracy": _accuracy,
    "selection": _selection,
    "bands": _bands,
    "mistakes": _mistakes,
    "mistake_covariates": _covariates,
    "confident_mistake_covariates": _confident_covariates,
    "calibration": partial(_calibrated, accuracy.calibration),
    "calibration_summary": partial(_calibrated, accuracy.calibration_summary),
}
