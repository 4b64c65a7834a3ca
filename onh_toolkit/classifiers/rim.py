"""OCT's rim width as a classifier: alone, and together with SAS."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from onh_toolkit.classifiers.base import LEAST_COMPLETE, TableClassifier, prior_log_odds
from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import rim_table, shows_rim
from onh_toolkit.cohort.people import labels_and_people
from onh_toolkit.cohort.scans import Scans, as_scans
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.status import OUTCOME_COLUMNS, Outcome, Status
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.device import site_columns
from onh_toolkit.oct.measures import LAYER_MEASURES, ROUND_RIM
from onh_toolkit.stats.norms import NormativeData

NO_RETINA = "the retina's thickness is unknown, and was taken as the average"
SUREST = 1e-12  # a score nearer than this to 0 or 1 has been rounded


@dataclass(eq=False, repr=False)
class RimClassifier(TableClassifier):
    """Logistic regression on OCT's rim width and retinal thickness, with balanced groups.

    Parameters
    ----------
    features : sequence of str, optional
        Columns of `measure_layers`. By default mrw, mrw_TI and, if the scans reach it, retina.
        An eye that lacks only `retina` is scored by its widths, and its `reason` says so.
    prior : float, default 0.5
        The probability of glaucoma before the eye is seen.
    any_device : bool, default False
        Score eyes of another modality or pixel size than the training eyes'.

    Examples
    --------
    >>> rims = pd.DataFrame({"mrw": [0.33, 0.3, 0.28, 0.24, 0.2, 0.15]})
    >>> RimClassifier(["mrw"]).fit(rims, [0, 0, 0, 1, 1, 1]).predict(rims[::5]).tolist()
    [0, 1]
    """

    title = "Rim rule"
    explains = True
    default_features = ("mrw", "mrw_TI", "retina")

    features: Sequence[str] | None = None
    prior: float = 0.5
    any_device: bool = False

    def inputs(self, cohort: Cohort) -> pd.DataFrame:
        if not cohort.has_images:
            return super().inputs(cohort)
        return rim_table(cohort).join(cohort.table[site_columns(cohort.table)])

    def _as_table(self, X: Any, training: bool = False) -> pd.DataFrame:
        table = super()._as_table(X, training)
        if training or "retina" not in self.features_ or {"retina", "status", "reason"} - {*table}:
            return table
        lacking = table["retina"].isna() & table["status"].eq(Status.OK)
        usual = self.mean_[self.features_.index("retina")]
        reason = table["reason"].mask(lacking, NO_RETINA)
        return table.assign(retina=table["retina"].mask(lacking, usual), reason=reason)

    def explain(self, X: Any) -> pd.DataFrame:
        """Split each eye's log-odds among the features and the `prior`."""
        result, values, usable = self._screen(X)
        shares = (values - self.midpoint_) * self.weights_
        shares = np.insert(shares, 0, prior_log_odds(self.prior), axis=1)
        shares[~usable] = np.nan
        return pd.DataFrame(shares, result.index, ["prior", *self.features_])

    def _candidates(self, table: pd.DataFrame) -> list[str]:
        if self.features is not None:
            return self._wanted()
        counts = table.reindex(columns=self._wanted()).count()
        if not counts["mrw"]:
            raise ModelError("no eye has a rim width, which needs OCT that shows Bruch's membrane")
        return list(counts.index[counts >= LEAST_COMPLETE * counts["mrw"]])

    def _learn(self, values: Array, labels: Array) -> None:
        mean, sd = values.mean(axis=0), values.std(axis=0) + 1e-12
        line = LogisticRegression(class_weight="balanced").fit((values - mean) / sd, labels)
        [weights] = line.coef_
        self.mean_, self.weights_ = mean, weights / sd
        self.midpoint_ = mean - sd * line.intercept_ * weights / (weights @ weights)

    def _score(self, values: Array) -> Array:
        return expit((values - self.midpoint_) @ self.weights_ + prior_log_odds(self.prior))


class ShapeRimClassifier(SASClassifier):
    """The mean of two log-odds: SAS's, and a linear rule's on rim width and thickness. For OCT.

    It keeps SAS's maps and healthy reference. Its `score_table` has each half's `shape_score` and
    `rim_score`. An eye that only one half can score gets that half's score, and says so.

    Parameters
    ----------
    prior, any_device
        As for `SASClassifier`, and for both halves.
    channels, wavelet, best_basis, coefficients, width, components, field_mm, levels, centre
        As for `SASClassifier`.
    max_eyes, guarded, as_published
        Likewise.

    Attributes
    ----------
    rim_ : RimClassifier
    limits_ : NormativeData
        The healthy training eyes' widths and thicknesses, which new eyes are placed among.

    Examples
    --------
    >>> ShapeRimClassifier(prior=0.1)
    ShapeRimClassifier(prior=0.1)
    """

    title = "Shape and rim"
    needs_channels = False  # a file of layers has none, and the rule can still score it

    def inputs(self, cohort: Cohort) -> Any:
        scans = super().inputs(cohort)
        if not hasattr(self, "rim_") and not shows_rim(scans):
            raise ModelError("shape-rim needs OCT that shows Bruch's membrane: use sas for these")
        return scans

    def variants(self, cohort: Cohort) -> dict[str, dict[str, Any]]:
        return {}

    def fit(self, X: Scans, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train both halves. The arguments are `SASClassifier.fit`'s."""
        scans = as_scans(X)
        shape = SASClassifier(**self.get_params()).fit(scans, y, groups)
        return self.extend(shape, rim_table(scans), y, groups)

    def extend(
        self, shape: SASClassifier, rims: pd.DataFrame, y: ArrayLike, groups: ArrayLike | None
    ) -> Self:
        """Take over a SAS that has learnt from these eyes, and train only the rule."""
        self.__dict__.pop("_healthy", None)
        self.__dict__.update({n: each for n, each in vars(shape).items() if n.endswith("_")})
        self.rim_ = RimClassifier(any_device=self.any_device).fit(rims, y, groups)
        self.limits_ = normative_data(rims, y, groups)
        return self

    def score_table(self, X: Scans) -> pd.DataFrame:
        scans = as_scans(X)
        return self.combined(super().score_table(scans), rim_table(scans))

    def combined(self, shape: pd.DataFrame, rims: pd.DataFrame) -> pd.DataFrame:
        """Add the rule's half to SAS's score table."""
        rim = self._rule.score_table(rims).set_axis(shape.index)
        halves = pd.DataFrame({"shape_score": shape["score"], "rim_score": rim["score"]})
        outcomes = map(_joint_outcome, shape.itertuples(), rim.itertuples())
        said = pd.DataFrame(outcomes, shape.index, OUTCOME_COLUMNS, dtype=str)
        score = expit(logit(halves.clip(SUREST, 1 - SUREST)).mean(axis=1)).rename("score")
        return pd.concat([score, said, halves, shape.filter(["novelty"])], axis=1)

    def explain(self, X: Scans) -> pd.DataFrame:
        """Split each eye's log-odds among SAS's parts and the rule's."""
        scans = as_scans(X)
        halves = super().explain(scans), self._rule.explain(rim_table(scans))
        count = sum(half.notna().all(axis=1).to_numpy(float) for half in halves)
        return pd.concat(halves, axis=1).fillna(0).div(np.where(count, count, np.nan), axis=0)

    @property
    def _rule(self) -> RimClassifier:
        return self.rim_.set_params(prior=self._prior, any_device=self.any_device)


def _joint_outcome(shape: Any, rim: Any) -> tuple[str, str, str]:
    """Give one eye's status, reason and cause, from its row in each half's score table."""
    if np.isnan(shape.score) == np.isnan(rim.score):
        return shape.status, Outcome.joined(rim.reason, shape.reason), shape.cause or rim.cause
    name, own, other = ("rim", rim, shape) if np.isnan(shape.score) else ("shape", shape, rim)
    why = Outcome.joined(f"scored by its {name} alone", other.reason, own.reason)
    return own.status, why, other.cause


def normative_data(rims: pd.DataFrame, y: ArrayLike, groups: ArrayLike | None) -> NormativeData:
    """Keep the healthy eyes of a `rim_table`, with their ages if it has been given any."""
    known = rims.filter([*LAYER_MEASURES, *ROUND_RIM, "age"]).select_dtypes("number")
    known = known.dropna(axis=1, how="all")
    labels, people = labels_and_people(y, groups, rims.index)
    return NormativeData(list(known), known.to_numpy(float)[labels == 0], people[labels == 0])


def cohort_norms(cohort: Cohort) -> NormativeData:
    """Keep a cohort's healthy eyes, with their ages."""
    healthy = cohort.select(cohort.table["label"] == 0)
    rims = rim_table(healthy).join(healthy.table.filter(["age"]))
    return normative_data(rims, healthy.table["label"], healthy.table["patient"])
