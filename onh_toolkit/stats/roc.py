"""ROC analysis by a bootstrap over people. A higher score always means glaucoma."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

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
MAX_GRADES = 5  # a score with no more values than this is drawn as points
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
        )

    @property
    def counts(self) -> dict[str, int]:
        """Scored scans of each group, their people, and diagnosed scans with no score."""
        labels, scored = self.sample.labels, self.sample.scored
        return {
            "normal": int(np.sum(labels[scored] == 0)),
            "glaucoma": int(np.sum(labels[scored] == 1)),
            "people": len(np.unique(self.sample.people[scored])),
            "unscored": int(np.sum(~scored)),
        }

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
        _low, _high, _p, and _p_holm, which is corrected over the pairs.
    """

    rocs: dict[str, ROC]
    differences: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """A row a method: its counts, and each statistic with its _low and _high."""
        rows = {name: {**roc.counts, **flat(roc.summary)} for name, roc in self.rocs.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")

    def gains(self, over: str) -> pd.DataFrame:
        """Each area minus that of one score: `gain`, with its _low, _high, _p and _p_holm."""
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
    """The area, and the partial area and sensitivity at `specificity`, with 95% intervals.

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

    Examples
    --------
    >>> roc = roc_analysis([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6])
    >>> print(roc.summary.loc["auc", "estimate"].round(3))
    0.889
    """
    sample = checked_sample(y, scores, groups)
    max_fpr = _checked_limit(specificity, n_boot)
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
) -> Comparison:
    """`roc_analysis` of several scores of the same eyes, and their paired differences.

    Parameters
    ----------
    y, groups, n_boot, seed, specificity
        As for `roc_analysis`.
    scores : mapping of str to array-like (eyes,), or DataFrame
    pairs : sequence of (str, str), optional
        By default all.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> both = compare_methods([0, 0, 1, 1], {"good": [1, 2, 3, 4], "poor": [1, 4, 2, 3]})
    >>> both.differences["auc"].to_dict()
    {('good', 'poor'): 0.5}
    """
    max_fpr = _checked_limit(specificity, n_boot)
    series = (each for each in (y, *dict(scores).values()) if isinstance(each, pd.Series))
    ids = next((each.index for each in series), None)
    y, groups = aligned(y, ids), aligned(groups, ids)
    whole = {n: checked_sample(y, aligned(score, ids), groups) for n, score in scores.items()}
    if not whole:
        raise OnhError("there are no scores to compare")
    samples: dict[tuple[str, bytes], Sample] = {}

    def among(name: str, other: str) -> tuple[str, bytes]:
        """Register a score on the eyes that the other scored too; equal sets share their work."""
        both = whole[name].scored & whole[other].scored
        part = Sample(whole[name].labels, np.where(both, whole[name].scores, np.nan), people)
        samples.setdefault((name, both.tobytes()), part)
        return name, both.tobytes()

    people = next(iter(whole.values())).people
    alone = {name: among(name, name) for name in whole}
    paired = {
        (a, b): (among(a, b), among(b, a))
        for a, b in (combinations(whole, 2) if pairs is None else pairs)
    }
    samples = {key: sample for key, sample in samples.items() if sample.fewest_people > 1}
    resampled = dict(
        zip(samples, bootstrap([*samples.values()], max_fpr, [max_fpr], n_boot, seed), strict=True)
    )
    rocs = {n: summarised(whole[n], resampled[key], specificity, seed) for n, key in alone.items()}
    rows = {}
    for pair, (a, b) in paired.items():
        if a in samples:
            gaps = np.subtract(*(samples[key].estimates(max_fpr, [max_fpr]) for key in (a, b)))
            errors = np.nanstd(resampled[a] - resampled[b], axis=1)
            rows[pair] = _difference(gaps, errors, samples[a])
    ends = ["", "_low", "_high", "_p", "_p_holm"]
    columns = ["eyes", *(name + end for name in STATISTICS for end in ends)]
    index = pd.MultiIndex.from_tuples(list(rows), names=["first", "second"])
    table = pd.DataFrame(list(rows.values()), index, columns)
    return Comparison(
        rocs, table.assign(**{f"{n}_p_holm": holm(table[f"{n}_p"]) for n in STATISTICS})
    )


def summarised(sample: Sample, resampled: Array, specificity: float, seed: int) -> ROC:
    max_fpr = 1 - specificity
    estimate = sample.estimates(max_fpr, [max_fpr])
    # No resample holds a normal eye that outscores all those seen, so the partial area runs high.
    # Its interval allows for a third of such a person, which simulation shows to be enough.
    unseen = max(estimate[2] - max_fpr, 0) / max_fpr / sample.count_people(0) / 3
    low, high = wilson(estimate, np.nanvar(resampled, 1), sample.fewest_people, [0, -unseen, 0])
    summary = pd.DataFrame({"estimate": estimate, "low": low, "high": high}, STATISTICS)
    return ROC(summary, specificity, seed, sample)


def flat(intervals: pd.DataFrame) -> dict[str, float]:
    """Rows of estimate, low and high as one row: auc, auc_low, auc_high..."""
    ends = {"estimate": "", "low": "_low", "high": "_high"}
    return {f"{row}{ends[end]}": intervals.at[row, end] for row in intervals.index for end in ends}


def _difference(gaps: Array, errors: Array, sample: Sample) -> dict[str, float]:
    freedom = sample.fewest_people - 1
    half = stdtrit(freedom, 0.975) * errors
    ends = np.clip([gaps, gaps - half, gaps + half], -1, 1).T
    p = 2 * stdtr(freedom, -abs(gaps) / np.maximum(errors, 1e-9))
    row = flat(pd.DataFrame(ends, STATISTICS, ["estimate", "low", "high"]))
    return {
        "eyes": sample.scored.sum(),
        **row,
        **{f"{n}_p": p[k] for k, n in enumerate(STATISTICS)},
    }


def _checked_limit(specificity: float, n_boot: int) -> float:
    if not 0 <= specificity < 1:
        raise OnhError(f"the specificity must be a share below 1, such as 0.85, not {specificity}")
    if not 2 <= n_boot <= MAX_BOOT:
        raise OnhError(f"n_boot must lie between 2 and {MAX_BOOT:,}, not {n_boot}")
    return 1 - specificity
