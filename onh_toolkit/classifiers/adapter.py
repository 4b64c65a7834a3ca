"""Any scikit-learn classifier, given this package's protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted

from onh_toolkit.classifiers.base import EyeClassifier, prior_log_odds
from onh_toolkit.classifiers.columns import SURFACE, ColumnClassifier
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.device import Device


@dataclass(eq=False, repr=False)
class SklearnAdapter(ColumnClassifier):
    """Shows the estimator no failed or undiagnosed eye, and moves its scores to the prior.

    A `decision_function` becomes a score that is 0.5 where the function is 0, before that move.
    """

    default_features = SURFACE

    estimator: Any
    features: Sequence[str] | None = None
    prior: float = 0.5
    any_device: bool = False

    @property
    def title(self) -> str:  # type: ignore[override]
        return type(self.estimator).__name__

    @property
    def gives_probability(self) -> bool:  # type: ignore[override]
        return hasattr(self.estimator, "predict_proba")

    def _train(self, values: Array, labels: Array, people: Array) -> None:
        table = pd.DataFrame(values, columns=self.features_)
        inner_folds = type(getattr(self.estimator, "cv", None)).__name__
        groups = {"groups": people} if "Group" in inner_folds else {}
        self.estimator_ = clone(self.estimator).fit(table, labels, **groups)
        self.learnt_prior_ = _learnt_prior(self.estimator_, labels)
        self.slope_ = 1.0
        if not self.gives_probability:  # the move needs the margin's scale in log-odds
            margins = self._margin(values)[:, None]
            line = LogisticRegression(fit_intercept=False).fit(margins, labels)
            self.slope_ = max(line.coef_.item(), 1.0)

    def _score(self, values: Array) -> Array:
        move = prior_log_odds(self.prior) - logit(self.learnt_prior_)
        return expit(self.slope_ * self._margin(values) + move)

    def _margin(self, values: Array) -> Array:
        """Compute a margin that rises with glaucoma, and is 0 where the estimator's call turns."""
        table = pd.DataFrame(values, columns=self.features_)
        if self.gives_probability:
            return logit(self.estimator_.predict_proba(table)[:, 1])
        if hasattr(self.estimator_, "decision_function"):
            return self.estimator_.decision_function(table)
        return 2.0 * self.estimator_.predict(table) - 1


def adapted(model: Any, features: Sequence[str] | None = None) -> Any:
    """Put a scikit-learn classifier in an adapter, and give any classifier these features."""
    if not isinstance(model, EyeClassifier):
        return SklearnAdapter(model, features)
    return model if features is None else clone(model).set_params(features=features)


def as_trained(model: Any) -> Any:
    """Give a trained classifier this package's protocol. Another's scores stay as they are."""
    if not hasattr(model, "fit"):
        raise ModelError(f"{model!r} is no classifier: open a model's file with load_model")
    check_is_fitted(model)
    if isinstance(model, EyeClassifier):
        return model
    if not hasattr(model, "feature_names_in_"):
        raise ModelError("train the model on a DataFrame, so that its features have names")
    adapter = SklearnAdapter(model, list(model.feature_names_in_))
    adapter.features_, adapter.estimator_ = adapter._wanted(), model
    adapter.device_, adapter.learnt_prior_, adapter.slope_ = Device(), adapter.prior, 1.0
    return adapter


def _learnt_prior(estimator: Any, labels: Array) -> float:
    """Find the share of glaucoma that an estimator assumes: by default, the training eyes'."""
    chosen = getattr(estimator, "best_estimator_", estimator)
    for name, value in chosen.get_params().items():
        if value is None:
            continue
        if name.endswith(("priors", "class_prior")):
            return float(value[1] / np.sum(value))
        if name.endswith("class_weight"):
            weights = compute_sample_weight("balanced" if isinstance(value, str) else value, labels)
            return float(np.average(labels, weights=weights))
    return float(labels.mean())
