"""Classifiers that take whichever measures of shape a cohort has, scikit-learn's among them."""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from onh_toolkit import published
from onh_toolkit.classifiers.base import (
    UNUSABLE,
    Device,
    TableClassifier,
    checked_labels,
    feature_table,
    require_both_groups,
)
from onh_toolkit.errors import ModelError
from onh_toolkit.io.sources import CohortLike
from onh_toolkit.scan import Array

SURFACE = [name for name in published.MEASURES.index if name != "z0"]  # the operator sets z0
# What a clinic records beside the shape. Some of it, like the visual field, defines the diagnosis.
NOT_SHAPE = {
    *["id", "row", "patient", "label", "eye", "date", "year", "visit", "site", "age", "sex"],
    *["md", "psd", "vfi", "iop", "cct", "stage", "severity", "mphsd", "quality", "pixel"],
}
DEVICE_SCORE = {"gps", "mra"}
LEAST_COMPLETE = 0.9


def words(column: object) -> set[str]:
    return set(re.findall(r"[a-z]+", str(column).lower()))


def shape_columns(table: pd.DataFrame) -> list[str]:
    """The surface measures if the table has them, else its numeric columns that describe shape.

    A column that over a tenth of the eyes lack is passed over, since those would get no score.
    """
    if set(SURFACE) <= set(table):
        return SURFACE
    if "status" in table:
        table = table[~table["status"].isin(UNUSABLE)]
    found = [
        name
        for name, values in table.select_dtypes("number").items()
        if values.count() >= LEAST_COMPLETE * len(table)
        and not words(name) & (NOT_SHAPE | DEVICE_SCORE)
    ]
    if not found:
        raise ModelError("there are no images, and no column of the table holds a measure of shape")
    return found


class ColumnClassifier(TableClassifier):
    """With `features=None`, takes the `shape_columns`. A subclass writes `_train` and `_score`."""

    def inputs(self, cohort: CohortLike) -> pd.DataFrame:
        return feature_table(cohort, SURFACE if self.features is None else self._wanted())

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from the eyes that have a diagnosis and every feature."""
        table = self._named(X)
        self.features_ = shape_columns(table) if self.features is None else self._wanted()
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
