"""The bootstrap over people, and ROC statistics for thousands of its samples at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from onh_toolkit.cohort.people import aligned, checked_labels, number_people
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.topography import Array

BLOCK = 200_000  # weights at a time: they stay in the processor's cache


def strata(labels: Array, people: Array) -> Array:
    """Class each person: 0 no diagnosed eye, 1 normal eyes only, 2 glaucoma only, 3 both."""
    count = people.max() + 1
    has = [np.bincount(people[labels == label], minlength=count) > 0 for label in (0, 1)]
    return has[0] + 2 * has[1]


def draws(stratum: Array, count: int, seed: int) -> Iterator[Array]:
    """Yield (people, samples) blocks of how often each is drawn. Every stratum keeps its size."""
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(stratum == kind) for kind in np.unique(stratum)]
    step = max(BLOCK // len(stratum), 32)
    for start in range(0, count, step):
        width = min(step, count - start)
        weights = np.empty((len(stratum), width), np.float32)  # whole numbers, and so exact
        for rows in members:
            drawn = rng.integers(len(rows), size=(len(rows), width)) * width + np.arange(width)
            weights[rows] = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        yield weights


class Staircase:
    """A score's ROC curve as a function of the people's weights.

    The eyes are sorted once. Each step of the curve rises through glaucoma eyes, then runs
    through normal ones, climbing as it runs if some glaucoma eyes tie with them.
    """

    def __init__(self, labels: Array, scores: Array, people: Array, count: int) -> None:
        level = np.unique(-scores, return_inverse=True)[1]
        normal, glaucoma = (
            np.bincount(level[labels == label], minlength=level.max() + 1) > 0 for label in (0, 1)
        )
        tied = normal & glaucoma
        step = np.r_[0, np.cumsum(tied[:-1] | (normal[:-1] & glaucoma[1:]))][level]
        part = np.where(labels == 0, 2, tied[level])
        self.steps = step.max() + 2  # a last, empty one ends the curve
        ones, rows = np.ones(len(people), np.float32), part * self.steps + step
        self.sums = csr_array((ones, (rows, people)), (3 * self.steps, count))

    def statistics(self, weights: Array, max_fpr: float, fprs: Sequence[float]) -> Array:
        """Give each sample's area, partial area and sensitivity at each of `fprs`, in rows."""
        rise, climb, run = (self.sums @ weights).reshape(3, self.steps, -1)
        top, right = np.cumsum(rise + climb, axis=0), np.cumsum(run, axis=0)
        areas = run * (top - climb / 2)
        samples = np.arange(weights.shape[1])

        def cut(fpr: float) -> tuple[Array, Array, Array, Array]:
            """Find the steps left of `fpr`, and the width and end heights of the one it cuts."""
            limit = fpr * right[-1].astype(float)
            whole = np.floor(limit + 1e-9).astype(right.dtype)
            passed = right[:-1] <= whole  # on a riser, its top counts
            at = passed.sum(axis=0), samples
            width, foot = limit - right[at] + run[at], top[at] - climb[at]
            return passed, width, foot, foot + climb[at] * width / np.maximum(run[at], 1)

        passed, width, foot, height = cut(max_fpr)
        partial = np.einsum("ij,ij->j", areas[:-1], passed) + width * (foot + height) / 2
        heights = [(height if fpr == max_fpr else cut(fpr)[3]) * right[-1] for fpr in fprs]
        with np.errstate(invalid="ignore"):  # NaN for a sample that lacks a group
            result = np.array([areas.sum(axis=0), partial / max_fpr, *heights])
            return np.clip(result / (top[-1] * right[-1]), 0, 1)


@dataclass(frozen=True, eq=False)
class Sample:
    """Eyes with a diagnosis; a score may be NaN. `people` are numbered from 0."""

    labels: Array
    scores: Array
    people: Array

    @cached_property
    def scored(self) -> Array:
        return ~np.isnan(self.scores)

    def count_people(self, label: int) -> int:
        return len(np.unique(self.people[self.scored & (self.labels == label)]))

    @property
    def fewest_people(self) -> int:
        return min(self.count_people(0), self.count_people(1))

    @cached_property
    def staircase(self) -> Staircase:
        kept, count = self.scored, self.people.max() + 1
        return Staircase(self.labels[kept], self.scores[kept], self.people[kept], count)

    def estimates(self, max_fpr: float, fprs: Sequence[float]) -> Array:
        return self.staircase.statistics(np.ones((self.people.max() + 1, 1)), max_fpr, fprs)[:, 0]


def checked_sample(y: ArrayLike, scores: ArrayLike, groups: ArrayLike | None) -> Sample:
    """Gather the diagnosed eyes, or raise if either group has scores of under two people."""
    series = (each for each in (y, scores) if isinstance(each, pd.Series))
    ids = next((each.index for each in series), None)
    y, scores, groups = aligned(y, ids), aligned(scores, ids), aligned(groups, ids)
    try:
        values = pd.Series(scores).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise OnhError(f"the scores must be one number an eye: {error}") from error
    labels = checked_labels(y, len(values))
    known = labels >= 0
    people = np.unique(number_people(groups, len(labels))[known], return_inverse=True)[1]
    sample = Sample(labels[known], values[known], people)
    normal, glaucoma = sample.count_people(0), sample.count_people(1)
    if min(normal, glaucoma) < 2:
        fault = "only one class" if (normal == 0) != (glaucoma == 0) else "too few eyes"
        raise OnhError(
            f"{fault}: this needs values from at least 2 people in both groups, "
            f"but there are {normal} normal and {glaucoma} with glaucoma"
        )
    return sample


def bootstrap(
    samples: Sequence[Sample], max_fpr: float, fprs: Sequence[float], n_boot: int, seed: int
) -> list[Array]:
    """Give each score's (statistics, n_boot), all from the same draws of people."""
    blocks = [
        [sample.staircase.statistics(weights, max_fpr, fprs) for sample in samples]
        for weights in draws(strata(samples[0].labels, samples[0].people), n_boot, seed)
    ]
    return [np.hstack(parts) for parts in zip(*blocks, strict=True)]
