"""How a classifier's calls turn out. A score of 0.5 or more is a call of glaucoma.

Undiagnosed eyes are left out. Intervals are 95%, and allow for fellow eyes.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

from onh_toolkit import published as paper
from onh_toolkit.classifiers.base import prior_log_odds
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.topography import Array
from onh_toolkit.stats.eyes import Columns, beside, described, require_columns, traits_of
from onh_toolkit.stats.inference import anova, proportion
from onh_toolkit.stats.resampling import checked_sample
from onh_toolkit.stats.roc import roc_analysis

OUTCOMES = {
    (0, 0): "true negative",
    (0, 1): "false positive",
    (1, 0): "false negative",
    (1, 1): "true positive",
}


def calls(scores: pd.DataFrame, threshold: float = 0.5) -> pd.DataFrame:
    """Give the diagnosed eyes that have a score, with their call and whether it is correct."""
    require_columns(scores, ["score", "label", "patient"])
    checked_sample(scores["label"], scores["score"], scores["patient"])
    known = scores[(scores["label"] >= 0) & scores["score"].notna()]
    call = (known["score"] >= threshold).astype(int)
    return known.assign(call=call, correct=call == known["label"])


def rates(called: pd.DataFrame) -> pd.DataFrame:
    """Give the sensitivity and specificity of `calls`."""
    groups = {"sensitivity": called["label"] == 1, "specificity": called["label"] == 0}
    correct, patient = called["correct"], called["patient"]
    return pd.DataFrame({name: proportion(correct[g], patient[g]) for name, g in groups.items()}).T


def accuracy(scores: pd.DataFrame, threshold: float = 0.5, seed: int = 0) -> pd.DataFrame:
    """Give the sensitivity, the specificity, and the first paper's accuracy, which is their mean.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    threshold : float, default 0.5
    seed : int, default 0

    Returns
    -------
    DataFrame
        Those three rows, with estimate, low and high.
    """
    called = calls(scores, threshold)
    table = rates(called)
    # The mean of the two is the area under the ROC curve of the calls themselves.
    roc = roc_analysis(called["label"], called["call"], called["patient"], 2000, seed)
    table.loc["accuracy"] = roc.summary.loc["auc"]
    return table


def predictive_values(
    scores: pd.DataFrame, prevalence: float, threshold: float = 0.5
) -> pd.DataFrame:
    """Say how often a call of glaucoma (ppv) or normal (npv) is right, at this prevalence.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    prevalence : float
        Between 0 and 1.
    threshold : float, default 0.5

    Returns
    -------
    DataFrame
        Rows ppv and npv, with estimate, low and high.
    """
    if not 0 < prevalence < 1:
        raise OnhError(f"the prevalence must lie between 0 and 1, not {prevalence}")
    sensitivity, specificity = rates(calls(scores, threshold)).to_numpy()
    with np.errstate(all="ignore"):  # a rate of 0 has no logarithm
        log_odds = {
            "ppv": logit(prevalence) + _log_ratio(sensitivity, 1 - specificity[[0, 2, 1]]),
            "npv": _log_ratio(specificity, 1 - sensitivity[[0, 2, 1]]) - logit(prevalence),
        }
    return expit(pd.DataFrame(log_odds, ["estimate", "low", "high"]).T)


def confidence_bands(scores: pd.DataFrame, published: bool = False) -> pd.DataFrame:
    """Count cases and mistakes in each band of confidence, max(P, 1 - P), and in those above it.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    published : bool, default False
        Add the paper's values, as `published_...`.

    Returns
    -------
    DataFrame
        A row for each tenth of confidence, by its lower edge.
    """
    called = _probabilities(scores)
    edges = paper.BANDS.index
    band = edges[np.digitize(np.maximum(called["score"], 1 - called["score"]), edges) - 1]
    counts = (~called["correct"]).groupby(band).agg(cases="size", mistakes="sum")
    table = counts.reindex(edges, fill_value=0).rename_axis("confidence_from")
    above = table[::-1].cumsum()[::-1]
    table = table.assign(
        accuracy=1 - table["mistakes"] / table["cases"],
        cumulative_cases=above["cases"],
        cumulative_mistakes=above["mistakes"],
        cumulative_share=above["cases"] / len(called),
        cumulative_accuracy=1 - above["mistakes"] / above["cases"],
    )
    return beside(table, paper.BANDS, published)


def confident_mistakes(scores: pd.DataFrame, confidence: float = 0.9) -> pd.DataFrame:
    """List the eyes that were called wrongly with more than this confidence, the worst first.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    confidence : float, default 0.9

    Returns
    -------
    DataFrame
        By id: patient, label, score and outcome.
    """
    called = _probabilities(scores)
    error = (called["score"] - called["label"]).abs().sort_values(ascending=False, kind="stable")
    wrong = called.loc[error.index[error > confidence]]
    outcome = wrong["label"].map({label: OUTCOMES[label, 1 - label] for label in (0, 1)})
    return wrong[["patient", "label", "score"]].assign(outcome=outcome)


def mistake_covariates(
    scores: pd.DataFrame,
    eyes: pd.DataFrame,
    columns: Columns = None,
    published: bool = False,
    confidence: float = 0.5,
) -> pd.DataFrame:
    """Compare the covariates of each group's wrongly and rightly called eyes.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    eyes : DataFrame
        A row a scan with label, patient and the measures, as `eye_table` gives it.
    columns : sequence of str, optional
        By default disc area, scan quality and your own columns.
    published : bool, default False
        Add the paper's values, as `published_...`.
    confidence : float, default 0.5
        Only mistakes as confident as this are compared.

    Returns
    -------
    DataFrame
        By mistake and covariate: n, mean and SD of the wrong and the right calls, and p.
    """
    called = calls(scores)
    called = called[called["correct"] | ((called["score"] - called["label"]).abs() >= confidence)]
    traits = traits_of(eyes, columns).astype(float)
    if traits.empty:
        raise OnhError("the table has no covariates, such as age or disc area")
    parts = {}
    for label, group in called.groupby("label"):
        values, wrong = traits.loc[group.index], ~group["correct"]
        summaries = described(values[wrong], "wrong"), described(values[~wrong], "right")
        tests = anova(values, wrong, group["patient"])
        parts[OUTCOMES[label, 1 - label]] = pd.concat([*summaries, tests], axis=1)
    printed = pd.DataFrame(
        [[*paper.DISC_AREA["false_positives"], *paper.DISC_AREA["true_negatives"]]],
        pd.MultiIndex.from_tuples([("false positive", "disc_area")]),
        ["wrong_mean", "wrong_sd", "right_mean", "right_sd"],
    )
    return beside(pd.concat(parts, names=["mistake", "covariate"]), printed, published)


def calibration(scores: pd.DataFrame, prior: float = 0.5, bins: int = 5) -> pd.DataFrame:
    """Give the mean score, and the share with glaucoma, in equal steps of the score.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    prior : float, default 0.5
        That the scores assume, whatever the cohort's own mix. The groups are weighted to match it.
    bins : int, default 5

    Returns
    -------
    DataFrame
        A row a step: eyes, predicted, and observed with its low and high.
    """
    called = _weighted(scores, prior)
    tilt = np.log(called.groupby("label")["weight"].first()).diff().iloc[1]
    rows = {}
    for step, eyes in called.groupby(np.minimum(called["score"] * bins // 1, bins - 1)):
        seen = expit(logit(pd.Series(proportion(eyes["label"], eyes["patient"]))) + tilt)
        predicted = np.average(eyes["score"], weights=eyes["weight"])
        rows[step / bins] = {"eyes": len(eyes), "predicted": predicted, **seen}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("score_from")
    return table.rename(columns={"estimate": "observed"})


def calibration_summary(scores: pd.DataFrame, prior: float = 0.5) -> pd.Series:
    """Give the Brier score, and the line of the diagnosis on the score's log-odds.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    prior : float, default 0.5
        That the scores assume, whatever the cohort's own mix. The groups are weighted to match it.

    Returns
    -------
    Series
        brier, intercept and slope. The ideal line has 0 and 1; a lower slope is overconfident.
    """
    called = _weighted(scores, prior)
    score, label, weight = called[["score", "label", "weight"]].to_numpy().T
    log_odds = logit(score.clip(1e-6, 1 - 1e-6))
    # Huge weights drown the penalty, whose own argument differs between scikit-learn's versions.
    line = LogisticRegression(solver="newton-cholesky").fit(log_odds[:, None], label, 1e6 * weight)
    intercept, slope = line.intercept_.item(), line.coef_.item()
    brier = brier_score_loss(label, score, sample_weight=weight)
    return pd.Series({"brier": brier, "intercept": intercept, "slope": slope})


def _probabilities(scores: pd.DataFrame) -> pd.DataFrame:
    called = calls(scores)
    if not called["score"].between(0, 1).all():
        raise OnhError("these scores are not probabilities: some lie outside 0 to 1")
    return called


def _weighted(scores: pd.DataFrame, prior: float) -> pd.DataFrame:
    prior_log_odds(prior)
    called = _probabilities(scores)
    share = called["label"].mean()
    weights = {1: prior / share, 0: (1 - prior) / (1 - share)}
    return called.assign(weight=called["label"].map(weights))


def _log_ratio(top: Array, bottom: Array) -> Array:
    """Give two rates' log ratio as (estimate, low, high), by Zou and Donner's MOVER."""
    top, bottom = np.log(top), np.log(bottom[[0, 2, 1]])
    estimate = top[0] - bottom[0]
    ends = estimate + np.array([0, -1, 1]) * np.hypot(top - top[0], bottom - bottom[0])
    return np.where(np.isfinite(estimate), ends, top - bottom)
