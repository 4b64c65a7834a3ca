"""One cross-validation for any classifier: a person's eyes are never on both sides of a split."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from onh_toolkit.classifiers.adapter import SklearnAdapter, adapted
from onh_toolkit.classifiers.base import require_both_groups
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import rim_table
from onh_toolkit.cohort.people import number_people
from onh_toolkit.errors import ModelError, OnhError, attempt
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Outcome, Status
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.device import UNJUDGED
from onh_toolkit.stats.resampling import strata
from onh_toolkit.stats.roc import ROC, roc_analysis

MAX_EYES_FOR_PARALLEL_FOLDS = 1200  # each worker holds a fold's training images: up to 1.3 GB


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """Scores of eyes that were left out of training.

    Attributes
    ----------
    scores : DataFrame
        A row an eye: the model's score table, `patient`, `label`, and the `fold` that held it out.
    classifiers : tuple
        The trained classifier of each fold. A scikit-learn one is still in its adapter.
    """

    scores: pd.DataFrame
    classifiers: tuple[Any, ...]

    @property
    def models(self) -> tuple[Any, ...]:
        """The trained model of each fold, of the class that was given."""
        return tuple(c.estimator_ if isinstance(c, SklearnAdapter) else c for c in self.classifiers)

    def model_for(self, id: str) -> Any:
        """Give the model that scored this eye, which never saw that person."""
        return self.models[self.fold_of(id)]

    def fold_of(self, id: str) -> int:
        """Give the fold that held this eye out."""
        if id not in self.scores.index:
            raise OnhError(f"there is no eye {id!r}")
        return int(self.scores.at[id, "fold"])

    def roc(self, **options: Any) -> ROC:
        """Run `roc_analysis` on the scores, by patient, with any of its options."""
        eyes = self.scores
        return roc_analysis(eyes["label"], eyes["score"], eyes["patient"], **options)

    def __repr__(self) -> str:
        return repr(self.scores)

    def _repr_html_(self) -> str:
        return self.scores.to_html(max_rows=10)


def cross_validate(
    model: Any,
    cohort: Cohort,
    folds: int | None = 10,
    seed: int = 0,
    *,
    test: Cohort | None = None,
    features: Sequence[str] | None = None,
    progress: bool = True,
) -> Validation:
    """Score every eye, undiagnosed ones too, with a copy of the model that never saw its person.

    Parameters
    ----------
    model : classifier
        One of this package's, or any of scikit-learn's. The scores of the latter are moved to a
        prior of 0.5 like ours, so that 0.5 is the threshold for all.
    cohort : Cohort
    folds : int or None, default 10
        None leaves out one person at a time.
    seed : int, default 0
        Deals the people into the folds.
    test : Cohort, optional
        Other people to score instead, after training once on all of `cohort`.
    features : sequence of str, optional
        The columns to use. By default a scikit-learn classifier gets every measure of shape.
    progress : bool, default True

    Returns
    -------
    Validation

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> result = cross_validate(onh.BayesClassifier(), onh.load_cohort("demo"), folds=5)
    >>> len(result.scores), len(result.models)
    (278, 5)
    """
    if test is cohort:
        cohort.require_distinct(test)
    return validate(adapted(model, features), cohort, test, folds, seed, progress)


def resubstitute(model: Any, cohort: Cohort, features: Sequence[str] | None = None) -> Validation:
    """Train on every eye and score the same eyes. This flatters: show it beside left-out scores.

    Parameters
    ----------
    model, cohort, features
        As for `cross_validate`.

    Returns
    -------
    Validation
        With one model.
    """
    return validate(adapted(model, features), cohort, cohort, None, 0, progress=False)


def apply_trained(model: Any, cohort: Cohort) -> Validation:
    """Score a cohort with a model as it is. People whom it has learnt from get the label -1."""
    scores = model.score_table(model.inputs(cohort)).set_axis(cohort.table.index)
    eyes, learnt = cohort.table[["patient", "label"]], cohort.trained_on(model.device_)
    seen = eyes["patient"].isin(eyes["patient"][learnt.fillna(False)])
    eyes = eyes.assign(
        label=eyes["label"].mask(seen, -1), fold=0, trained_on=learnt.mask(seen, True)
    )
    return Validation(scores.assign(**eyes), (model,))


def add_rim(model: Any, shape: Validation, cohort: Cohort, test: Cohort | None) -> Validation:
    """Validate a `ShapeRimClassifier` on SAS's trained folds, so that SAS is not trained twice."""
    eyes, fold = cohort.table, shape.scores["fold"].to_numpy()
    rims, judged = rim_table(cohort), cohort if test is None else test
    judged_rims = rims if judged is cohort else rim_table(judged)
    classifiers, tables = [], []
    for number, sas in enumerate(shape.classifiers):
        train, held = fold != number if test is None else slice(None), fold == number
        labels, people = eyes["label"][train], eyes["patient"][train]
        classifiers.append(clone(model).extend(sas, rims[train], labels, people))
        tables.append(classifiers[-1].combined(shape.scores[held], judged_rims[held]))
    return _gathered(classifiers, tables, fold, judged, test is None)


def assign_folds(eyes: pd.DataFrame, folds: int | None = 10, seed: int = 0) -> Array:
    """Deal the people into folds by diagnosis, whatever the order of the rows."""
    if folds is not None and folds < 2:
        raise OnhError(f"cross-validation needs at least 2 folds, not {folds}")
    require_both_groups(eyes["label"].to_numpy())
    people = number_people(eyes["patient"], len(eyes))
    stratum = strata(eyes["label"].to_numpy(), people)
    order = np.lexsort((np.random.default_rng(seed).random(len(stratum)), -stratum))
    diagnosed = np.count_nonzero(stratum)
    return np.argsort(order)[people] % min(folds or diagnosed, diagnosed)


def take(X: Any, rows: Any) -> Any:
    """Take rows of a table or of scans, by position."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def validate(
    model: Any,
    cohort: Cohort,
    test: Cohort | None,
    folds: int | None,
    seed: int,
    progress: bool = True,
    keep_models: bool = True,
) -> Validation:
    """Train a copy of the model for each fold, or one for all of `test`, and gather the scores."""
    eyes, judged = cohort.table[["patient", "label"]], cohort if test is None else test
    require_both_groups(eyes["label"].to_numpy())
    X = model.inputs(cohort)
    if model.reads_images:  # here, or each worker would prepare them all for itself
        deque(X.records(*model.scan_measures(X), progress=progress), 0)
    if test is not cohort:
        cohort.require_distinct(test)
    X_test = X if judged is cohort else model.inputs(judged)
    fold = assign_folds(eyes, folds, seed) if test is None else np.zeros(len(judged), int)
    calls = []
    for number in range(fold.max() + 1):
        train = np.flatnonzero(fold != number) if test is None else np.arange(len(eyes))
        held = np.flatnonzero(fold == number)
        calls.append(partial(_fold, model, X, eyes, X_test, train, held, keep_models))
    # Scans that are in memory would be copied to a worker for every fold.
    in_memory = any(isinstance(source.origin, Scan) for source in cohort.scans.sources)
    share = not in_memory and len(eyes) <= MAX_EYES_FOR_PARALLEL_FOLDS
    results = cohort.cache.results(calls, f"Validating {model.title}", progress, share)
    classifiers, tables = zip(*results, strict=True)
    return _gathered(classifiers, tables, fold, judged, test is None)


def _gathered(
    classifiers: Sequence[Any], tables: Sequence[Any], fold: Array, judged: Cohort, in_folds: bool
) -> Validation:
    """Put the folds' score tables together, in the order of the cohort."""
    order = np.argsort(np.argsort(fold, kind="stable"))
    scores = pd.concat(tables).iloc[order].set_axis(judged.table.index)
    if in_folds:  # a fold may be small, but training has judged all the eyes together
        scores["reason"] = scores["reason"].str.removesuffix(UNJUDGED).str.removesuffix("; ")
    if scores["score"].isna().all():
        raise ModelError(f"no eye could be scored: {scores['reason'].mode()[0]}")
    scores = scores.assign(**judged.table[["patient", "label"]], fold=fold)
    return Validation(scores, tuple(classifiers))


def _fold(
    model: Any, X: Any, eyes: pd.DataFrame, X_test: Any, train: Array, held: Array, keep: bool
) -> tuple[Any, pd.DataFrame]:
    labels, people = eyes["label"].to_numpy()[train], eyes["patient"].to_numpy()[train]
    fitted = clone(model).fit(take(X, train), labels, groups=people)
    scores = attempt(fitted.score_table, take(X_test, held))
    if isinstance(scores, Outcome):  # a small fold may hold only eyes from another device
        if scores.status != Status.REFUSED:
            raise OnhError(scores.reason)
        scores = pd.DataFrame({"score": np.nan, **scores.row}, held)
    return fitted if keep else None, scores
