"""A score in the style of the Glaucoma Probability Score, refitted on the user's own eyes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from onh_toolkit.classifiers.base import TableClassifier, prior_log_odds
from onh_toolkit.classifiers.rvm import sparse_logistic
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.topography import Array
from onh_toolkit.surface.guarded import clip_to_features

MAX_CANDIDATES = 150  # keeps time and memory in proportion to the number of eyes


@dataclass(eq=False, repr=False)
class GPSClassifier(TableClassifier):
    """Two curvatures, cup size, cup depth and wall width in a relevance vector machine.

    Parameters
    ----------
    features : sequence of str, optional
        Any columns; by default c, d, r0, zm and s.
    width : float, default 2
        Of the Gaussian kernel, in SDs of each feature.
    prior : float, default 0.5
        The share of eyes with glaucoma among those to be scored.
    any_device : bool, default False
        Score eyes of another modality or pixel size than the training eyes'.

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> cohort, model = onh.load_cohort("demo"), GPSClassifier()
    >>> model.fit(model.inputs(cohort), cohort.table["label"]).features_
    ['c', 'd', 'r0', 'zm', 's']
    """

    title = "GPS-style"
    default_features = ("c", "d", "r0", "zm", "s")

    features: Sequence[str] | None = None
    width: float = 2.0
    prior: float = 0.5
    any_device: bool = False

    def _learn(self, values: Array, labels: Array) -> None:
        if not self.width > 0:
            raise ModelError(f"the kernel's width must be positive, not {self.width}")
        self.range_ = np.percentile(values, [1, 99], axis=0)
        tame = np.clip(values, *self.range_)
        self.means_ = np.array([values[labels == label].mean(axis=0) for label in (0, 1)])
        self.scale_ = np.where(np.ptp(tame, axis=0) > 0, tame.std(axis=0), 1)
        candidates = np.unique(tame, axis=0)  # sorted, so that the rows' order does not matter
        self.relevance_vectors_ = candidates[:: -(-len(candidates) // MAX_CANDIDATES)]
        weights, _ = sparse_logistic(self._basis(values), labels)
        linear, local = np.split(weights, [1 + values.shape[1]])
        linear[0] -= logit(labels.mean())  # as if the groups were equal
        self.relevance_vectors_ = self.relevance_vectors_[local != 0]
        self.weights_ = np.concatenate([linear, local[local != 0]])

    def _score(self, values: Array) -> Array:
        if "zm" in self.features_:  # with no cup to judge, a flat rim alone would read as damage
            values = np.where(values[:, [self.features_.index("zm")]] == 0, self.means_[0], values)
        log_odds = clip_to_features(self._basis(values) @ self.weights_, values, self.means_)
        return expit(log_odds + prior_log_odds(self.prior))

    def _basis(self, values: Array) -> Array:
        """Stack a constant, the features, and a Gaussian kernel about each relevance vector.

        Far from every training eye the kernels all vanish, and a grossly damaged eye would get an
        average score: hence the linear terms, and no value counts as beyond the training range.
        """
        middle = self.means_.mean(axis=0)
        eyes = (np.clip(values, *self.range_) - middle) / self.scale_
        squared = cdist(eyes, (self.relevance_vectors_ - middle) / self.scale_, "sqeuclidean")
        return np.column_stack([np.ones(len(eyes)), eyes, np.exp(-squared / (2 * self.width**2))])
