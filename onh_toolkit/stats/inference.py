"""Intervals and tests in which a person's eyes and visits together make one case."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import fdtrc, stdtrit

from onh_toolkit.people import number_people
from onh_toolkit.scan import Array


def wilson(estimate: Any, variance: Any, people: int, shift: Any = 0) -> tuple[Array, Array]:
    """The 95% interval of a statistic that lies in 0-1.

    Wilson's, for as many independent cases as would give this variance, with Student's t for
    the number of people. At 0 and 1, where a variance says nothing, each person is one case.
    """
    spread = estimate * (1 - estimate)
    per_case = np.where(spread > 1e-12, variance / np.maximum(spread, 1e-12), 1 / people)
    pull = stdtrit(max(people - 1, 1), 0.975) ** 2 * per_case
    centre = np.clip(estimate + shift, 0, 1)
    half = np.sqrt(pull * centre * (1 - centre) + pull**2 / 4)
    low, high = ((centre + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return np.clip(low, 0, estimate), np.clip(high, estimate, 1)


def proportion(hits: ArrayLike, groups: ArrayLike) -> dict[str, float]:
    """The share of eyes that are hits, and a 95% interval that allows for fellow eyes."""
    hit = np.asarray(hits, float)
    if not len(hit):
        return dict.fromkeys(["estimate", "low", "high"], np.nan)
    excess = np.bincount(number_people(groups, len(hit)), hit - hit.mean())
    low, high = wilson(hit.mean(), np.sum(excess**2) / len(hit) ** 2, len(excess))
    return {"estimate": hit.mean(), "low": float(low), "high": float(high)}


def anova(values: pd.DataFrame, second: pd.Series, patients: pd.Series) -> pd.DataFrame:
    """F, p and p_holm for each column: do the eyes marked `second` differ from the others?

    One-way analysis of variance in which a person's eyes share a covariance, and the degrees of
    freedom count people. With one eye a person it is the classical one.
    """
    values, person = values.astype(float), patients.to_numpy()
    known, groups = values.notna(), values.groupby(second.to_numpy())
    # The difference of the means is a weighted sum of the eyes.
    weights = (known / groups.transform("count")).mul(np.where(second, 1, -1), axis=0)
    residuals = values - groups.transform("mean")

    def over_pairs(table: pd.DataFrame) -> pd.Series:
        """The sum of the products of every two eyes of one person."""
        return (table.groupby(person).sum() ** 2).sum() - (table**2).sum()

    independent = (residuals**2).mean() * (weights**2).sum()
    shared = (
        over_pairs(residuals) / over_pairs(known.astype(int)).clip(lower=1) * over_pairs(weights)
    )
    variance = (independent + shared).clip(lower=independent * 1e-6)
    people = known.groupby(person).any().sum()
    f = (weights * values).sum() ** 2 / variance * (people - 2) / people
    in_each = known.groupby([second.to_numpy(), person]).any().groupby(level=0).sum()
    testable = (in_each.reindex([False, True], fill_value=0).min() > 1) & (values.nunique() > 1)
    f = f.where(testable).astype(float)
    p = pd.Series(fdtrc(1, people.to_numpy(float) - 2, f.to_numpy()), f.index)
    return pd.DataFrame({"F": f, "p": p, "p_holm": holm(p)})


def holm(p: pd.Series) -> pd.Series:
    """P-values corrected for their number, by Holm's method. NaN is no test."""
    # statsmodels' `multipletests` gives the same, but collects garbage for 50 ms at each call.
    rising = p.astype(float).sort_values()
    return (rising * (rising.count() - np.arange(len(p)))).cummax().clip(upper=1).reindex(p.index)
