"""Intervals and tests in which a person's eyes and visits together make one case."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import fdtrc, ndtri, stdtrit

from onh_toolkit.cohort.people import number_people
from onh_toolkit.eye.topography import Array


def wilson(estimate: Any, variance: Any, people: int, excess: Any = 0) -> tuple[Array, Array]:
    """Give the 95% interval of a statistic that lies between 0 and 1.

    It is Wilson's, for as many independent cases as would give this variance, with Student's t for
    the number of people. At 0 and 1, where a variance says nothing, each person is one case.
    The lower limit is that of an estimate which is lower by `excess`.
    """
    spread = estimate * (1 - estimate)
    per_case = np.where(spread > 1e-12, variance / np.maximum(spread, 1e-12), 1 / people)
    pull = stdtrit(max(people - 1, 1), 0.975) ** 2 * per_case
    low, high = (
        (share + pull / 2 + side * np.sqrt(pull * share * (1 - share) + pull**2 / 4)) / (1 + pull)
        for side, share in [(-1, np.maximum(estimate - excess, 0)), (1, estimate)]
    )
    return np.clip(low, 0, estimate), np.clip(high, estimate, 1)


def proportion(hits: ArrayLike, groups: ArrayLike) -> dict[str, float]:
    """Give the share of eyes that are hits, and a 95% interval that allows for fellow eyes."""
    hit = np.asarray(hits, float)
    if not len(hit):
        return dict.fromkeys(["estimate", "low", "high"], np.nan)
    excess = np.bincount(number_people(groups, len(hit)), hit - hit.mean())
    low, high = wilson(hit.mean(), np.sum(excess**2) / len(hit) ** 2, len(excess))
    return {"estimate": hit.mean(), "low": float(low), "high": float(high)}


def anova(values: pd.DataFrame, second: pd.Series, patients: pd.Series) -> pd.DataFrame:
    """Test whether the eyes marked `second` differ from the others: F, p and p_holm by column.

    This is one-way analysis of variance in which a person's eyes share a covariance, and the
    degrees of freedom count people. With one eye a person it is the classical one.
    """
    known, marked = values.notna().to_numpy(bool), second.to_numpy(bool)
    numbers = np.where(known, values.to_numpy(float, na_value=np.nan), 0)
    person = pd.factorize(patients, use_na_sentinel=False)[0]
    by_person = csr_array((np.ones(len(person)), (person, np.arange(len(person)))))

    def over_pairs(table: Array) -> Array:
        """Sum the products of every two eyes of one person."""
        return ((by_person @ table) ** 2).sum(axis=0) - (table**2).sum(axis=0)

    def count_people(eyes: Array) -> Array:
        return np.count_nonzero(by_person @ eyes, axis=0)

    # The difference of the means is a weighted sum of the eyes.
    groups = [known & ~marked[:, None], known & marked[:, None]]
    shares = [group / np.maximum(group.sum(axis=0), 1) for group in groups]
    weights = shares[1] - shares[0]
    means = [(share * numbers).sum(axis=0) for share in shares]
    residuals = numbers - groups[0] * means[0] - groups[1] * means[1]

    people = count_people(known)
    with np.errstate(all="ignore"):
        independent = (residuals**2).sum(axis=0) / known.sum(axis=0) * (weights**2).sum(axis=0)
        shared = over_pairs(residuals) / np.maximum(over_pairs(known * 1), 1) * over_pairs(weights)
        variance = np.maximum(independent + shared, independent * 1e-6)
        f = (means[1] - means[0]) ** 2 / variance * (people - 2) / people
    testable = (np.minimum(*map(count_people, groups)) > 1) & (values.nunique() > 1)
    table = pd.DataFrame({"F": f, "p": fdtrc(1, people - 2, f)}, values.columns).where(testable)
    return table.assign(p_holm=holm(table["p"]))


def holm(p: pd.Series) -> pd.Series:
    """Correct p-values for their number, by Holm's method. NaN is no test."""
    # statsmodels' `multipletests` gives the same, but collects garbage for 50 ms at each call.
    rising = p.astype(float).sort_values()
    return (rising * (rising.count() - np.arange(len(p)))).cummax().clip(upper=1).reindex(p.index)


def normal_scores(values: Any) -> Any:
    """Replace each column's values by those that a normal distribution has at their ranks."""
    return ndtri((values.rank() - 0.5) / values.count())
