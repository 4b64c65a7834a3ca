"""A linear discriminant that chooses its own measures, a step at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from onh_toolkit.classifiers.base import prior_log_odds
from onh_toolkit.classifiers.columns import ColumnClassifier
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.topography import Array

TOLERANCE = 1e-3  # the share of its variance that a measure must not share with those chosen


@dataclass(eq=False, repr=False)
class StepwiseClassifier(ColumnClassifier):
    """Forward stepwise linear discriminant analysis by Wilks' lambda, the first paper's comparator.

    Parameters
    ----------
    features : sequence of str, optional
        The candidates; by default every measure of shape. If none enters, every eye scores the
        prior.
    f_enter, f_remove : float, default 4 and 3
        The partial F at which a measure enters, and below which it leaves. Given `groups` in
        `fit`, F counts people, not eyes.
    prior : float, default 0.5
        The probability of glaucoma before the eye is seen.
    any_device : bool, default False
        Score eyes of another modality or pixel size than the training eyes'.

    Attributes
    ----------
    features_ : list of str
        The measures that were chosen.
    weights_ : array (features,)
        The log-odds of glaucoma per unit of each.
    steps_ : list of (measure, "enter" or "remove", F)

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"cup": [1, 2, 3, 6, 7, 8], "noise": [1, 3, 2, 2, 1, 3]})
    >>> StepwiseClassifier().fit(table, [0, 0, 0, 1, 1, 1]).features_
    ['cup']
    """

    title = "Stepwise discriminant"
    selects_features = True

    features: Sequence[str] | None = None
    f_enter: float = 4.0
    f_remove: float = 3.0
    prior: float = 0.5
    any_device: bool = False

    def _train(self, values: Array, labels: Array, people: Array) -> None:
        prior_log_odds(self.prior)
        varying = np.flatnonzero(np.ptp(values, axis=0) > 0)
        names = [self.features_[column] for column in varying]
        chosen = varying[self._select(values[:, varying], names, labels, people)]
        self.features_, values = [self.features_[column] for column in chosen], values[:, chosen]
        self.midpoint_ = (values[labels == 0].mean(axis=0) + values[labels == 1].mean(axis=0)) / 2
        self.weights_ = np.zeros(0)
        if len(chosen):
            # The trace of spread keeps a measure that is constant within each group.
            spread = np.random.default_rng(0).normal(0, 1e-9 * values.std(axis=0), values.shape)
            self.weights_ = LinearDiscriminantAnalysis().fit(values + spread, labels).coef_[0]

    def _select(self, values: Array, names: list[str], labels: Array, people: Array) -> list[int]:
        if self.f_remove > self.f_enter:
            raise ModelError("f_remove must not exceed f_enter, or the steps would never end")
        cases, regression = len(np.unique(people)), _Regression(values, labels)
        chosen = regression.chosen
        self.steps_: list[tuple[str, str, float]] = []
        while len(self.steps_) < 2 * len(names):
            staying = (cases - 1 - len(chosen)) * regression.losses()
            entering = (cases - 2 - len(chosen)) * regression.gains()
            if chosen and staying.min() < self.f_remove:
                column = chosen[staying.argmin()]
                self.steps_.append((names[column], "remove", float(staying.min())))
                regression.remove(column)
            elif entering.max() >= self.f_enter and len(chosen) < cases - 3:
                column = int(entering.argmax())
                self.steps_.append((names[column], "enter", float(entering.max())))
                regression.enter(column)
            else:
                break
        return chosen

    def _score(self, values: Array) -> Array:
        return expit((values - self.midpoint_) @ self.weights_ + prior_log_odds(self.prior))


class _Regression:
    """The label on the chosen measures. With two groups, its partial F is that of Wilks' lambda.

    A step costs one pass over the table, since only the chosen measures' products are formed.
    """

    def __init__(self, values: Array, labels: Array) -> None:
        centred = np.column_stack([values, labels])
        centred = centred - centred.mean(axis=0)
        self.columns = centred / np.linalg.norm(centred, axis=0)
        self.chosen: list[int] = []
        self.slopes = np.zeros((0, centred.shape[1]))  # of every column on the chosen ones
        self.inverse = np.zeros((0, 0))  # of the chosen ones' products
        self.unexplained = np.ones(centred.shape[1])
        self.with_label = self.columns[:, -1] @ self.columns  # of what is unexplained

    def gains(self) -> Array:
        """Divide what each measure would explain of the label by what would then be left."""
        own = self.unexplained[:-1]
        explained = self.with_label[:-1] ** 2 / np.maximum(own, TOLERANCE)
        ratio = explained / np.maximum(self.unexplained[-1] - explained, 1e-12)
        return np.where(own > TOLERANCE, ratio, -np.inf)

    def losses(self) -> Array:
        """Compute the ratio of `gains` for each chosen measure, given the others."""
        explained = self.slopes[:, -1] ** 2 / np.diagonal(self.inverse)
        return explained / max(self.unexplained[-1], 1e-12)

    def enter(self, column: int) -> None:
        on_chosen, own = self.slopes[:, column], self.unexplained[column]
        residual = self.columns[:, column] - self.columns[:, self.chosen] @ on_chosen
        slopes = residual @ self.columns / own
        border = np.append(-on_chosen, 1)
        self.inverse = np.pad(self.inverse, (0, 1)) + np.outer(border, border / own)
        self.slopes = np.vstack([self.slopes - np.outer(on_chosen, slopes), slopes])
        self._explain(slopes, own)
        self.chosen.append(column)

    def remove(self, column: int) -> None:
        place = self.chosen.index(column)
        slopes, row = self.slopes[place], self.inverse[place]
        others = np.arange(len(row)) != place
        self.slopes = (self.slopes - np.outer(row / row[place], slopes))[others]
        self.inverse = (self.inverse - np.outer(row / row[place], row))[np.ix_(others, others)]
        self._explain(slopes, -1 / row[place])
        self.chosen.remove(column)

    def _explain(self, slopes: Array, variance: float) -> None:
        self.unexplained -= variance * slopes**2
        self.with_label -= variance * slopes * slopes[-1]
