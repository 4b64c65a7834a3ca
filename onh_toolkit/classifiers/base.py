"""What every classifier shares: labels, the prior, failed eyes and the device it learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from onh_toolkit.disc.measures import DISC_MEASURES, measure_disc
from onh_toolkit.errors import ModelError
from onh_toolkit.io.sources import CohortLike
from onh_toolkit.scan import Array
from onh_toolkit.surface.measures import MEASURES, measure

UNUSABLE = ["failed", "excluded"]
MAX_PIXEL_RATIO = 2.05  # twice, and rounding


@dataclass(frozen=True)
class Device:
    """The modality and pixel size that a model learnt from; None where they are unknown."""

    modality: str | None = None
    pixel_mm: float | None = None

    @classmethod
    def of(cls, eyes: pd.DataFrame) -> Self:
        known = eyes.reindex(columns=["modality", "pixel_mm"])
        modalities, pixels = sorted(known["modality"].dropna().unique()), known["pixel_mm"].dropna()
        if len(modalities) > 1:
            raise ModelError(f"cannot train on mixed modalities: {', '.join(modalities)}")
        return cls(modalities[0] if modalities else None, pixels.median() if len(pixels) else None)

    def objections(self, eyes: pd.DataFrame) -> Array:
        """Why each eye must not be scored, or ''. An error if that leaves no eye."""
        known = eyes.reindex(columns=["modality", "pixel_mm"])
        reasons = np.array([self.objection(*eye) for eye in known.to_numpy()], object)
        refused = reasons != ""
        if refused.any() and refused[known.notna().any(axis=1)].all():
            raise ModelError(
                f"{reasons[refused][0]}; train on eyes like these, or set any_device=True "
                "(--any-device)"
            )
        return reasons

    def objection(self, modality: Any, pixel_mm: float) -> str:
        if modality == "synthetic":
            return ""
        if self.modality and pd.notna(modality) and modality != self.modality:
            return f"the model learnt from the modality {self.modality}, not {modality}"
        if self.pixel_mm and abs(np.log(pixel_mm / self.pixel_mm)) > np.log(MAX_PIXEL_RATIO):
            return f"the model learnt from pixels of {self.pixel_mm:.4f} mm, not {pixel_mm:.4f} mm"
        return ""


class EyeClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn estimator that knows its inputs and gives every eye a status.

    Fitted attributes end in an underscore and are arrays, plain values or this package's
    dataclasses of those: that is what `save_model` stores.
    """

    title: ClassVar[str]
    classes_: ClassVar[Array] = np.array([0, 1])

    def inputs(self, cohort: CohortLike) -> Any:
        """This classifier's X for a cohort, a row an eye."""
        raise NotImplementedError

    def score_table(self, X: Any) -> pd.DataFrame:
        """Score (NaN if there is none), status and reason, a row an eye."""
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Array:
        """(eyes, 2): column 1 is the probability of glaucoma; NaN for an eye with no score."""
        score = self.score_table(X)["score"].to_numpy()
        return np.column_stack([1 - score, score])

    def predict(self, X: Any) -> Array:
        """1 for glaucoma, 0 for normal, -1 for an eye with no score."""
        score = self.predict_proba(X)[:, 1]
        return np.where(np.isnan(score), -1, score >= 0.5)


class TableClassifier(EyeClassifier):
    """A classifier on columns of a table. A subclass writes `_learn` and `_score`."""

    features: Sequence[str] | None
    any_device: bool
    default_features: ClassVar[Sequence[str]]

    def inputs(self, cohort: CohortLike) -> pd.DataFrame:
        return feature_table(cohort, self._wanted())

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from the eyes that have a diagnosis and every feature."""
        table = as_table(X, self._wanted())
        values, labels = feature_values(table, self._wanted()), checked_labels(y, len(table))
        usable = (labels >= 0) & np.isfinite(values).all(axis=1)
        require_both_groups(labels[usable])
        self.features_ = self._wanted()
        self.device_ = Device.of(table[usable])
        self._learn(values[usable], labels[usable])
        return self

    def score_table(self, X: Any) -> pd.DataFrame:
        result, values, usable = self._screen(X)
        if usable.any():
            result.loc[usable, "score"] = self._score(values[usable])
        return result

    def _screen(self, X: Any) -> tuple[pd.DataFrame, Array, Array]:
        """The score table without its scores, the features, and which rows can be scored."""
        check_is_fitted(self, "features_")
        table = as_table(X, self.features_)
        values = feature_values(table, self.features_)
        result = table.reindex(columns=["score", "status", "reason"]).assign(score=np.nan)
        status = (
            result["status"]
            .astype(object)
            .where(result["status"].isin(["no_cup", *UNUSABLE]), "ok")
        )
        status, reason = np.array(status), np.array(result["reason"].astype(object).fillna(""))
        for row in np.flatnonzero(~np.isfinite(values).all(axis=1) & ~np.isin(status, UNUSABLE)):
            absent = np.array(self.features_)[~np.isfinite(values[row])]
            status[row], reason[row] = "failed", f"no value for {', '.join(absent)}"
        if not self.any_device:
            objections = self.device_.objections(table)
            refused = (objections != "") & ~np.isin(status, UNUSABLE)
            status[refused], reason[refused] = "refused", objections[refused]
        return (
            result.assign(status=status, reason=reason),
            values,
            np.isin(status, ["ok", "no_cup"]),
        )

    def _wanted(self) -> list[str]:
        wanted = self.default_features if self.features is None else self.features
        if len(wanted) == 0:
            raise ModelError("choose at least one feature")
        return [wanted] if isinstance(wanted, str) else list(wanted)

    def _learn(self, values: Array, labels: Array) -> None:
        raise NotImplementedError

    def _score(self, values: Array) -> Array:
        raise NotImplementedError


def feature_table(cohort: CohortLike, features: Sequence[str]) -> pd.DataFrame:
    """The cohort's table, joined by the measures if the features need them.

    Status and reason are the surface fit's: an eye with no outline only lacks the disc's measures.
    """
    table = cohort.table
    if len(cohort.scans) and set(features) & {*MEASURES, *DISC_MEASURES}:
        measures = measure(cohort)
        if set(features) & set(DISC_MEASURES):
            disc = measure_disc(cohort)[list(DISC_MEASURES)]
            measures = measures.join(disc.drop(columns=table.columns.intersection(["disc_area"])))
        table = measures.join(table.drop(columns=measures.columns, errors="ignore"))
    return table


def within_votes(log_odds: Array, values: Array, means: Array) -> Array:
    """No verdict beyond that of every single feature, given the two groups' means."""
    gap = means[1] - means[0]
    votes = 4 * (values - means.mean(axis=0)) / np.where(gap == 0, np.inf, gap)
    return np.clip(log_odds, votes.min(axis=1), votes.max(axis=1))


def checked_labels(y: ArrayLike, count: int) -> Array:
    labels = np.asarray(y)
    if labels.shape != (count,):
        raise ModelError(f"there are {count} eyes but the labels have the shape {labels.shape}")
    if not np.isin(labels, [-1, 0, 1]).all():
        raise ModelError("a label must be 1 (glaucoma), 0 (normal) or -1 (no diagnosis)")
    return labels.astype(int)


def require_both_groups(labels: Array, least: int = 3) -> None:
    normal, glaucoma = np.sum(labels == 0), np.sum(labels == 1)
    if min(normal, glaucoma) < least:
        fault = "only one class" if (normal == 0) != (glaucoma == 0) else "too few eyes"
        raise ModelError(
            f"{fault}: training needs at least {least} usable eyes in both groups, "
            f"but there are {normal} normal and {glaucoma} with glaucoma"
        )


def prior_log_odds(prior: float) -> float:
    if not 0 < prior < 1:
        raise ModelError(f"the prior must lie between 0 and 1, not {prior}")
    return float(logit(prior))


def as_table(X: Any, features: Sequence[str]) -> pd.DataFrame:
    if isinstance(X, pd.Series):
        return X.to_frame().T
    if isinstance(X, np.ndarray) and (X.ndim != 2 or X.shape[1] != len(features)):
        raise ModelError(f"an array needs one column for each of {', '.join(features)}")
    return pd.DataFrame(X, columns=features) if isinstance(X, np.ndarray) else pd.DataFrame(X)


def feature_values(table: pd.DataFrame, features: Sequence[str]) -> Array:
    """The features as floats, NaN for an eye that failed."""
    if absent := [name for name in features if name not in table]:
        raise ModelError(f"the table is missing the columns {', '.join(absent)}")
    try:
        values = np.array(table[list(features)].astype(float))
    except (TypeError, ValueError) as error:
        raise ModelError(f"the features must be numbers: {error}") from error
    if "status" in table:
        values[table["status"].isin(UNUSABLE)] = np.nan
    return values
