"""ROC analysis by a bootstrap over people. A higher score always means glaucoma."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from onh_toolkit.cohort.people import aligned
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.topography import Array
from onh_toolkit.stats.inference import holm, wilson
from onh_toolkit.stats.resampling import Sample, bootstrap, checked_sample

STATISTICS = ["auc", "partial_auc", "sensitivity"]
ENDS = {"estimate": "", "low": "_low", "high": "_high"}
TESTED = [name + end for name in STATISTICS for end in [*ENDS.values(), "_p", "_p_holm"]]
DIFFERENCES = ["eyes", *TESTED, "first_auc", "second_auc"]
MAX_GRADES = 5  # a score with no more values than this is drawn as points
UNSEEN_PEOPLE = 0.75  # which evens the two tails in benchmarks/interval_coverage.py
LEAST_IN_RANGE = 10  # normal people, within the partial area's false-positive rates
FEW_IN_RANGE = " Few normal people lie in that range, so those two intervals may be too narrow."
BAND_SAMPLES = 1000
MAX_BOOT = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class ROC:
    """The result of `roc_analysis`.

    Attributes
    ----------
    summary : DataFrame
        Rows auc, partial_auc and sensitivity; columns estimate, low and high (95%).
    """

    summary: pd.DataFrame
    specificity: float
    seed: int
    sample: Sample

    @property
    def scale(self) -> str:
        """What the partial area and the sensitivity mean."""
        limit = 1 - self.specificity
        return (
            f"The partial area is the area up to a false-positive rate of {limit:.3g}, divided by "
            f"{limit:.3g} (chance {limit / 2:.3g}, perfect 1; not McClish's scale). "
            f"Sensitivity is at {100 * self.specificity:.3g}% specificity."
        ) + (FEW_IN_RANGE if limit * self.sample.count_people(0) < LEAST_IN_RANGE else "")

    @property
    def counts(self) -> dict[str, int]:
        """The scored scans of each group, their people, and diagnosed scans with no score."""
        scored = self.sample.scored
        normal, glaucoma = np.bincount(self.sample.labels[scored], minlength=2).tolist()
        people, unscored = len(np.unique(self.sample.people[scored])), int(np.sum(~scored))
        return {"normal": normal, "glaucoma": glaucoma, "people": people, "unscored": unscored}

    @cached_property
    def curve(self) -> pd.DataFrame:
        """The fpr and sensitivity of calling glaucoma at or above each threshold."""
        groups = pd.DataFrame(np.eye(2)[self.sample.labels])
        at_level = groups.groupby(self.sample.scores).sum()[::-1]
        rates = np.vstack([[0, 0], at_level.cumsum() / at_level.sum()])
        thresholds = pd.Index([np.inf, *at_level.index], name="threshold")
        return pd.DataFrame(rates, thresholds, ["fpr", "sensitivity"])

    @property
    def is_graded(self) -> bool:
        return len(self.curve) - 1 <= MAX_GRADES

    @cached_property
    def band(self) -> pd.DataFrame:
        """The sensitivity and its pointwise 95% interval, by false-positive rate."""
        fprs = list(np.arange(101) / 100)
        estimate = self.sample.estimates(1, fprs)[2:]
        [resampled] = bootstrap([self.sample], 1, fprs, BAND_SAMPLES, self.seed)
        low, high = wilson(estimate, np.nanvar(resampled[2:], 1), self.sample.fewest_people)
        # A ROC curve never falls, so each limit also bounds those beside it.
        low, high = np.maximum.accumulate(low), np.minimum.accumulate(high[::-1])[::-1]
        band = {"estimate": estimate, "low": low, "high": high}
        return pd.DataFrame(band, pd.Index(fprs, name="fpr"))

    def __repr__(self) -> str:
        return f"{self.summary.round(3)}\n{self._footnote()}"

    def _repr_html_(self) -> str:
        return f"{self.summary.round(3).to_html()}<p>{self._footnote()}</p>"

    def _footnote(self) -> str:
        eyes = "{normal} normal and {glaucoma} glaucoma scans of {people} people; {unscored} more"
        return f"{eyes.format(**self.counts)} had no score. {self.scale}"


@dataclass(frozen=True, eq=False)
class Comparison:
    """Several scores of the same eyes.

    Attributes
    ----------
    rocs : dict of str to ROC
    differences : DataFrame
        A row a pair: first minus second, on the eyes that both scored. Each statistic has its
        _low, _high, _p, and _p_holm, which is corrected over all pairs but a primary one.
        `first_auc` and `second_auc` are the two areas on those eyes.
    """

    rocs: dict[str, ROC]
    differences: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """A row a method: its counts, and each statistic with its _low and _high."""
        rows = {name: {**roc.counts, **flat(roc.summary)} for name, roc in self.rocs.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")

    def gains(self, over: str) -> pd.DataFrame:
        """Give each area less that of one score: `gain`, with its _low, _high, _p and _p_holm."""
        pairs = self.differences[self.differences.index.isin([over], level="second")]
        areas = pairs.droplevel("second").filter(regex="^auc")
        return areas.rename(columns=lambda name: name.replace("auc", "gain"))

    def _repr_html_(self) -> str:
        return self.table.round(3).to_html() + self.differences.round(3).to_html()


def roc_analysis(
    y: ArrayLike,
    scores: ArrayLike,
    groups: ArrayLike | None = None,
    n_boot: int = 10_000,
    seed: int = 0,
    specificity: float = 0.85,
) -> ROC:
    """Estimate the ROC area, and the partial area and sensitivity at `specificity`.

    Parameters
    ----------
    y : array-like (eyes,)
        1 glaucoma, 0 normal, -1 left out. Series are matched by id, here and below.
    scores : array-like (eyes,)
        Higher in glaucoma. An eye with NaN is left out, and counted.
    groups : array-like (eyes,), optional
        Each eye's person. By default, each is of another person.
    n_boot, seed : int
        The bootstrap's samples, and their seed.
    specificity : float, default 0.85

    Returns
    -------
    ROC
        Each statistic has its 95% interval.

    Examples
    --------
    >>> roc = roc_analysis([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6])
    >>> print(roc.summary.loc["auc", "estimate"].round(3))
    0.889
    """
    sample, max_fpr = checked_sample(y, scores, groups), checked_limit(specificity, n_boot)
    [resampled] = bootstrap([sample], max_fpr, [max_fpr], n_boot, seed)
    return summarised(sample, resampled, specificity, seed)


def compare_methods(
    y: ArrayLike,
    scores: Mapping[str, ArrayLike] | pd.DataFrame,
    groups: ArrayLike | None = None,
    n_boot: int = 10_000,
    seed: int = 0,
    specificity: float = 0.85,
    pairs: Sequence[tuple[str, str]] | None = None,
    primary: tuple[str, str] | None = None,
) -> Comparison:
    """Run `roc_analysis` on several scores of the same eyes, and test their paired differences.

    Parameters
    ----------
    y, groups, n_boot, seed, specificity
        As for `roc_analysis`.
    scores : mapping of str to array-like (eyes,), or DataFrame
    pairs : sequence of (str, str), optional
        By default all.
    primary : (str, str), optional
        A pair that was chosen beforehand. It comes first, and its p-values need no correction.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> both = compare_methods([0, 0, 1, 1], {"good": [1, 2, 3, 4], "poor": [1, 4, 2, 3]})
    >>> both.differences["auc"].to_dict()
    {('good', 'poor'): 0.5}
    """
    max_fpr = checked_limit(specificity, n_boot)
    series = (each for each in (y, *dict(scores).values()) if isinstance(each, pd.Series))
    ids = next((each.index for each in series), None)
    y, groups = aligned(y, ids), aligned(groups, ids)
    whole = {n: checked_sample(y, aligned(score, ids), groups) for n, score in scores.items()}
    if not whole:
        raise OnhError("there are no scores to compare")
    pairs = list(combinations(whole, 2) if pairs is None else pairs)
    if primary:
        pairs = [primary, *(pair for pair in pairs if {*pair} != {*primary})]

    @cache  # scores that lack the same eyes share a sample, and so the work of resampling it
    def without(name: str, lacking: tuple[int, ...]) -> Sample:
        values = whole[name].scores.copy()
        values[list(lacking)] = np.nan
        return replace(whole[name], scores=values)

    def among(name: str, other: str) -> Sample:
        return without(name, tuple(np.flatnonzero(whole[name].scored & ~whole[other].scored)))

    paired = {(a, b): (among(a, b), among(b, a)) for a, b in pairs}
    paired = {pair: both for pair, both in paired.items() if both[0].fewest_people > 1}
    alone = {name: among(name, name) for name in whole}
    samples = list(dict.fromkeys(chain(alone.values(), *paired.values())))
    drawn = dict(zip(samples, bootstrap(samples, max_fpr, [max_fpr], n_boot, seed), strict=True))
    rocs = {name: summarised(each, drawn[each], specificity, seed) for name, each in alone.items()}
    rows = [_difference(a, b, drawn[a] - drawn[b], max_fpr) for a, b in paired.values()]
    index = pd.MultiIndex.from_tuples(list(paired), names=["first", "second"])
    table = pd.DataFrame(rows, index, DIFFERENCES)
    family = np.array([pair == primary for pair in paired])
    for name in STATISTICS:
        table[f"{name}_p_holm"] = table[f"{name}_p"].groupby(family).transform(holm)
    return Comparison(rocs, table)


def summarised(sample: Sample, resampled: Array, specificity: float, seed: int) -> ROC:
    """Put intervals on a sample's statistics, from their (statistics, samples) bootstrap."""
    max_fpr = 1 - specificity
    *estimate, start = sample.estimates(max_fpr, [max_fpr, 0])
    # No resample holds a normal eye that outscores all those seen, so the partial area's lower
    # limit allows for such people, each of whom would move the curve a step to the right.
    unseen = UNSEEN_PEOPLE * (estimate[2] - start) / max_fpr / sample.count_people(0)
    variance = np.nanvar(resampled, 1)
    low, high = wilson(np.array(estimate), variance, sample.fewest_people, [0, unseen, 0])
    summary = pd.DataFrame({"estimate": estimate, "low": low, "high": high}, STATISTICS)
    return ROC(summary, specificity, seed, sample)


def flat(intervals: pd.DataFrame) -> dict[str, float]:
    """Turn rows of estimate, low and high into one row: auc, auc_low, auc_high and so on."""
    return {f"{row}{ENDS[end]}": intervals.at[row, end] for row in intervals.index for end in ENDS}


def _difference(first: Sample, second: Sample, resampled: Array, max_fpr: float) -> list[float]:
    """Give a pair's row of `DIFFERENCES`, by Student's t on the bootstrap's standard errors."""
    own, other = (each.estimates(max_fpr, [max_fpr]) for each in (first, second))
    gaps, errors, freedom = own - other, np.nanstd(resampled, axis=1), first.fewest_people - 1
    ends = np.clip(gaps + np.outer([0, -1, 1], stdtrit(freedom, 0.975) * errors), -1, 1)
    p = 2 * stdtr(freedom, -abs(gaps) / np.maximum(errors, 1e-9))
    return [first.scored.sum(), *np.vstack([ends, p, p]).T.ravel(), own[0], other[0]]


def checked_limit(specificity: float, n_boot: int) -> float:
    """Give the false-positive rate at a specificity, or raise if either setting is impossible."""
    if not 0 <= specificity < 1:
        raise OnhError(f"the specificity must be a share below 1, such as 0.85, not {specificity}")
    if not 2 <= n_boot <= MAX_BOOT:
        raise OnhError(f"n_boot must lie between 2 and {MAX_BOOT:,}, not {n_boot}")
    return 1 - specificity
