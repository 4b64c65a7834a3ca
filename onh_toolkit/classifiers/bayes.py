"""The first paper's classifier: one multivariate normal per group, and Bayes' rule."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtri, expit
from sklearn.base import clone

from onh_toolkit import published as paper
from onh_toolkit.classifiers.base import (
    TABLE_STATE,
    TableClassifier,
    prior_log_odds,
    within_votes,
)
from onh_toolkit.errors import ModelError
from onh_toolkit.gate.device import Device
from onh_toolkit.people import labels_and_people
from onh_toolkit.scan import Array
from onh_toolkit.stored import stored

RULES = ("guarded", "quadratic")
# The quadratic rule fades between the distances that these shares of a group lie beyond.
FADE_TAILS = (1e-2, 1e-5)


@stored("bayes", *TABLE_STATE, "means_", "covariances_", "pooling_")
class BayesClassifier(TableClassifier):
    """P(glaucoma) from columns of a table of measures.

    features: any columns; by default the paper's c, d, z500, grT, fp, fR and r0.
    prior: the probability of glaucoma before the eye is seen.
    rule: "quadratic" is the paper's, which calls a very damaged eye normal because the normal
        group has the wider spread. "guarded" agrees with it near the groups and mends that.
    any_device: score eyes of another modality or pixel size than the training eyes'.

    >>> eye = paper.MEASURES[["glaucoma_mean"]].T
    >>> BayesClassifier.published().predict(eye)
    array([1])
    """

    title = "Bayes classifier"
    explains = True
    default_features = ("c", "d", "z500", "grT", "fp", "fR", "r0")

    def __init__(
        self,
        features: Sequence[str] | None = None,
        prior: float = 0.5,
        rule: str = "guarded",
        any_device: bool = False,
    ) -> None:
        self.features = features
        self.prior = prior
        self.rule = rule
        self.any_device = any_device

    @classmethod
    def published(cls, **settings: Any) -> Self:
        """The classifier that the paper's tables determine. It holds for HRT images only."""
        model = cls(**settings)
        names = model.features_ = model._wanted()
        if not set(names) <= set(cls.default_features):
            raise ModelError(f"the paper's tables cover only {', '.join(cls.default_features)}")
        table = paper.MEASURES.loc[names]
        means = model.means_ = table[["normal_mean", "glaucoma_mean"]].to_numpy().T
        sds = table[["normal_sd", "glaucoma_sd"]].to_numpy().T
        # The printed correlations pool both groups: take out the part between them.
        half = (means[1] - means[0]) / 2
        within_sd = np.sqrt((sds**2).mean(axis=0))
        total_sd = np.hypot(within_sd, half)
        total = paper.CORRELATIONS.loc[names, names].to_numpy() * np.outer(total_sd, total_sd)
        correlation = (total - np.outer(half, half)) / np.outer(within_sd, within_sd)
        model.covariances_ = correlation * sds[:, :, None] * sds[:, None, :]
        model.pooling_ = 0.0
        model.device_ = Device("hrt", paper.PIXEL_MM)
        return model

    def explain(self, X: Any) -> pd.DataFrame:
        """Each feature's share of each eye's log-odds. With `prior`, a row sums to the log-odds."""
        result, values, usable = self._screen(X)
        shares = np.full(values.shape, np.nan)
        shares[usable] = self._shares(values[usable])
        table = pd.DataFrame(shares, result.index, self.features_)
        return table.assign(prior=np.where(usable, prior_log_odds(self.prior), np.nan))

    def leave_one_out(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> pd.DataFrame:
        """The score table, each eye scored by a model trained without it, or without its group."""
        model = clone(self).fit(X, y)
        result, values, usable = model._screen(X)
        labels, people = labels_and_people(y, groups, result.index)
        labels = np.where(usable, labels, -1)
        scores = np.full(len(values), np.nan)
        for person in np.unique(people[usable]):
            others, own = (people != person) & (labels >= 0), (people == person) & usable
            model._learn(values[others], labels[others])
            scores[own] = model._score(values[own])
        return result.assign(score=scores)

    def _learn(self, values: Array, labels: Array) -> None:
        groups = [values[labels == label] for label in (0, 1)]
        if (fewest := min(map(len, groups))) <= values.shape[1]:
            raise ModelError(
                f"too few eyes: {values.shape[1]} features need at least {values.shape[1] + 1} "
                f"in each group, but one has {fewest}"
            )
        if (constant := np.ptp(values, axis=0) == 0).any():
            raise ModelError(f"{', '.join(np.array(self.features_)[constant])} is constant")
        self.means_ = np.array([group.mean(axis=0) for group in groups])
        # The trace of ridge keeps features that repeat one another from being singular.
        ridge = np.diag(values.var(axis=0)) * 1e-9
        own = self.covariances_ = np.array([np.cov(group.T) + ridge for group in groups])
        self.pooling_ = 0.0
        if self.rule == "guarded":
            # On groups that are far from Gaussian, a shared covariance can fit even the training
            # eyes' labels better. Only then is the paper's rule left.
            weights, errors = 1 / np.bincount(labels)[labels], {}
            for pooling in (0.0, 0.5, 1.0):
                self.covariances_ = own + pooling * (own.mean(axis=0) - own)
                errors[pooling] = weights @ (expit(self._shares(values).sum(axis=1)) - labels) ** 2
            self.pooling_ = min(errors, key=errors.__getitem__)
            self.covariances_ = own + self.pooling_ * (own.mean(axis=0) - own)

    def _score(self, values: Array) -> Array:
        return expit(self._shares(values).sum(axis=1) + prior_log_odds(self.prior))

    def _shares(self, values: Array) -> Array:
        """The log-likelihood ratio, split among the features."""
        if self.rule not in RULES:
            raise ModelError(f"the rule must be one of {', '.join(RULES)}, not {self.rule!r}")
        (near_normal, normal), (near_glaucoma, glaucoma) = (
            _log_density_shares(values - mean, covariance)
            for mean, covariance in zip(self.means_, self.covariances_, strict=True)
        )
        shares = glaucoma - normal
        if self.rule == "quadratic":
            return shares
        offsets, gap = values - self.means_.mean(axis=0), self.means_[1] - self.means_[0]
        linear = offsets * gap / np.diagonal(self.covariances_.mean(axis=0))
        distance = np.minimum(near_normal, near_glaucoma)
        fade = np.interp(distance, chdtri(len(gap), FADE_TAILS), [0, 1])[:, None]
        shares = (1 - fade) * shares + fade * linear
        total = shares.sum(axis=1)
        excess = within_votes(total, values, self.means_) - total
        weights = np.abs(shares) + 1e-12
        return shares + excess[:, None] * weights / weights.sum(axis=1, keepdims=True)


def _log_density_shares(offsets: Array, covariance: Array) -> tuple[Array, Array]:
    """The squared Mahalanobis distance, and the log density split among the features.

    Symmetric whitening keeps each whitened axis as near to its own feature as any can be.
    """
    sd = np.sqrt(np.diagonal(covariance))
    variances, axes = np.linalg.eigh(covariance / np.outer(sd, sd))
    squares = ((offsets / sd) @ (axes / np.sqrt(variances)) @ axes.T) ** 2
    return squares.sum(axis=1), -squares / 2 - np.log(sd) - axes**2 @ np.log(variances) / 2
