"""Results within, and adjusted for, any column: disc size, age, site."""

from contextlib import suppress

import numpy as np
import pandas as pd

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.topography import Array
from onh_toolkit.stats.accuracy import calls, rates
from onh_toolkit.stats.eyes import numbers, require_columns
from onh_toolkit.stats.inference import normal_scores
from onh_toolkit.stats.resampling import Sample, checked_sample, draws, strata
from onh_toolkit.stats.roc import ROC, flat, roc_analysis, summarised

MAX_LEVELS = 50
SLOPES = 40


def by_column(
    scores: pd.DataFrame,
    eyes: pd.DataFrame,
    column: str,
    bins: int = 3,
    n_boot: int = 2000,
    seed: int = 0,
) -> pd.DataFrame:
    """Give the ROC area, and the rates of the calls at a score of 0.5, at each level of a column.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    eyes : DataFrame
    column : str
        Of `eyes`. Scans with no value form a level of their own.
    bins : int, default 3
        Numbers are cut into so many groups of equal size.
    n_boot, seed : int

    Returns
    -------
    DataFrame
        A row a level.
    """
    require_columns(eyes, [column])
    called = calls(scores)
    levels = _levels(eyes.loc[scores.index[scores["label"] >= 0], column], bins)
    rows = {}
    for level, part in called.groupby(levels, observed=True):
        normal, glaucoma = np.bincount(part["label"], minlength=2)
        row = {"normal": normal, "glaucoma": glaucoma, **flat(rates(part))}
        rows[level] = row | {"note": "too few eyes" if normal and glaucoma else "only one class"}
        with suppress(OnhError):
            roc = roc_analysis(part["label"], part["score"], part["patient"], n_boot, seed)
            rows[level] = row | flat(roc.summary.loc[["auc"]]) | {"note": ""}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("level")
    return table.reindex(columns=[*row, "auc", "auc_low", "auc_high", "note"])


def adjusted_roc(
    scores: pd.DataFrame,
    eyes: pd.DataFrame,
    column: str = "age",
    n_boot: int = 1000,
    seed: int = 0,
    specificity: float = 0.85,
) -> ROC:
    """Analyse each eye's score against that expected of a normal eye of its age, or any number.

    So a score earns nothing for the glaucoma group being older (Janes and Pepe's adjustment).
    The expectation is a line through the normal eyes' scores, refitted in every bootstrap sample.
    Scores are first made normal by rank, so that their scale does not matter.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    eyes : DataFrame
    column : str, default "age"
        Of `eyes`, such as "quality".
    n_boot, seed, specificity
        As for `roc_analysis`.

    Returns
    -------
    ROC
    """
    values = numbers(eyes, [column])[column].reindex(scores.index)
    known = scores["score"].where(values.notna() & (scores["label"] >= 0))
    whole = checked_sample(scores["label"], normal_scores(known), scores["patient"])
    x = values[scores["label"] >= 0].to_numpy()
    normal = whole.scored & (whole.labels == 0)
    if np.ptp(x[normal]) == 0:
        raise OnhError(f"{column} is constant in the normal eyes")

    def slopes(weights: Array) -> Array:
        """Give the line's slope for each column of (people, samples) weights."""
        weight = weights[whole.people[normal]] + 1e-9  # a sample may hold but one age
        offsets = x[normal, None] - x[normal] @ weight / weight.sum(axis=0)
        return whole.scores[normal] @ (weight * offsets) / np.sum(weight * offsets**2, axis=0)

    def adjusted(slope: float) -> Sample:
        return Sample(whole.labels, whole.scores - slope * x, whole.people)

    limit, stratum = 1 - specificity, strata(whole.labels, whole.people)
    weights = np.hstack(list(draws(stratum, n_boot, seed)))
    drawn = slopes(weights)
    # Samples with nearly one slope share it, and so share the sorting of the eyes.
    resampled = [
        adjusted(drawn[alike].mean()).staircase.statistics(weights[:, alike], limit, [limit])
        for alike in np.array_split(np.argsort(drawn), min(n_boot, SLOPES))
    ]
    estimate = adjusted(slopes(np.ones((len(stratum), 1))).item())
    return summarised(estimate, np.hstack(resampled), specificity, seed)


def _levels(values: pd.Series, bins: int) -> pd.Series:
    if values.nunique() < 2:
        raise OnhError(f"{values.name} {'is constant' if values.count() else 'has no values'}")
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2 * bins:
        spans = values.groupby(pd.qcut(values, bins, duplicates="drop"), observed=True)
        low, high = spans.transform("min"), spans.transform("max")
        names = low.map("{:.4g}".format) + " to " + high.map("{:.4g}".format)
    else:
        names = values.map(str)
    names = names.where(values.notna(), "not known")
    if names.nunique() > MAX_LEVELS:
        raise OnhError(f"{values.name} has over {MAX_LEVELS} different values")
    return names.astype(pd.CategoricalDtype(names[values.sort_values().index].unique()))
