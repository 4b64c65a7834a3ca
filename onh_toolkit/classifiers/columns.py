"""Classifiers that take whichever measures of shape a cohort has, scikit-learn's among them."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from onh_toolkit import published
from onh_toolkit.classifiers.base import (
    Device,
    TableClassifier,
    checked_labels,
    require_both_groups,
)
from onh_toolkit.disc.measures import WHOLE_DISC
from onh_toolkit.errors import ModelError
from onh_toolkit.scan import Array

SURFACE = [name for name in published.MEASURES.index if name != "z0"]  # the operator sets z0
DISC = [name for name in WHOLE_DISC if name != "disc_area"]  # which the first paper leaves out
# What a clinic records beside the shape. Some of it, like the visual field, defines the diagnosis.
NOT_SHAPE = {
    *["id", "row", "index", "number", "no", "nr", "unnamed", "patient", "eye", "visit", "fold"],
    *["label", "diagnosis", "class", "group", "stage", "severity", "md", "psd", "vfi", "iop"],
    *["date", "year", "site", "age", "sex", "cct", "mphsd", "quality", "pixel"],
}
DEVICE_SCORE = {"gps", "mra"}
LEAST_COMPLETE = 0.9


def words(column: object) -> set[str]:
    return set(re.findall(r"[a-z]+", str(column).lower()))


def may_be_shape(column: object) -> bool:
    return not words(column) & (NOT_SHAPE | DEVICE_SCORE)


def shape_columns(table: pd.DataFrame) -> list[str]:
    """Our measures if the table has them, else those of its numeric columns that may be shape."""
    if set(SURFACE) <= set(table):
        return [*SURFACE, *table.filter(DISC)]
    if not (found := list(filter(may_be_shape, table.select_dtypes("number")))):
        raise ModelError("there are no images, and no column of the table holds a measure of shape")
    return found


class ColumnClassifier(TableClassifier):
    """With `features=None`, takes the `shape_columns`, less any that over a tenth of the eyes
    lack, since those would get no score. A subclass writes `_train` and `_score`.
    """

    default_features: ClassVar[Sequence[str]] = (*SURFACE, *DISC)  # of a cohort with images

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from the eyes that have a diagnosis and every feature."""
        table = self._named(X)
        self.features_ = _complete(table) if self.features is None else self._wanted()
        self.device_ = Device()
        labels = checked_labels(y, len(table))
        usable = self._screen(table)[2] & (labels >= 0)
        require_both_groups(labels[usable])
        self.device_ = Device.of(table[usable])
        people = np.arange(len(table)) if groups is None else np.asarray(groups)
        self._train(table.loc[usable, self.features_].astype(float), labels[usable], people[usable])
        return self

    def _screen(self, X: Any) -> tuple[pd.DataFrame, Array, Array]:
        return super()._screen(self._named(X))

    def _named(self, X: Any) -> Any:
        """An array holds every candidate, though the model may go on to use only some."""
        if not isinstance(X, np.ndarray):
            return X
        names = self.features or [f"column {k}" for k in range(X.shape[-1])]
        return pd.DataFrame(X, columns=names)

    def _train(self, table: pd.DataFrame, labels: Array, people: Array) -> None:
        raise NotImplementedError


class Foreign(ColumnClassifier):
    """Gives a scikit-learn classifier our protocol. It never sees a failed or undiagnosed eye."""

    default_features = SURFACE

    def __init__(
        self, estimator: Any, features: Sequence[str] | None = None, any_device: bool = False
    ) -> None:
        self.estimator, self.features, self.any_device = estimator, features, any_device

    def _train(self, table: pd.DataFrame, labels: Array, people: Array) -> None:
        inner_folds = type(getattr(self.estimator, "cv", None)).__name__
        groups = {"groups": people} if "Group" in inner_folds else {}
        self.estimator_ = clone(self.estimator).fit(table, labels, **groups)

    def _score(self, values: Array) -> Array:
        table = pd.DataFrame(values, columns=self.features_)
        if hasattr(self.estimator_, "predict_proba"):
            return self.estimator_.predict_proba(table)[:, 1]
        return self.estimator_.decision_function(table)


def _complete(table: pd.DataFrame) -> list[str]:
    counts = table[shape_columns(table)].count()
    return list(counts.index[counts >= LEAST_COMPLETE * counts.max()])
