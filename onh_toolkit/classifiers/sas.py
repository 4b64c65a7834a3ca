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
from threadpoolctl import threadpool_limits

from onh_toolkit.batch import Failure
from onh_toolkit.classifiers.base import (
    Device,
    EyeClassifier,
    checked_labels,
    prior_log_odds,
    require_both_groups,
)
from onh_toolkit.errors import ModelError, ScanError
from onh_toolkit.io.sources import CohortLike, LazyScans, Scans, as_scans
from onh_toolkit.sas.damage import DamageModel
from onh_toolkit.sas.descent import follow_gradient, undo_damage
from onh_toolkit.sas.features import EYES_PER_COMPONENT, Coder, Reduction
from onh_toolkit.sas.gp import GaussianProcess
from onh_toolkit.sas.images import Prepared, prepared
from onh_toolkit.sas.kernel import KernelPCA
from onh_toolkit.sas.packet import Packet
from onh_toolkit.sas.reference import HealthyPath
from onh_toolkit.sas.training import TrainingSet, choose_grid, subset
from onh_toolkit.scan import Array, Scan

CHUNK = 64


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

    def fit(self, X: Scans, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the features from every usable eye, and the score from the diagnosed ones."""
        training = self._gather(X, y, groups)
        self.coders_, kernels = [], []
        for channel in training.channels:
            packet, coefficients = self._decompose(training.images(channel))
            coder, points = Coder.fit(packet, coefficients, self.coefficients, training.people)
            self.coders_.append(coder)
            kernels.append(KernelPCA.fit(points, *self._kernel_settings(channel, len(points))))
        self._learn(kernels, training.labels)
        return self

    def score_table(self, X: Scans) -> pd.DataFrame:
        """Score, status and reason; `low` and `high`, the 95% interval that the process gives
        the eye's probability; and `novelty`, how unlike the training eyes it is (1 is the limit).
        """
        table, features = self._embed(X)
        mean, variance = self.process_.latent(features)
        score = self._score(features)
        low, high = (expit(self._log_odds(mean + z * np.sqrt(variance))) for z in (-1.96, 1.96))
        table = table.assign(score=score, low=np.minimum(low, score), high=np.maximum(high, score))
        return table[["score", "status", "reason", "low", "high", "novelty"]]

    def transform(self, X: Scans) -> Array:
        """The (eyes, features) that the process sees; NaN for an eye with no score."""
        return self._embed(X)[1]

    def explain(self, X: Scans) -> pd.DataFrame:
        """Each channel's share of each eye's log-odds, on top of the mean healthy eye's."""
        rows = []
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
        return pd.DataFrame(np.vstack(rows), as_scans(X).ids, [*self.channels_, "healthy mean"])

    def healthy_reference(self, scan: Scan, method: str = "damage") -> HealthyPath:
        """The path from an eye to what it would look like if it were healthy.

        method: "damage" undoes what the two training groups' variation marks as damage;
        "gradient" is the paper's steepest descent. Raises `ScanError` for an eye with no score.
        """
        if method not in ("damage", "gradient"):
            raise ModelError(f"the method must be damage or gradient, not {method!r}")
        table, points = next(self._encoded(scan))
        self._require_some(table)
        if table["status"].iloc[0] != "ok":
            raise ScanError(f"there is no healthy reference: {table['reason'].iloc[0]}")
        if method == "gradient":
            start = self.reduction_.transform(points)[0]
            way = follow_gradient(start, self.reduction_, self.process_, self._score)
        else:
            goal = np.median(self._score(self.reduction_.training_features[self.labels_ == 0]))
            own = [each[0] for each in points]
            way = undo_damage(own, self._damage_models, self.reduction_, self._score, float(goal))
        eye: Any = next(prepared(as_scans(scan).sources, self.grid_))
        coders, changes = (
            dict(zip(self.channels_, each, strict=True)) for each in (self.coders_, way.changes)
        )
        return HealthyPath(
            self._score(way.features), way.features, way.stop_reason, eye, coders, changes
        )

    @cached_property
    def _damage_models(self) -> list[DamageModel]:
        return [
            DamageModel(coder, self.grid_, kernel.points, self.labels_, name == "depth")
            for name, coder, kernel in zip(
                self.channels_, self.coders_, self.reduction_.kernels, strict=True
            )
        ]

    def _gather(self, X: Scans, y: ArrayLike, groups: ArrayLike | None) -> TrainingSet:
        scans = as_scans(X)
        labels = checked_labels(y, len(scans))
        require_both_groups(labels)
        prior_log_odds(self.prior)
        if groups is not None and np.shape(groups) != labels.shape:
            raise ModelError(f"there are {len(labels)} eyes but {np.size(groups)} groups")
        names = np.arange(len(scans)) if groups is None else np.asarray(groups, str)
        people = np.unique(names, return_inverse=True)[1]
        rows = subset(labels, people, self.max_eyes)
        self.grid_ = choose_grid(scans, self.field_mm, self.levels, self.centre)
        training = TrainingSet.gather(
            scans[rows], labels[rows], people[rows], self.grid_, self.channels
        )
        self.device_, self.channels_ = Device.of(training.devices), training.channels
        require_both_groups(training.labels)
        return training

    def _decompose(self, images: Array) -> tuple[Packet, Array]:
        """The packet, and the coefficients in place of the images."""
        packet = Packet.standard(self.wavelet, self.grid_.size, self.grid_.levels)
        if self.best_basis:
            packet = Packet.best_basis(self.wavelet, images, self.grid_.levels)
        for start in range(0, len(images), CHUNK):
            images[start : start + CHUNK] = packet.transform(images[start : start + CHUNK])
        return packet, images

    def _kernel_settings(self, channel: str, eyes: int) -> tuple[float, int]:
        which = int(channel != "depth")
        width, most = (np.broadcast_to(pair, 2)[which] for pair in (self.width, self.components))
        if not (width > 0 and most >= 1):
            raise ModelError("the width and the component counts must be positive")
        return float(width), min(int(most), max(2, eyes // EYES_PER_COMPONENT))

    def _learn(self, kernels: Sequence[KernelPCA], labels: Array) -> None:
        vars(self).pop("_damage_models", None)  # they were those of any earlier fit
        self.reduction_, self.labels_ = Reduction.fit(kernels, self.channels_), labels
        features, known = self.reduction_.training_features[labels >= 0], labels[labels >= 0]
        with threadpool_limits(1):  # more threads only slow matrices this small
            self.process_ = GaussianProcess.fit(features, known, float(known.mean()))

    def _score(self, features: Array) -> Array:
        return expit(self._log_odds(self.process_.probit(features)))

    def _log_odds(self, probit: Array) -> Array:
        """With the user's prior in place of the training set's share of glaucoma."""
        shift = prior_log_odds(self.prior) - logit(self.process_.base_rate)
        return log_ndtr(probit) - log_ndtr(-probit) + shift

    def _embed(self, X: Scans) -> tuple[pd.DataFrame, Array]:
        chunks = [(table, self.reduction_.transform(points)) for table, points in self._encoded(X)]
        table = pd.concat([table for table, _ in chunks]).set_axis(as_scans(X).ids)
        self._require_some(table)
        return table, np.vstack([features for _, features in chunks])

    def _require_some(self, table: pd.DataFrame) -> None:
        """A fault that all the eyes share is the caller's, not theirs."""
        if not self.any_device:
            self.device_.objections(table)
        read = table[table["modality"].notna()]
        if len(read) and read["reason"].str.startswith("the channel").all():
            raise ModelError(read["reason"].iloc[0])

    def _encoded(self, X: Scans) -> Iterator[tuple[pd.DataFrame, list[Array]]]:
        """A few eyes at a time: their statuses, and each channel's points (NaN with no score)."""
        check_is_fitted(self, "process_")
        if not len(scans := as_scans(X)):
            raise ModelError("there are no scans to score")
        stream = prepared(scans.sources, self.grid_)
        while eyes := list(islice(stream, CHUNK)):
            table = pd.DataFrame(
                map(self._screen_eye, eyes), columns=["status", "reason", "modality", "pixel_mm"]
            )
            ok = np.array(table["status"] == "ok")
            usable: Any = [eye for eye, good in zip(eyes, ok, strict=True) if good]
            points = [np.full((len(eyes), len(coder.kept)), np.nan) for coder in self.coders_]
            novelty = np.full((len(self.coders_), len(eyes)), np.nan)
            for row, coder in enumerate(self.coders_ if usable else []):
                images = np.array(
                    [eye.image(self.channels_[row], self.channels_) for eye in usable]
                )
                points[row][ok] = coder.encode(coder.packet.transform(images))
                nearest = self.reduction_.kernels[row].distances(points[row][ok]).min(axis=1)
                novelty[row, ok] = np.sqrt(nearest) / coder.familiar
            table["novelty"] = novelty.max(axis=0)
            for eye in np.flatnonzero(table["novelty"] > 1):
                channel = self.channels_[novelty[:, eye].argmax()]
                table.loc[eye, ["status", "reason"]] = (
                    "unfamiliar",
                    f"its {channel} image is unlike that of any training eye",
                )
                for each in points:
                    each[eye] = np.nan
            yield table, points

    def _screen_eye(self, eye: Prepared | Failure) -> dict[str, Any]:
        if isinstance(eye, Failure):
            return vars(eye)
        if not self.any_device and (objection := self.device_.objection(**eye.device)):
            return {"status": "refused", "reason": objection, **eye.device}
        if absent := [name for name in self.channels_ if name not in eye.images]:
            reason = f"the channel {', '.join(absent)} is missing or blank, but the model needs it"
            return {"status": "failed", "reason": reason, **eye.device}
        return {"status": "ok", "reason": "", **eye.device}
