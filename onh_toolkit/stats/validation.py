"""One cross-validation for any classifier: a person's eyes are never on both sides of a split."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter
from tqdm.auto import tqdm

from onh_toolkit.batch import one_thread
from onh_toolkit.classifiers.base import require_both_groups
from onh_toolkit.classifiers.columns import Foreign
from onh_toolkit.classifiers.saving import from_bytes, to_bytes
from onh_toolkit.cohort import Cohort
from onh_toolkit.errors import ModelError, OnhError
from onh_toolkit.io import cache
from onh_toolkit.io.sources import LazyScans
from onh_toolkit.scan import Array
from onh_toolkit.stats.inference import number_people
from onh_toolkit.stats.resampling import strata
from onh_toolkit.stats.roc import ROC, roc_analysis


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """scores: a row an eye: score, status, reason, patient, label, and the fold that held it out.
    models: the fitted model of each fold.
    """

    scores: pd.DataFrame
    models: tuple[Any, ...]

    def model_for(self, id: str) -> Any:
        """The model that scored this eye, which never saw that person."""
        if id not in self.scores.index:
            raise OnhError(f"there is no eye {id!r}")
        return self.models[self.scores.at[id, "fold"]]

    def roc(self, **options: Any) -> ROC:
        """`roc_analysis` of the scores, by patient."""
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

    folds: None leaves out one person at a time.
    test: a cohort of other people to score instead, after training once on all of `cohort`.
    features: the columns to use. A scikit-learn classifier gets every measure of shape by default.

    Our own classifiers' folds are cached. Inside `joblib.parallel_config`, folds run in parallel.
    """
    if test is None:
        fold = assign_folds(cohort.table, folds, seed)
        return _validate(model, features, cohort, cohort, fold, progress)
    if shared := sorted(set(cohort.table["patient"]) & set(test.table["patient"])):
        raise OnhError(
            f"{len(shared)} patients, such as {shared[0]!r}, are in both cohorts; leave them "
            "out of one, or rename them if they are different people"
        )
    return _validate(model, features, cohort, test, None, progress)


def resubstitute(model: Any, cohort: Cohort, features: Sequence[str] | None = None) -> Validation:
    """Train on every eye and score the same eyes. This flatters: show it beside left-out scores."""
    return _validate(model, features, cohort, cohort, None, False)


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


def _validate(
    model: Any,
    features: Sequence[str] | None,
    cohort: Cohort,
    test: Cohort,
    fold: Array | None,
    progress: bool,
) -> Validation:
    """With no folds, one model learns from all of `cohort` and scores all of `test`."""
    eyes = cohort.table[["patient", "label"]]
    require_both_groups(eyes["label"].to_numpy())
    title = f"Validating {getattr(model, 'title', type(model).__name__)}"
    if not hasattr(model, "score_table"):
        model = Foreign(model, features)
    elif features is not None:
        model = clone(model).set_params(features=features)
    X = model.inputs(cohort)
    X_test = X if test is cohort else model.inputs(test)
    scored_in = np.zeros(len(test), int) if fold is None else fold
    withheld_from = np.full(len(cohort), -1) if fold is None else fold
    held = [np.flatnonzero(scored_in == k) for k in range(scored_in.max() + 1)]
    key = _key(model, X, X_test, eyes.assign(fold=withheld_from))
    jobs = (
        joblib.delayed(_fold)(
            model,
            _take(X, np.flatnonzero(withheld_from != k)),
            eyes[withheld_from != k],
            _take(X_test, rows),
            key and f"{key} {k}",
        )
        for k, rows in enumerate(held)
    )
    results = joblib.Parallel(return_as="generator", max_nbytes=None)(jobs)
    quiet = None if progress else True  # None: quiet unless someone is watching
    shown = tqdm(results, title, len(held), False, unit="fold", delay=0.5, disable=quiet)
    models, tables = zip(*shown, strict=True)
    scores = pd.concat(tables).iloc[np.argsort(np.concatenate(held))].set_axis(test.table.index)
    if scores["score"].isna().all():
        raise ModelError(f"no eye could be scored: {scores['reason'].mode()[0]}")
    return Validation(
        scores.assign(**test.table[["patient", "label"]], fold=scored_in),
        tuple(each.estimator_ if isinstance(each, Foreign) else each for each in models),
    )


def _take(X: Any, rows: Array) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def _key(model: Any, *inputs: Any) -> str | None:
    """A digest of all that determines the folds; None where some code or scan has no digest."""
    settings = {"": model, **model.get_params()}
    plain = (str, int, float, list, tuple, type(None))
    if not all(
        isinstance(value, plain) or type(value).__module__.startswith("onh_toolkit.")
        for value in settings.values()
    ):
        return None
    parts: list[Any] = [type(model).__qualname__, repr(model.get_params())]
    for X in inputs:
        if isinstance(X, LazyScans):
            parts += [*X.ids, *(source.key() for source in X.sources)]
        else:
            table = pd.DataFrame(X)
            parts += [*table.columns, joblib.hash(pd.util.hash_pandas_object(table).to_numpy())]
    return None if None in parts else cache.key(*map(str, parts))


def _fold(
    model: Any, X: Any, eyes: pd.DataFrame, held: Any, key: str | None
) -> tuple[Any, pd.DataFrame]:
    keys = [cache.key(key, part) for part in ("model", "scores")] if key else []
    stored = [content for content in map(cache.read, keys) if content]
    if len(stored) == 2:
        return from_bytes(stored[0]), pd.DataFrame(json.loads(stored[1]))
    groups = {"groups": eyes["patient"].to_numpy()} if has_fit_parameter(model, "groups") else {}
    with one_thread():  # so that the rounding is the same in a worker and outside one
        fitted = clone(model).fit(X, eyes["label"].to_numpy(), **groups)
        try:
            scores = fitted.score_table(held).to_dict("list")
        except ModelError as error:  # a small fold may hold only eyes from another device
            refusal = {"score": np.nan, "status": "refused", "reason": str(error)}
            scores = {column: [value] * len(held) for column, value in refusal.items()}
    if keys:
        cache.write(keys[0], to_bytes(fitted))
        cache.write(keys[1], json.dumps(scores).encode())
    return fitted, pd.DataFrame(scores)
