"""The first paper's classifier as an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from onh_toolkit import published as paper
from onh_toolkit.classifiers.base import TableClassifier, prior_log_odds
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import feature_table
from onh_toolkit.cohort.people import labels_and_people
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.device import Device
from onh_toolkit.surface.bayes import GaussianGroups, posterior
from onh_toolkit.surface.fit import as_model
from onh_toolkit.surface.guarded import GuardedGroups
from onh_toolkit.surface.models import SWINDALE, SurfaceModel
from onh_toolkit.surface.reference_grid import UNBLURRED

RULES = ("guarded", "quadratic")


@dataclass(eq=False, repr=False)
class BayesClassifier(TableClassifier):
    """P(glaucoma) from columns of a table of measures.

    Its `score_table` also gives each eye's `novelty`: the distance from the nearer group, where
    1 is the limit that 99% of a Gaussian group lie within.

    Parameters
    ----------
    features : sequence of str, optional
        Any columns. By default the surface model's own choice: for the paper's model, c, d, z500,
        grT, fp, fR and r0.
    prior : float, default 0.5
        The probability of glaucoma before the eye is seen.
    rule : {"guarded", "quadratic"}
        "quadratic" is the paper's, which calls a very damaged eye normal because the normal group
        has the wider spread. "guarded" agrees with it near the groups, and is safe far from them.
    any_device : bool, default False
        Score eyes of another modality or pixel size than the training eyes'.
    surface_model : "swindale", "oval" or SurfaceModel
        The model that `inputs` fits to a cohort.
    as_published : bool, default False
        Follow Swindale et al. (2000) exactly: the quadratic rule, on
        ``measure(cohort, as_published=True)``.

    Attributes
    ----------
    means_ : array (2, features)
        Of the normal group, then of the glaucoma group.
    covariances_ : array (2, features, features)
    pooling_ : float
        How far the two covariances were averaged: 0, 0.5 or 1.

    Examples
    --------
    >>> eye = paper.MEASURES[["glaucoma_mean"]].T
    >>> BayesClassifier.published().predict(eye)
    array([1])
    """

    title = "Bayes classifier"
    explains = True
    default_features = SWINDALE.features
    # A model from an older file lacks some of these, and so keeps its scores.
    monotone_ = unblurred_ = own_pixels_ = False

    features: Sequence[str] | None = None
    prior: float = 0.5
    rule: str = "guarded"
    any_device: bool = False
    surface_model: str | SurfaceModel = "swindale"
    as_published: bool = False

    @classmethod
    def published(cls, **settings: Any) -> Self:
        """Rebuild the classifier from the paper's tables. It holds for HRT images only.

        The tables were made without our blur, so it reads the unblurred indices of `measure`.

        Parameters
        ----------
        **settings
            Those of `BayesClassifier`.

        Returns
        -------
        BayesClassifier
            Ready to score.
        """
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
        model.pooling_, model.monotone_, model.unblurred_ = 0.0, True, True
        model.device_, model.own_pixels_ = Device("hrt", paper.PIXEL_MM), True
        return model

    def inputs(self, cohort: Cohort) -> pd.DataFrame:
        # Up to format 2, even `as_published` learnt from indices on the reference grid.
        own_pixels = self.as_published and (self.own_pixels_ or not hasattr(self, "means_"))
        return feature_table(cohort, self._wanted(), self.surface_model, own_pixels, self._opening)

    def score_table(self, X: Any) -> pd.DataFrame:
        result, values, usable = self._screen(X)
        scores, novelty = np.full((2, len(values)), np.nan)
        scores[usable] = self._score(values[usable])
        novelty[usable] = self._groups().novelty(values[usable])
        return result.assign(score=scores, novelty=novelty)

    def explain(self, X: Any) -> pd.DataFrame:
        """Split each eye's log-odds among the features.

        Parameters
        ----------
        X : DataFrame

        Returns
        -------
        DataFrame
            A row an eye, a column a feature, and `prior`. A row sums to the eye's log-odds.
        """
        result, values, usable = self._screen(X)
        shares = np.full(values.shape, np.nan)
        shares[usable] = self._shares(values[usable])
        table = pd.DataFrame(shares, result.index, self.features_)
        return table.assign(prior=np.where(usable, prior_log_odds(self.prior), np.nan))

    def leave_one_out(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> pd.DataFrame:
        """Score each eye with a model that was trained without it.

        Parameters
        ----------
        X, y, groups
            As for `fit`. With `groups`, all of a person's eyes are left out together.

        Returns
        -------
        DataFrame
            As `score_table` gives it.
        """
        model = clone(self).fit(X, y)
        result, values, usable = model._screen(X)
        labels, people = labels_and_people(y, groups, result.index)
        labels = np.where(usable, labels, -1)
        scores, novelty = np.full((2, len(values)), np.nan)
        for person in np.unique(people[usable]):
            others, own = (people != person) & (labels >= 0), (people == person) & usable
            model._learn(values[others], labels[others])
            scores[own] = model._score(values[own])
            novelty[own] = model._groups().novelty(values[own])
        return result.assign(score=scores, novelty=novelty)

    def _wanted(self) -> list[str]:
        if self.features is None:
            return list(as_model(self.surface_model).features)
        return super()._wanted()

    def _as_table(self, X: Any, training: bool = False) -> pd.DataFrame:
        table = super()._as_table(X, training)
        if self.as_published or (self.unblurred_ and not training):
            sharp = {name: column for column, name in UNBLURRED.items() if column in table}
            return table.assign(**{n: table[c].fillna(table[n]) for n, c in sharp.items()})
        return table

    def _learn(self, values: Array, labels: Array) -> None:
        if (fewest := np.bincount(labels, minlength=2).min()) <= values.shape[1]:
            raise ModelError(
                f"too few eyes: {values.shape[1]} features need at least {values.shape[1] + 1} "
                f"in each group, but one has {fewest}"
            )
        if (constant := np.ptp(values, axis=0) == 0).any():
            raise ModelError(f"{', '.join(np.array(self.features_)[constant])} is constant")
        groups = GaussianGroups.fit(values, labels)
        self.means_, self.covariances_, own = groups.means, groups.covariances, groups.covariances
        self.pooling_, self.monotone_, self.unblurred_, self.own_pixels_ = 0.0, True, False, True
        if self._is_guarded():
            # On groups that are far from Gaussian, a shared covariance can fit even the training
            # eyes' labels better. Only then is the paper's rule left.
            pooled = {share: own + share * (own.mean(axis=0) - own) for share in (0.0, 0.5, 1.0)}
            weights, errors = 1 / np.bincount(labels)[labels], {}
            for share, covariances in pooled.items():
                scores = posterior(GuardedGroups(self.means_, covariances).faded(values))
                errors[share] = weights @ (scores - labels) ** 2
            self.pooling_ = min(errors, key=errors.__getitem__)
            self.covariances_ = pooled[self.pooling_]

    def _score(self, values: Array) -> Array:
        return posterior(self._shares(values), prior_log_odds(self.prior))

    def _shares(self, values: Array) -> Array:
        """Split the log-likelihood ratio among the features."""
        groups = self._groups()
        if not self._is_guarded():
            return groups.quadratic(values)
        return groups.guarded(values) if self.monotone_ else groups.faded(values)

    def _groups(self) -> GuardedGroups:
        return GuardedGroups(self.means_, self.covariances_)

    def _is_guarded(self) -> bool:
        if self.rule not in RULES:
            raise ModelError(f"the rule must be one of {', '.join(RULES)}, not {self.rule!r}")
        return self.rule == "guarded" and not self.as_published
