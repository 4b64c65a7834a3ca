"""The second paper's classifier: the shape abnormality score."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, log_ndtr, logit
from sklearn.utils.validation import check_is_fitted

from onh_toolkit.batch import CohortLike, LazyScans, Scans, as_scans
from onh_toolkit.classifiers.base import (
    EyeClassifier,
    prior_log_odds,
    require_both_groups,
)
from onh_toolkit.errors import ModelError, ScanError
from onh_toolkit.gate.device import Device
from onh_toolkit.jobs import one_thread
from onh_toolkit.people import labels_and_people
from onh_toolkit.sas.damage import DamageModel
from onh_toolkit.sas.descent import follow_gradient, undo_damage
from onh_toolkit.sas.features import EYES_PER_COMPONENT, Coder, Reduction
from onh_toolkit.sas.gp import GaussianProcess
from onh_toolkit.sas.images import prepared
from onh_toolkit.sas.kernel import KernelPCA
from onh_toolkit.sas.packet import Packet
from onh_toolkit.sas.reference import HealthyPath
from onh_toolkit.sas.screening import screen
from onh_toolkit.sas.training import TrainingSet, choose_grid, subset
from onh_toolkit.scan import Array, Scan
from onh_toolkit.status import OUTCOME_COLUMNS, Cause, Status
from onh_toolkit.stored import stored

CHUNK = 64


@stored("sas", "grid_", "device_", "channels_", "coders_", "reduction_", "labels_", "process_")
class SASClassifier(EyeClassifier):
    """Wavelet features of each image, kernel PCA, and a Gaussian process.

    channels: by default depth and every brightness image; the paper's are depth and reflectance.
    prior: the probability of glaucoma before the eye is seen.
    wavelet: any of PyWavelets' discrete wavelets. best_basis: search for the packet's tree.
    coefficients: how many details to keep of each channel; the default is the paper's 3%.
    width: of kernel PCA's Gaussian, in typical distances from the mean image; or a pair,
        for depth and for each other channel. components: kept by kernel PCA, such a pair.
    field_mm, levels: by default they suit the scans; the paper's are 2.56 and 5.
    centre: centre each image on its disc.
    max_eyes: past this, a subset of the eyes is learnt from.
    any_device: score eyes of another modality or pixel size than the training eyes'.
    """

    title = "SAS"
    reads_images = explains = maps_abnormality = True

    def __init__(
        self,
        channels: Sequence[str] | None = None,
        prior: float = 0.5,
        wavelet: str = "sym4",
        best_basis: bool = False,
        coefficients: int = 1615,
        width: float | tuple[float, float] = 3.0,
        components: tuple[int, int] = (26, 10),
        field_mm: float | None = None,
        levels: int | None = None,
        centre: bool = True,
        max_eyes: int = 1500,
        any_device: bool = False,
    ) -> None:
        self.channels, self.prior, self.any_device = channels, prior, any_device
        self.wavelet, self.best_basis, self.coefficients = wavelet, best_basis, coefficients
        self.width, self.components, self.max_eyes = width, components, max_eyes
        self.field_mm, self.levels, self.centre = field_mm, levels, centre

    def inputs(self, cohort: CohortLike) -> LazyScans:
        if not len(cohort.scans):
            raise ModelError("SAS needs images, and this cohort is a table without any")
        return cohort.scans

    def embedding(self, X: Scans) -> pd.DataFrame:
        return pd.DataFrame(self.transform(X), as_scans(X).ids)

    @one_thread()
    def fit(self, X: Scans, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the features from every usable eye, and the score from the diagnosed ones."""
        training = self.gather(X, y, groups)
        self.coders_: dict[str, Coder] = {}
        points = {}
        for name in training.channels:
            self.coders_[name], points[name] = Coder.fit(
                *self.decompose(training.images(name)), self.coefficients, training.people
            )
        self.learn(
            self.kernels(list(points.values()), self.width, self.components), training.labels
        )
        return self

    def score_table(self, X: Scans) -> pd.DataFrame:
        """Score, status and reason; `low` and `high`, the 95% interval that the process gives
        the eye's probability; and `novelty`, how unlike the training eyes it is (1 is the limit).
        """
        table, features = self._embed(X)
        mean, variance = self.process_.latent(features)
        score = self.score_features(features)
        low, high = (expit(self._log_odds(mean + z * np.sqrt(variance))) for z in (-1.96, 1.96))
        table = table.assign(score=score, low=np.minimum(low, score), high=np.maximum(high, score))
        return table[["score", *OUTCOME_COLUMNS, "low", "high", "novelty"]]

    def transform(self, X: Scans) -> Array:
        """The (eyes, features) that the process sees; NaN for an eye with no score."""
        return self._embed(X)[1]

    def explain(self, X: Scans) -> pd.DataFrame:
        """Each channel's share of each eye's log-odds, on top of the mean healthy eye's."""
        X, rows = as_scans(X), []
        for _, points in self._encoded(X):
            moving = [np.tile(each.healthy, (len(points[0]), 1)) for each in self._damage_models]
            strides = [(end - start) / 4 for start, end in zip(moving, points, strict=True)]
            odds = [self._log_odds(self.process_.probit(self.reduction_.transform(moving)))]
            # In turn and by quarters, so that no channel's share depends much on its place.
            for channel in np.tile(range(len(moving)), 4):
                moving[channel] += strides[channel]
                odds.append(self._log_odds(self.process_.probit(self.reduction_.transform(moving))))
            shares = np.diff(odds, axis=0).reshape(4, len(moving), -1).sum(axis=0)
            rows.append(np.column_stack([*shares, odds[0] + 0 * odds[-1]]))
        return pd.DataFrame(np.vstack(rows), X.ids, [*self.channels_, "healthy mean"])

    @one_thread()
    def healthy_reference(self, scan: Scan, method: str = "damage") -> HealthyPath:
        """The path from an eye to what it would look like if it were healthy.

        method: "damage" undoes what the two training groups' variation marks as damage;
        "gradient" is the paper's steepest descent. Raises `ScanError` for an eye with no score.
        """
        if method not in ("damage", "gradient"):
            raise ModelError(f"the method must be damage or gradient, not {method!r}")
        table, points = next(self._encoded(scan))
        self._refuse(table)
        if table["status"].iloc[0] != "ok":
            raise ScanError(f"there is no healthy reference: {table['reason'].iloc[0]}")
        if method == "gradient":
            start = self.reduction_.transform(points)[0]
            way = follow_gradient(start, self.reduction_, self.process_, self.score_features)
        else:
            goal = np.median(
                self.score_features(self.reduction_.training_features[self.labels_ == 0])
            )
            own = [each[0] for each in points]
            way = undo_damage(
                own,
                self._damage_models,
                self.reduction_,
                self.score_features,
                float(goal),
                self.prior,
            )
        eye: Any = next(prepared(as_scans(scan), self.grid_))
        changes = dict(zip(self.channels_, way.changes, strict=True))
        scores = self.score_features(way.features)
        return HealthyPath(scores, way.features, way.stop_reason, eye, self.coders_, changes)

    # The stages of `fit`, which a search runs apart to share them among its candidates.

    def gather(self, X: Scans, y: ArrayLike, groups: ArrayLike | None) -> TrainingSet:
        scans = as_scans(X)
        labels, people = labels_and_people(y, groups, scans.ids)
        require_both_groups(labels)
        prior_log_odds(self.prior)
        rows = subset(labels, people, self.max_eyes)
        self.grid_ = choose_grid(scans, self.field_mm, self.levels, self.centre)
        training = TrainingSet.gather(
            scans[rows], labels[rows], people[rows], self.grid_, self.channels
        )
        self.device_, self.channels_ = Device.of(training.devices), training.channels
        require_both_groups(training.labels)
        return training

    def decompose(self, images: Array, train: Any = slice(None)) -> tuple[Packet, Array]:
        """The packet for the `train` images, and all the coefficients in the images' place."""
        packet = Packet.standard(self.wavelet, self.grid_.size, self.grid_.levels)
        if self.best_basis:
            packet = Packet.best_basis(self.wavelet, images[train], self.grid_.levels)
        for start in range(0, len(images), CHUNK):  # a whole copy would double the memory
            images[start : start + CHUNK] = packet.transform(images[start : start + CHUNK])
        return packet, images

    def kernels(self, points: Sequence[Array], width: Any, components: Any) -> list[KernelPCA]:
        """Each channel's kernel PCA. Few eyes get fewer components."""
        widths, counts = np.broadcast_to(width, 2), np.broadcast_to(components, 2)
        if min(widths) <= 0 or min(counts) < 1:
            raise ModelError("the width and the component counts must be positive")
        counts = np.minimum(counts, max(2, len(points[0]) // EYES_PER_COMPONENT))
        kinds = [int(name != "depth") for name in self.channels_]
        return [
            KernelPCA.fit(each, float(widths[kind]), int(counts[kind]))
            for each, kind in zip(points, kinds, strict=True)
        ]

    def learn(self, kernels: Sequence[KernelPCA], labels: Array) -> None:
        self.__dict__.pop("_damage_models", None)  # they were those of any earlier fit
        self.reduction_, self.labels_ = Reduction.fit(kernels, self.channels_), labels
        features, known = self.reduction_.training_features[labels >= 0], labels[labels >= 0]
        self.process_ = GaussianProcess.fit(features, known, float(known.mean()))

    def score_features(self, features: Array) -> Array:
        return expit(self._log_odds(self.process_.probit(features)))

    def _log_odds(self, probit: Array) -> Array:
        """With the user's prior in place of the training set's share of glaucoma."""
        shift = prior_log_odds(self.prior) - logit(self.process_.base_rate)
        return log_ndtr(probit) - log_ndtr(-probit) + shift

    def _embed(self, X: Scans) -> tuple[pd.DataFrame, Array]:
        X = as_scans(X)
        chunks = [(table, self.reduction_.transform(points)) for table, points in self._encoded(X)]
        table = pd.concat([table for table, _ in chunks]).reset_index(drop=True)
        features = np.vstack([features for _, features in chunks])
        self._refuse(table)
        features[table["status"] != Status.OK] = np.nan
        return table.set_axis(X.ids), features

    def _refuse(self, table: pd.DataFrame) -> None:
        """Mark the eyes that the gate refuses. A fault that all share is the caller's."""
        for row, outcome in self.device_.refusals(table, self.any_device).items():
            table.loc[row, OUTCOME_COLUMNS] = outcome.row
        read = table.reindex(columns=["modality"])["modality"].notna()
        if read.any() and table.loc[read, "cause"].eq(Cause.MISSING_CHANNEL).all():
            raise ModelError(table.loc[read, "reason"].iloc[0])

    def _encoded(self, X: Scans) -> Iterator[tuple[pd.DataFrame, list[Array]]]:
        """`screen`, a few eyes at a time."""
        check_is_fitted(self, "process_")
        if not len(scans := as_scans(X)):
            raise ModelError("there are no scans to score")
        stream = prepared(scans, self.grid_)
        while eyes := list(islice(stream, CHUNK)):
            yield screen(eyes, self.coders_, self.reduction_.kernels)

    @cached_property
    def _damage_models(self) -> list[DamageModel]:
        return [
            DamageModel(coder, self.grid_, kernel.points, self.labels_, name == "depth")
            for (name, coder), kernel in zip(
                self.coders_.items(), self.reduction_.kernels, strict=True
            )
        ]
