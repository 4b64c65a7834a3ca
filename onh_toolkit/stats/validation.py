"""One cross-validation for any classifier: a person's eyes are never on both sides of a split."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

from onh_toolkit.classifiers.adapter import SklearnAdapter, adapted
from onh_toolkit.classifiers.base import require_both_groups
from onh_toolkit.cohort import jobs
from onh_toolkit.cohort.people import number_people
from onh_toolkit.cohort.scans import Cache, CohortLike, LazyScans, LoadedSource
from onh_toolkit.errors import ModelError, OnhError
from onh_toolkit.eye.measures import declared
from onh_toolkit.eye.scan import Array
from onh_toolkit.eye.status import Cause, Outcome, Status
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
        """The model that scored this eye, which never saw that person."""
        return self.models[self.fold_of(id)]

    def fold_of(self, id: str) -> int:
        """The fold that held this eye out."""
        if id not in self.scores.index:
            raise OnhError(f"there is no eye {id!r}")
        return int(self.scores.at[id, "fold"])

    def roc(self, **options: Any) -> ROC:
        """`roc_analysis` of the scores, by patient, with any of its options."""
        eyes = self.scores
        return roc_analysis(eyes["label"], eyes["score"], eyes["patient"], **options)

    def __repr__(self) -> str:
        return repr(self.scores)

    def _repr_html_(self) -> str:
        return self.scores.to_html(max_rows=10)


def cross_validate(
    model: Any,
    cohort: CohortLike,
    folds: int | None = 10,
    seed: int = 0,
    *,
    test: CohortLike | None = None,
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
    cohort.require_distinct(test)
    fold = assign_folds(cohort.table, folds, seed) if test is None else None
    return begin_validation(adapted(model, features), cohort, test, fold, progress)()


def resubstitute(
    model: Any, cohort: CohortLike, features: Sequence[str] | None = None
) -> Validation:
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
    return begin_validation(adapted(model, features), cohort, None, None, False)()


def assign_folds(eyes: pd.DataFrame, folds: int | None = 10, seed: int = 0) -> Array:
    """Each eye's fold. People are dealt out by diagnosis, whatever the order of the rows."""
    if folds is not None and folds < 2:
        raise OnhError(f"cross-validation needs at least 2 folds, not {folds}")
    require_both_groups(eyes["label"].to_numpy())
    people = number_people(eyes["patient"], len(eyes))
    stratum = strata(eyes["label"].to_numpy(), people)
    order = np.lexsort((np.random.default_rng(seed).random(len(stratum)), -stratum))
    diagnosed = np.count_nonzero(stratum)
    return np.argsort(order)[people] % min(folds or diagnosed, diagnosed)


def take(X: Any, rows: Any) -> Any:
    """Rows of a table or of scans, by position."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def begin_validation(
    model: Any,
    cohort: CohortLike,
    test: CohortLike | None,
    fold: Array | None,
    progress: bool = True,
    ahead: bool = False,
    keep_models: bool = True,
) -> Callable[[], Validation]:
    """The function that gives a validation. With `ahead`, workers begin before it is called.

    With no folds, one model learns from all of `cohort` and scores all of it, or of `test`.
    """
    test = cohort if test is None else test
    eyes = cohort.table[["patient", "label"]]
    require_both_groups(eyes["label"].to_numpy())
    X = model.inputs(cohort)
    if model.reads_images:  # or each worker would prepare them all for itself
        X.prefetch(model.steps(X))
    X_test = X if test is cohort else model.inputs(test)
    scored_in = np.zeros(len(test.table), int) if fold is None else fold
    withheld_from = np.full(len(eyes), -1) if fold is None else fold
    held = [np.flatnonzero(scored_in == number) for number in range(scored_in.max() + 1)]
    key = _key(model, X, X_test, eyes.assign(fold=withheld_from))
    cache = cohort.scans.cache if key else None
    one_fold = partial(_fold, model, X, eyes, X_test, cache, keep_models)
    work = [
        partial(one_fold, withheld_from != number, rows, (key, number, keep_models))
        for number, rows in enumerate(held)
    ]
    # Scans that are in memory would be copied to a worker for every fold.
    loaded = any(isinstance(source, LoadedSource) for source in cohort.scans.sources)
    share = not loaded and len(eyes) <= MAX_EYES_FOR_PARALLEL_FOLDS
    results = jobs.start(work, share) if ahead else jobs.run(work, share)
    results = jobs.counted(results, f"Validating {model.title}", len(work), progress)
    return partial(_gathered, results, test.table.assign(fold=scored_in))


def _gathered(results: Iterator[tuple[Any, pd.DataFrame]], eyes: pd.DataFrame) -> Validation:
    classifiers, tables = zip(*results, strict=True)
    by_fold = np.argsort(eyes["fold"].to_numpy(), kind="stable")
    scores = pd.concat(tables).iloc[np.argsort(by_fold)].set_axis(eyes.index)
    if scores["score"].isna().all():
        raise ModelError(f"no eye could be scored: {scores['reason'].mode()[0]}")
    return Validation(scores.assign(**eyes[["patient", "label", "fold"]]), classifiers)


def _key(model: Any, *inputs: Any) -> str | None:
    """A digest of all that determines the folds; None where some code or scan has no digest."""
    plain = (str, int, float, list, tuple, type(None))
    for value in [model, *model.get_params().values()]:
        if not isinstance(value, plain) and not type(value).__module__.startswith("onh_toolkit."):
            return None
    parts: list[Any] = [type(model).__qualname__, repr(model.get_params())]
    for X in inputs:
        if isinstance(X, LazyScans):
            keys = [source.key() for source in X.sources]
            if None in keys:
                return None
            parts.append(repr([*X.ids, *keys]))
        else:
            parts += [repr([*X, declared(X)]), pd.util.hash_pandas_object(X).to_numpy()]
    return joblib.hash(parts)


def _fold(
    model: Any,
    X: Any,
    eyes: pd.DataFrame,
    X_test: Any,
    cache: Cache | None,
    keep_model: bool,
    training: Array,
    held: Array,
    key: Hashable,
) -> tuple[Any, pd.DataFrame]:
    if cache and (known := cache.get(key)):
        return known
    labels, people = eyes["label"].to_numpy()[training], eyes["patient"].to_numpy()[training]
    fitted = clone(model).fit(take(X, np.flatnonzero(training)), labels, groups=people)
    try:
        scores = fitted.score_table(take(X_test, held))
    except ModelError as error:  # a small fold may hold only eyes from another device
        refusal = Outcome(Status.REFUSED, str(error), Cause.OTHER_DEVICE)
        scores = pd.DataFrame({"score": np.nan, **refusal.row}, held)
    result = (fitted if keep_model else None), scores
    if cache:
        cache.put(key, result)
    return result
