"""The bootstrap over people, and ROC statistics for thousands of its samples at once."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from onh_toolkit.scan import Array

BLOCK = 200_000  # weights at a time: they stay in the processor's cache


def strata(labels: Array, people: Array) -> Array:
    """For each person: 0 no diagnosed eye, 1 normal eyes only, 2 glaucoma only, 3 both."""
    count = people.max() + 1
    has = [np.bincount(people[labels == label], minlength=count) > 0 for label in (0, 1)]
    return has[0] + 2 * has[1]


def draws(stratum: Array, count: int, seed: int) -> Iterator[Array]:
    """Blocks (people, samples) of how often each person is drawn; every stratum keeps its size."""
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(stratum == kind) for kind in np.unique(stratum)]
    step = max(BLOCK // len(stratum), 32)
    for start in range(0, count, step):
        width = min(step, count - start)
        weights = np.empty((len(stratum), width))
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
        self.sums = csr_array(
            (np.ones(len(people)), (part * self.steps + step, people)), (3 * self.steps, count)
        )

    def statistics(self, weights: Array, max_fpr: float, fprs: Array) -> Array:
        """(2 + len(fprs), samples): area, partial area, and the sensitivity at each of `fprs`."""
        rise, climb, run = (self.sums @ weights).reshape(3, self.steps, -1)
        top, right = np.cumsum(rise + climb, axis=0), np.cumsum(run, axis=0)
        areas = run * (top - climb / 2)
        samples = np.arange(weights.shape[1])

        def cut(fpr: float) -> tuple[Array, Array, Array, Array]:
            """The steps wholly left of `fpr`; the width and end heights of the one it cuts."""
            limit = fpr * right[-1]
            passed = right[:-1] <= limit + 1e-9  # on a riser, its top counts
            at = passed.sum(axis=0), samples
            width, foot = limit - right[at] + run[at], top[at] - climb[at]
            return passed, width, foot, foot + climb[at] * width / np.maximum(run[at], 1)

        passed, width, foot, height = cut(max_fpr)
        partial = np.einsum("ij,ij->j", areas[:-1], passed) + width * (foot + height) / 2
        heights = [cut(fpr)[3] * right[-1] for fpr in fprs]
        with np.errstate(invalid="ignore"):  # NaN for a sample that lacks a group
            result = np.array([areas.sum(axis=0), partial / max_fpr, *heights])
            return np.clip(result / (top[-1] * right[-1]), 0, 1)
