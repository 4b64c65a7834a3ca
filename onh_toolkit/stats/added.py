"""Whether a score tells more than measures that are already to hand."""

from collections.abc import Mapping

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from onh_toolkit.classifiers.base import require_both_groups
from onh_toolkit.classifiers.columns import LEAST_COMPLETE
from onh_toolkit.stats.eyes import Columns, numbers
from onh_toolkit.stats.inference import normal_scores
from onh_toolkit.stats.roc import compare_methods
from onh_toolkit.stats.validation import assign_folds

ALONE = "Layers alone"


def added_value(
    scores: Mapping[str, pd.Series],
    eyes: pd.DataFrame,
    columns: Columns,
    folds: int = 10,
    n_boot: int = 2000,
    seed: int = 0,
    specificity: float = 0.85,
) -> pd.DataFrame:
    """Estimate the ROC area of some measures together, and with each score added to them.

    Both are logistic regressions on normal scores of the ranks, cross-validated by patient.

    Parameters
    ----------
    scores : mapping of str to Series
        Out-of-fold scores by id, under their methods' names.
    eyes : DataFrame
        A row a scan with label, patient and the measures.
    columns : sequence of str
        Such as rim width and thickness. A scan that lacks one is left out, as is a column that
        over a tenth of the scans lack.
    folds, n_boot, seed : int
    specificity : float, default 0.85

    Returns
    -------
    DataFrame
        The first row is the measures alone. Each other adds one score, and has its `gain` in
        area with `gain_low`, `gain_high`, `gain_p` and `gain_p_holm`. Its `auc_without` is that of
        the measures alone on the eyes that have the score, from which the gain is reckoned.
    """
    values = numbers(eyes, columns)[eyes["label"] >= 0]
    values = values.loc[:, values.count() >= LEAST_COMPLETE * values.count().max()]
    values = normal_scores(values.dropna())
    known = eyes.loc[values.index, ["label", "patient"]]
    fold = pd.Series(assign_folds(known, folds, seed), known.index)

    def combined(features: pd.DataFrame) -> pd.Series:
        labels, split = known["label"][features.index], PredefinedSplit(fold[features.index])
        require_both_groups(labels.to_numpy())
        model = LogisticRegression(solver="newton-cholesky", class_weight="balanced")
        margins = cross_val_predict(
            model, features.to_numpy(), labels.to_numpy(), cv=split, method="decision_function"
        )
        return pd.Series(margins, features.index).reindex(known.index)

    results = {ALONE: combined(values)}
    for name, score in scores.items():
        added = normal_scores(score.reindex(values.index).to_frame("added score"))
        results[name] = combined(values.join(added).dropna())
    pairs = [(name, ALONE) for name in scores]
    both = compare_methods(known.label, results, known.patient, n_boot, seed, specificity, pairs)
    without = both.differences["second_auc"].droplevel("second")
    return both.table.join(both.gains(ALONE)).assign(auc_without=without)
