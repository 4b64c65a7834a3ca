"""Grading in the style of the Moorfields regression analysis, refitted on normal eyes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, stdtrit

from onh_toolkit.classifiers.base import TableClassifier, feature_values
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import beside_users, disc_measure, measure_disc
from onh_toolkit.cohort.people import labels_and_people
from onh_toolkit.cohort.scans import LazyScans, ScanMeasure
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.finder import TYPICAL_RADIUS_MM
from onh_toolkit.eye.topography import SECTORS, Array
from onh_toolkit.gate.device import Device, site_columns

REGIONS = {"disc": "rim_area", **{sector: f"rim_area_{sector}" for sector in SECTORS}}
LIMITS = np.array([0.05, 0.001])  # the shares of normal eyes below the two limits
OUTSIDE = np.log(9)  # the log-odds at the outer limit; the inner one is at 0
MIN_NORMALS = 10
RIM_FLOOR = 0.01  # mm² added to every rim area, so that a sector with no rim has a logarithm
MIN_SPREAD = 0.01


@dataclass(frozen=True)
class Norms:
    """Log rim area in normal eyes, as lines on the covariates: (1 + covariates, regions)."""

    mean: Array  # of the covariates
    centre: Array
    spread: Array
    leverage: Array
    freedom: int

    @classmethod
    def of(cls, covariates: Array, log_rim: Array, regression: str) -> Self:
        mean = covariates.mean(axis=0)
        design = _design(covariates, mean)
        inverse = np.linalg.pinv(design, rcond=1e-8)  # a fixed circle's area never varies
        freedom = len(design) - round(np.trace(inverse @ design))
        centre = inverse @ log_rim
        spread = np.zeros_like(centre)
        spread[0] = np.sqrt(np.sum((log_rim - design @ centre) ** 2, axis=0) / freedom)
        if regression == "quantile":
            # No cohort shows its own 0.1% line: that limit keeps its normal ratio to the 5% one.
            centre, low = (_quantile_lines(design, log_rim, q) for q in (0.5, LIMITS[0]))
            spread = (low - centre) / stdtrit(freedom, LIMITS[0])
        return cls(mean, centre, spread, inverse @ inverse.T, freedom)

    def log_odds(self, covariates: Array, log_rim: Array) -> Array:
        """Score (eyes, regions): 0 at the 95% prediction limit and `OUTSIDE` at the 99.9% one."""
        design = _design(covariates, self.mean)
        uncertain = np.sqrt(1 + np.sum(design @ self.leverage * design, axis=1, keepdims=True))
        # Quantile lines can meet, and then every eye would be far outside them.
        least = np.maximum(self.spread[0] / 2, MIN_SPREAD)
        t = (log_rim - design @ self.centre) / (np.maximum(design @ self.spread, least) * uncertain)
        inner, outer = stdtrit(self.freedom, LIMITS)
        return OUTSIDE * (t - inner) / (outer - inner)


@dataclass(eq=False, repr=False)
class MRAClassifier(TableClassifier):
    """Is the rim smaller than in normal eyes of this disc size and age, anywhere?

    The worst region decides. The score is 0.5 where it becomes borderline and 0.9 where it falls
    outside limits: it ranks eyes, and is not a calibrated probability.

    Parameters
    ----------
    regression : {"linear", "quantile"}
        Quantile limits can widen with disc size, but need several hundred normal eyes.
    circle_mm : float, optional
        The radius of a circle about mid-image to use in place of every outline.
    any_device : bool
        Whether to score scans of another modality or pixel size than those it learnt from.

    Examples
    --------
    >>> areas = np.random.default_rng(0).normal(0.3, 0.02, (20, 8))
    >>> eyes = pd.DataFrame(areas, columns=MRAClassifier.default_features)
    >>> model = MRAClassifier().fit(eyes, np.zeros(20))
    >>> model.score_table(eyes[:1].assign(rim_area_TI=0.1))["grade_TI"].tolist()
    [2.0]
    """

    title = "MRA-style"
    gives_probability = False
    explains = True
    features = None
    default_features = ("disc_area", *REGIONS.values())

    regression: str = "linear"
    circle_mm: float | None = None
    any_device: bool = False

    def inputs(self, cohort: Cohort) -> pd.DataFrame:
        if not len(cohort.scans):
            return beside_users(cohort.table[[]], cohort.table)
        # Not the table's disc_area: rim and disc must come from one outline.
        discs = measure_disc(cohort, circle_mm=self.circle_mm, opening=self._opening)
        return discs.join(cohort.table.filter(["age", *site_columns(cohort.table)]))

    def variants(self, cohort: Cohort) -> dict[str, dict[str, Any]]:
        """Offer a fixed circle in place of the outline, to show what the outline adds."""
        if len(cohort.scans) and self.circle_mm is None:
            return {"fixed circle": {"circle_mm": TYPICAL_RADIUS_MM}}
        return {}

    def scan_measures(self, scans: LazyScans) -> list[ScanMeasure]:
        return [disc_measure(self.circle_mm or TYPICAL_RADIUS_MM)]

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from the normal eyes; from their ages too, if enough of them have one.

        Parameters
        ----------
        X : DataFrame
            `disc_area`, `rim_area` and the six sectors' rim areas in mm², and `age` if known.
        y : array-like (eyes,)
            1 glaucoma, 0 normal, -1 no diagnosis.
        groups : array-like (eyes,), optional
            Each eye's person.

        Returns
        -------
        self
        """
        if self.regression not in ("linear", "quantile"):
            raise ModelError(f"the regression must be linear or quantile, not {self.regression!r}")
        table = self._as_table(X, training=True)
        covariates, log_rim = self._variables(table)
        measured = np.isfinite(covariates[:, 0] + log_rim.sum(axis=1))
        labels, _ = labels_and_people(y, groups, table.index)
        normal = measured & (labels == 0)
        device = Device.of(table, labels, normal, self.any_device, self._wanted())
        if normal.sum() < MIN_NORMALS:
            raise ModelError(
                f"too few normal eyes: the limits need {MIN_NORMALS} with a disc outline, "
                f"but there are {normal.sum()}"
            )
        aged = normal & np.isfinite(covariates[:, 1])
        self.features_, self.device_, self.from_opening_ = self._wanted(), device, True
        self.norms_ = Norms.of(covariates[normal, :1], log_rim[normal], self.regression)
        self.age_norms_ = None
        if aged.sum() >= max(MIN_NORMALS, normal.sum() / 2):
            self.age_norms_ = Norms.of(covariates[aged], log_rim[aged], self.regression)
        return self

    def score_table(self, X: Any) -> pd.DataFrame:
        """Score and grade each eye.

        Parameters
        ----------
        X : DataFrame
            As in `fit`.

        Returns
        -------
        DataFrame
            Score, status, reason, cause, the eye's `grade`, and each region's (`grade_TI`...):
            0 within limits, 1 borderline and 2 outside.
        """
        result, log_odds = self._assess(X)
        grades = np.where(np.isnan(log_odds), np.nan, np.digitize(log_odds, [0, OUTSIDE]))
        return result.assign(
            score=expit(log_odds.max(axis=1)),
            grade=grades.max(axis=1),
            **{f"grade_{region}": grades[:, n] for n, region in enumerate(REGIONS)},
        )

    def explain(self, X: Any) -> pd.DataFrame:
        """Give each region's log-odds: above 0 is borderline, and the greatest is the score's."""
        result, log_odds = self._assess(X)
        return pd.DataFrame(log_odds, result.index, list(REGIONS.values()))

    def _assess(self, X: Any) -> tuple[pd.DataFrame, Array]:
        result, _, usable = self._screen(X)
        covariates, log_rim = self._variables(self._as_table(X))
        log_odds = self.norms_.log_odds(covariates[:, :1], log_rim)
        if self.age_norms_ is not None:
            aged = np.isfinite(covariates[:, 1])
            log_odds[aged] = self.age_norms_.log_odds(covariates[aged], log_rim[aged])
        return result, np.where(usable[:, None], log_odds, np.nan)

    def _variables(self, table: pd.DataFrame) -> tuple[Array, Array]:
        """Take the disc area and age, and the log rim area of each region."""
        areas = feature_values(table, self.default_features)
        if (negative := (areas < 0).any(axis=1)).any():
            raise ModelError(f"the eye {table.index[negative][0]} has a negative area")
        age = feature_values(table.reindex(columns=["age"]), ["age"])
        return np.hstack([areas[:, :1], age]), np.log(areas[:, 1:] + RIM_FLOOR)


def _design(covariates: Array, mean: Array) -> Array:
    return np.insert(covariates - mean, 0, 1, axis=1)


def _quantile_lines(design: Array, log_rim: Array, quantile: float) -> Array:
    from sklearn.linear_model import QuantileRegressor

    line = QuantileRegressor(quantile=quantile, alpha=0, fit_intercept=False)
    return np.column_stack([line.fit(design.round(9), region).coef_ for region in log_rim.T])
