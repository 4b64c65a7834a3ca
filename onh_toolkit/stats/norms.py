"""Percentiles and limits from healthy eyes. No eye is judged by its own person's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from onh_toolkit.cohort.people import labels_and_people
from onh_toolkit.eye.topography import Array

COVARIATES = ["age", "bmo_area"]
MIN_HEALTHY = 10  # other people
LIMITS = (5.0, 1.0)  # borderline under the first percentile, and outside limits under the second


@dataclass(frozen=True, eq=False)
class NormativeData:
    """The healthy eyes that new ones are placed among. It keeps their values, and no id.

    values: (eyes, `columns`), with any `COVARIATES` among them. people: each eye's, as a number.
    """

    columns: Sequence[str]
    values: Array
    people: Array

    def percentiles(self, eyes: pd.DataFrame) -> pd.DataFrame:
        """Place new eyes from 0 to 100, in each measure that they share with the healthy ones."""
        return percentiles(*self._with(eyes))[-len(eyes) :].set_axis(eyes.index)

    def limits(self, eye: pd.DataFrame) -> pd.DataFrame:
        """Give one new eye's expected value and its `LIMITS`, by percentile and measure."""
        joined = self._with(eye)
        expected, spread, freedom = predictions(*joined)[:, -1]
        rows = {each: expected + spread * stdtrit(freedom, each / 100) for each in (50, *LIMITS)}
        return pd.DataFrame(rows, joined[0].columns).T

    def _with(self, eyes: pd.DataFrame) -> tuple[pd.DataFrame, Array, Array, pd.DataFrame]:
        healthy = pd.DataFrame(self.values, columns=self.columns).filter(list(eyes))
        both = pd.concat([healthy, eyes[list(healthy)].astype(float)], ignore_index=True)
        labels = np.r_[np.zeros(len(healthy), int), np.full(len(eyes), -1)]
        people = np.r_[self.people + 1, np.zeros(len(eyes), int)]
        covariates = both.filter(COVARIATES)
        return both.drop(columns=list(covariates)), labels, people, covariates


def percentiles(
    measures: pd.DataFrame,
    labels: ArrayLike,
    patients: ArrayLike | None = None,
    covariates: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Place each eye among the healthy eyes of other people, of like age and disc size.

    Each measure is regressed on the covariates in the healthy eyes, where every person has the
    same weight. The percentile is that of Student's prediction interval.

    Parameters
    ----------
    measures : DataFrame
        A row a scan, such as columns of `measure_layers`.
    labels : array (scans,)
        0 for a healthy eye. Eyes with glaucoma (1) or no diagnosis (-1) set no limit.
    patients : array (scans,), optional
        Who each scan is of. By default, each is of another person.
    covariates : DataFrame, optional
        Such as `age` and `bmo_area`. Each eye is adjusted for those that it has, and that half
        of the healthy eyes have.

    Returns
    -------
    DataFrame
        Like `measures`, from 0 to 100. NaN with under 10 other healthy people.

    Examples
    --------
    >>> rim = pd.DataFrame({"mrw": [*np.linspace(0.25, 0.35, 21), 0.3, 0.2]})
    >>> percentiles(rim, [0] * 21 + [1, 1])["mrw"].round().tail(2).tolist()
    [50.0, 0.0]
    """
    expected, spread, freedom = predictions(measures, labels, patients, covariates)
    return 100 * stdtr(freedom, (measures.astype(float) - expected) / spread)


def predictions(
    measures: pd.DataFrame,
    labels: ArrayLike,
    patients: ArrayLike | None,
    covariates: pd.DataFrame | None,
) -> Array:
    """Predict each value in health: (3, scans, measures) of mean, SD and degrees of freedom."""
    labels, people = labels_and_people(labels, patients, measures.index)
    healthy = labels == 0
    known = np.empty((len(measures), 0))
    if covariates is not None:
        known = covariates.reindex(measures.index).to_numpy(float)
        known = known[:, 2 * np.isfinite(known[healthy]).sum(axis=0) >= max(healthy.sum(), 1)]
    result = np.full((3, *measures.shape), np.nan)
    patterns = np.isfinite(known)
    # The eyes that the fullest model cannot place fall to those with fewer covariates.
    for used in sorted({*map(tuple, patterns), (False,) * known.shape[1]}, key=sum, reverse=True):
        design = np.column_stack([np.ones(len(known)), known[:, np.array(used, bool)]])
        for column, placed in zip(measures.to_numpy(float).T, result.T, strict=True):
            rows = np.isfinite(design).all(axis=1) & np.isfinite(column)
            if np.isnan(placed[rows]).any():
                found = _out_of_fold(design[rows], column[rows], healthy[rows], people[rows])
                placed[rows] = np.where(np.isnan(placed[rows]), found, placed[rows])
    return result


def grades(percentiles: pd.DataFrame) -> pd.DataFrame:
    """Grade percentiles as devices do: 0 within limits, 1 under the 5th, 2 under the 1st.

    Examples
    --------
    >>> grades(pd.DataFrame({"mrw": [40, 3, 0.2, np.nan]}))["mrw"].tolist()
    [0.0, 1.0, 2.0, nan]
    """
    borderline, outside = (percentiles.lt(limit).astype(float) for limit in LIMITS)
    return (borderline + outside).where(percentiles.notna())


def _out_of_fold(design: Array, values: Array, healthy: Array, people: Array) -> Array:
    """Give `predictions` as (scans, 3), with each person's own eyes taken out of the sums."""
    _, person = np.unique(people, return_inverse=True)
    eyes = np.bincount(person, healthy)
    others = np.count_nonzero(eyes) - (eyes > 0)
    if others.max() < MIN_HEALTHY:
        return np.full((len(values), 3), np.nan)
    rows = np.column_stack([design, values])
    rows[:, 1:] -= rows[healthy, 1:].mean(axis=0)
    weights = healthy / np.maximum(eyes[person], 1)
    own = np.zeros((len(eyes), rows.shape[1], rows.shape[1]))
    np.add.at(own, person, np.einsum("n,ni,nj->nij", weights, rows, rows))
    sums = own.sum(axis=0) - own
    inverse = np.linalg.pinv(sums[:, :-1, :-1], hermitian=True, rtol=1e-10)
    slopes = np.einsum("pij,pj->pi", inverse, sums[:, :-1, -1])
    freedom = others - np.einsum("pij,pji->p", inverse, sums[:, :-1, :-1]).round()
    squares = sums[:, -1, -1] - np.sum(slopes * sums[:, :-1, -1], axis=1)
    variance = np.maximum(squares, 1e-30) / np.maximum(freedom, 1)
    at = rows[:, :-1]
    leverage = np.einsum("ni,nij,nj->n", at, inverse[person], at)
    residual = rows[:, -1] - np.sum(at * slopes[person], axis=1)
    found = [values - residual, np.sqrt(variance[person] * (1 + leverage)), freedom[person]]
    return np.where(others[person] >= MIN_HEALTHY, found, np.nan).T
