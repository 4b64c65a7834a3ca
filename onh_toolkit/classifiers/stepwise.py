"""Linear discriminants that choose their own measures: stepwise, or the best single one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from onh_toolkit.classifiers.base import prior_log_odds
from onh_toolkit.classifiers.columns import ColumnClassifier
from onh_toolkit.errors import ModelError
from onh_toolkit.scan import Array

TOLERANCE = 1e-3  # the share of its variance that a measure must not share with those chosen


class Discriminant(ColumnClassifier):
    """Fisher's linear discriminant on the measures that `_select` picks.

    features_: those measures. weights_: log-odds of glaucoma per unit beyond midpoint_.
    """

    prior: float

    def _train(self, table: pd.DataFrame, labels: Array, people: Array) -> None:
        prior_log_odds(self.prior)
        table = table.loc[:, table.max() > table.min()]
        chosen = table[self._select(table, labels, people)]
        means, covariance = _moments(chosen.to_numpy(), labels)
        self.features_ = list(chosen)
        self.weights_ = np.linalg.solve(covariance, means[1] - means[0])
        self.midpoint_ = means.mean(axis=0)

    def _select(self, table: pd.DataFrame, labels: Array, people: Array) -> list[str]:
        raise NotImplementedError

    def _score(self, values: Array) -> Array:
        return expit((values - self.midpoint_) @ self.weights_ + prior_log_odds(self.prior))


class StepwiseClassifier(Discriminant):
    """Forward stepwise linear discriminant analysis by Wilks' lambda, the first paper's comparator.

    features: the candidates; by default every measure of shape. With `groups`, the F statistics
        count people, not eyes. If no measure enters, every eye scores the prior.
    steps_: (measure, "enter" or "remove", F) for each step.

    >>> table = pd.DataFrame({"cup": [1, 2, 3, 6, 7, 8], "noise": [1, 3, 2, 2, 1, 3]})
    >>> StepwiseClassifier().fit(table, [0, 0, 0, 1, 1, 1]).features_
    ['cup']
    """

    title = "Stepwise discriminant"

    def __init__(
        self,
        features: Sequence[str] | None = None,
        f_enter: float = 4.0,
        f_remove: float = 3.0,
        prior: float = 0.5,
        any_device: bool = False,
    ) -> None:
        self.features, self.f_enter, self.f_remove = features, f_enter, f_remove
        self.prior, self.any_device = prior, any_device

    def _select(self, table: pd.DataFrame, labels: Array, people: Array) -> list[str]:
        if self.f_remove > self.f_enter:
            raise ModelError("f_remove must not exceed f_enter, or the steps would never end")
        values = ((table - table.mean()) / table.std()).to_numpy()
        within = _moments(values, labels)[1] * (len(values) - 2)
        total, cases = values.T @ values, len(pd.unique(people))

        def partial_f(given: list[int]) -> Array:
            """Each measure's F for telling the groups apart, once those given are known."""
            left_within, left_total = (_unexplained(sums, given) for sums in (within, total))
            informative = left_total > TOLERANCE * np.diag(total)
            ratio = left_total / np.maximum(left_within, 1e-12)
            return np.where(informative, (cases - 2 - len(given)) * (ratio - 1), -np.inf)

        chosen: list[int] = []
        self.steps_: list[tuple[str, str, float]] = []
        while table.shape[1] and len(self.steps_) < 2 * table.shape[1]:
            staying = [partial_f([k for k in chosen if k != one])[one] for one in chosen]
            entering = partial_f(chosen)
            if chosen and min(staying) < self.f_remove:
                column, action, f = chosen.pop(np.argmin(staying)), "remove", min(staying)
            elif entering.max() >= self.f_enter and len(chosen) < cases - 3:
                column, action, f = int(entering.argmax()), "enter", entering.max()
                chosen.append(column)
            else:
                break
            self.steps_.append((table.columns[column], action, float(f)))
        return list(table.columns[chosen])


class BestMeasureClassifier(Discriminant):
    """The one measure whose ROC area in the training eyes lies furthest from 0.5.

    Cross-validated, it is the baseline that a classifier has to beat: the measure and its
    direction are chosen without the eyes that are scored.
    """

    title = "Best single measure"

    def __init__(
        self, features: Sequence[str] | None = None, prior: float = 0.5, any_device: bool = False
    ) -> None:
        self.features, self.prior, self.any_device = features, prior, any_device

    def _select(self, table: pd.DataFrame, labels: Array, people: Array) -> list[str]:
        ranks = table.rank()
        return list((ranks[labels == 1].mean() - ranks.mean()).abs().nlargest(1).index)


def _moments(values: Array, labels: Array) -> tuple[Array, Array]:
    """Each group's means, and the pooled covariance, kept invertible if the groups do not vary."""
    means = np.array([values[labels == label].mean(axis=0) for label in (0, 1)])
    residuals = values - means[labels]
    return means, residuals.T @ residuals / (len(values) - 2) + np.diag(1e-12 * values.var(axis=0))


def _unexplained(sums: Array, given: list[int]) -> Array:
    """Each measure's sum of squares after regression on those given."""
    slopes = np.linalg.solve(sums[np.ix_(given, given)], sums[given])
    return np.diag(sums) - np.sum(slopes * sums[given], axis=0)
