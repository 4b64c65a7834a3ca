"""What every classifier shares: what it declares of itself, the prior, and eyes with no score."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import feature_table
from onh_toolkit.cohort.people import aligned, labels_and_people
from onh_toolkit.cohort.scans import LazyScans, ScanMeasure
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.status import OUTCOME_COLUMNS, SCORED, UNMEASURED, Cause, Status
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.device import Device

THRESHOLD = 0.5  # the score from which an eye is called glaucomatous
LEAST_EYES = 3  # in each group
LEAST_COMPLETE = 0.9  # the share of eyes that must have a feature that nobody asked for


class EyeClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn estimator that knows its inputs and gives every eye a status.

    Attributes
    ----------
    title : str
        Its name in tables and figures.
    reads_images : bool
        Its X is scans, not a table.
    gives_probability : bool
        The score is a probability of glaucoma, and does not merely rank the eyes.
    selects_features : bool
        Training picks `features_` from the candidates, and gives them `weights_`.
    explains : bool
        It has `explain`, which splits each eye's log-odds into parts.
    maps_abnormality : bool
        It has `healthy_reference`.
    """

    title: ClassVar[str]
    reads_images: ClassVar[bool] = False
    gives_probability: ClassVar[bool] = True
    selects_features: ClassVar[bool] = False
    explains: ClassVar[bool] = False
    maps_abnormality: ClassVar[bool] = False
    classes_: ClassVar[Array] = np.array([0, 1])

    def inputs(self, cohort: Cohort) -> Any:
        """Make this classifier's X for a cohort.

        Parameters
        ----------
        cohort : Cohort

        Returns
        -------
        DataFrame or sequence of Scan
            A row or scan for each row of the cohort's table.
        """
        raise NotImplementedError

    def score_table(self, X: Any) -> pd.DataFrame:
        """Score eyes, and say how each fared.

        Parameters
        ----------
        X : DataFrame or sequence of Scan
            As `inputs` gives it.

        Returns
        -------
        DataFrame
            A row an eye: `score` (NaN if there is none), `status`, `reason`, `cause`, and any
            columns of the method's own.
        """
        raise NotImplementedError

    def variants(self, cohort: Cohort) -> dict[str, dict[str, Any]]:
        """Name the other settings that a report should compare this trained model with."""
        return {}

    def scan_measures(self, scans: LazyScans) -> list[ScanMeasure]:
        """List what it and its variants measure in each scan, beyond the usual measures."""
        return []

    def predict_proba(self, X: Any) -> Array:
        """Estimate the probability of each group.

        Parameters
        ----------
        X : DataFrame or sequence of Scan

        Returns
        -------
        array (eyes, 2)
            Column 1 is the score. Both are NaN for an eye with no score.
        """
        score = self.score_table(X)["score"].to_numpy()
        return np.column_stack([1 - score, score])

    def decision_function(self, X: Any) -> Array:
        """Compute the log-odds of glaucoma, by which scikit-learn's scorers rank the eyes.

        Parameters
        ----------
        X : DataFrame or sequence of Scan

        Returns
        -------
        array (eyes,)
            0, which is no evidence either way, for an eye with no score.
        """
        return np.nan_to_num(logit(self.predict_proba(X)[:, 1]), posinf=40, neginf=-750)

    def predict(self, X: Any) -> Array:
        """Call each eye at a score of 0.5.

        Parameters
        ----------
        X : DataFrame or sequence of Scan

        Returns
        -------
        array (eyes,) of int
            1 for glaucoma, 0 for normal, and -1 for an eye with no score.
        """
        score = self.predict_proba(X)[:, 1]
        return np.where(np.isnan(score), -1, score >= THRESHOLD)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy on the diagnosed eyes. An eye with no score counts as wrong."""
        scores = self.score_table(X)["score"]
        labels, weights = np.asarray(aligned(y, scores.index)), aligned(sample_weight, scores.index)
        calls = np.where(scores.isna(), -1, scores >= THRESHOLD)
        weights = np.where(labels < 0, 0, 1 if weights is None else weights)
        return float(accuracy_score(labels, calls, sample_weight=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags


class TableClassifier(EyeClassifier):
    """A classifier on columns of a table. A subclass writes `_learn` and `_score`."""

    features: Sequence[str] | None
    any_device: bool
    default_features: ClassVar[Sequence[str]]
    from_opening_ = False  # in a file of format 1, whose discs were outlined on the image

    def inputs(self, cohort: Cohort) -> pd.DataFrame:
        return feature_table(cohort, self._wanted(), opening=self._opening)

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from the eyes that have a diagnosis and every feature.

        Parameters
        ----------
        X : DataFrame, or array (eyes, features)
        y : array-like (eyes,)
            1 glaucoma, 0 normal, -1 no diagnosis. A Series is matched to X by id.
        groups : array-like (eyes,), optional
            Each eye's person.

        Returns
        -------
        self
        """
        table = self._as_table(X, training=True)
        y = column_or_1d(aligned(y, table.index), warn=True)
        labels, people = labels_and_people(y, groups, table.index)
        self.features_ = self._candidates(table) if _has_headings(X) else list(table)
        values = feature_values(table, self.features_)
        self.n_features_in_, self.from_opening_ = len(self.features_), True
        usable = (labels >= 0) & np.isfinite(values).all(axis=1)
        self.device_ = Device.of(table, labels, usable, self.any_device, self.features_)
        require_both_groups(labels[usable])
        self._train(values[usable], labels[usable], people[usable])
        return self

    def score_table(self, X: Any) -> pd.DataFrame:
        result, values, usable = self._screen(X)
        if usable.any():
            result.loc[usable, "score"] = self._score(values[usable])
        return result

    def embedding(self, X: Any) -> pd.DataFrame:
        """Tabulate the eyes as this trained model sees them, with a column for each feature."""
        table = self._as_table(X)
        return pd.DataFrame(feature_values(table, self.features_), table.index, self.features_)

    @property
    def _opening(self) -> bool:
        """Whether discs are outlined at Bruch's membrane opening, as they were in training."""
        return self.from_opening_ or not hasattr(self, "features_")

    def _screen(self, X: Any) -> tuple[pd.DataFrame, Array, Array]:
        """Give the score table without its scores, the features, and which rows can be scored."""
        check_is_fitted(self, "features_")
        table = self._as_table(X)
        values = feature_values(table, self.features_)
        outcomes = table.reindex(columns=OUTCOME_COLUMNS).to_numpy(object, na_value="", copy=True)
        status = outcomes[:, 0]
        unmeasured = np.isin(status, UNMEASURED)
        status[~unmeasured & (status != str(Status.NO_CUP))] = str(Status.OK)
        for row in np.flatnonzero(~unmeasured & ~np.isfinite(values).all(axis=1)):
            absent = ", ".join(map(str, np.array(self.features_)[~np.isfinite(values[row])]))
            outcomes[row] = str(Status.FAILED), f"no value for {absent}", str(Cause.MISSING_VALUE)
        result = self.device_.judge(outcomes, table, self.any_device)
        result.insert(0, "score", np.nan)
        return result, values, result["status"].isin(SCORED).to_numpy()

    def _as_table(self, X: Any, training: bool = False) -> pd.DataFrame:
        """Convert X to a table. An array's columns are the features, or are named by position."""
        if isinstance(X, pd.Series):
            return X.to_frame().T
        if _has_headings(X):
            return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        values = check_array(X, ensure_all_finite=False)
        width, names = values.shape[1], self._wanted()
        expected = width if training else getattr(self, "n_features_in_", len(names))
        if width != expected:
            raise ModelError(
                f"X has {width} features, but {type(self).__name__} is expecting {expected} "
                "features as input"
            )
        if width != len(names):
            if self.features is not None:
                raise ModelError(f"an array needs one column for each of {', '.join(names)}")
            names = [f"column {position}" for position in range(width)]
        return pd.DataFrame(values, columns=names)

    def _wanted(self) -> list[str]:
        wanted = self.default_features if self.features is None else self.features
        if len(wanted) == 0:
            raise ModelError("choose at least one feature")
        return [wanted] if isinstance(wanted, str) else list(wanted)

    def _candidates(self, table: pd.DataFrame) -> list[str]:
        """Choose the columns of a table to learn from."""
        return self._wanted()

    def _train(self, values: Array, labels: Array, people: Array) -> None:
        """Call `_learn`. A classifier that needs to know the people overrides this instead."""
        self._learn(values, labels)

    def _learn(self, values: Array, labels: Array) -> None:
        raise NotImplementedError

    def _score(self, values: Array) -> Array:
        raise NotImplementedError


def _has_headings(X: Any) -> bool:
    """Say whether X is a table, a mapping of columns or a list of rows as mappings."""
    first = next(iter(X), None) if isinstance(X, list) else X
    return isinstance(first, pd.DataFrame | pd.Series | dict) and not issparse(X)


def require_both_groups(labels: Array) -> None:
    normal, glaucoma = np.sum(labels == 0), np.sum(labels == 1)
    if min(normal, glaucoma) < LEAST_EYES:
        fault = "only one class" if (normal == 0) != (glaucoma == 0) else "too few eyes"
        raise ModelError(
            f"{fault}: training needs at least {LEAST_EYES} usable eyes in both groups, "
            f"but there are {normal} normal and {glaucoma} with glaucoma"
        )


def prior_log_odds(prior: float) -> float:
    if not 0 < prior < 1:
        raise ModelError(f"the prior must lie between 0 and 1, not {prior}")
    return float(logit(prior))


def feature_values(table: pd.DataFrame, features: Sequence[str]) -> Array:
    """Take the features as floats, with NaN for an eye that failed."""
    if absent := [name for name in features if name not in table]:
        raise ModelError(f"the table is missing the columns {', '.join(absent)}")
    try:
        values = table[list(features)].to_numpy(float, na_value=np.nan, copy=True)
    except (TypeError, ValueError) as error:
        raise ModelError(f"the features must be numbers: {error}") from error
    if "status" in table:
        values[table["status"].isin(UNMEASURED)] = np.nan
    return values
