"""From images to the few features that the Gaussian process sees, and back again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from onh_toolkit.errors import ModelError
from onh_toolkit.eye.channels import Kind, channel
from onh_toolkit.eye.scan import Array
from onh_toolkit.sas.kernel import PCA, KernelPCA, squared_distances
from onh_toolkit.sas.packet import Packet, Synthesis
from onh_toolkit.sas.selection import count_large, select
from onh_toolkit.stored import stored

EYES_PER_COMPONENT = 4
MAX_FEATURES = 30
PAPER_VARIANCE = 0.95
KEPT_VARIANCE = 0.995  # the paper's drops the directions in which a small notch shows


@stored("coefficient_selection", "packet", "counts", "kept", "mean", "scale", "familiar")
@dataclass(frozen=True, eq=False)
class WaveletBasis:
    """One channel's images as points: the kept coefficients, centred, of typical length 1.

    counts: (size, size), how many training images marked each coefficient as large.
    familiar: the distance to the nearest training point beyond which an eye is not scored.
    """

    packet: Packet
    counts: Array
    kept: Array
    mean: Array
    scale: float
    familiar: float

    @classmethod
    def fit(
        cls, packet: Packet, coefficients: Array, most: int, people: Array, as_published: bool
    ) -> tuple[Self, Array, Array]:
        """The basis for (eyes, size, size) coefficients, their points and squared distances."""
        counts = count_large(packet, coefficients, as_published)
        kept = select(packet, counts, most, as_published)
        points = coefficients.reshape(len(coefficients), -1).take(kept, axis=1)
        mean = points.mean(axis=0, dtype=float)
        points -= mean
        scale = float(np.median(np.linalg.norm(points, axis=1)))
        if scale < 1e-5:
            raise ModelError("most training images of one channel are the same image")
        points /= scale
        # A new eye has no fellow eye or copy among the training eyes, so neither counts here.
        squares = squared_distances(points, points)
        others = (people[:, None] != people) & (squares >= 1e-5)
        nearest = np.where(others, squares, np.inf).min(axis=1)
        median, far = np.sqrt(np.quantile(nearest, [0.5, 0.99], method="higher"))
        familiar = float(max(3 * median, 1.5 * far))
        return cls(packet, counts, kept, mean, scale, familiar), points, squares

    def encode(self, coefficients: Array) -> Array:
        """(eyes, size, size) coefficients as (eyes, kept) points."""
        return (coefficients.reshape(len(coefficients), -1)[:, self.kept] - self.mean) / self.scale

    def change(self, image: Array) -> Array:
        """The change of a point that a change of its image brings."""
        return self.packet.transform(image).ravel()[self.kept] / self.scale

    def image(self, change: Array) -> Array:
        """The change of the image that a change of its point stands for."""
        return self._synthesis(change * self.scale)

    @cached_property
    def _synthesis(self) -> Synthesis:
        return Synthesis(self.packet, self.kept)


@stored("reduction", "kernels", "scales", "pca")
@dataclass(frozen=True, eq=False)
class Reduction:
    """Kernel PCA of each channel's points, then ordinary PCA of the joined, scaled components."""

    kernels: list[KernelPCA]
    scales: list[float]
    pca: PCA

    @classmethod
    def fit(cls, kernels: Sequence[KernelPCA], channels: Sequence[str], as_published: bool) -> Self:
        """From each channel's kernel PCA. The paper joins the components as they are."""
        scales, variance = [1.0] * len(kernels), PAPER_VARIANCE
        if not as_published:
            # Times the width, a component keeps the scale of the points, however wide the kernel.
            # Depth keeps a fifth of the variance, however many brightness images there are.
            shape_weight = max(1, (len(channels) - 1) ** 0.5 / 2)
            scales = [
                kernel.width * (1 if channel(name).kind is Kind.BRIGHTNESS else shape_weight)
                for kernel, name in zip(kernels, channels, strict=True)
            ]
            variance = KEPT_VARIANCE
        joined = _joined([kernel.training_components for kernel in kernels], scales)
        most = min(MAX_FEATURES, max(2, len(joined) // EYES_PER_COMPONENT))
        return cls(list(kernels), scales, PCA.fit(joined, most, variance))

    @cached_property
    def training_features(self) -> Array:
        return self.features([kernel.training_components for kernel in self.kernels])

    def transform(self, points: Sequence[Array]) -> Array:
        """Each channel's (eyes, coefficients) points as (eyes, features)."""
        return self.features([k.transform(p) for k, p in zip(self.kernels, points, strict=True)])

    def features(self, components: Sequence[Array]) -> Array:
        """Each channel's components as (eyes, features)."""
        return self.pca.transform(_joined(components, self.scales))

    def pre_image(self, features: Array, number: int) -> Array:
        """One channel's point for one eye's features."""
        ends = np.cumsum([len(kernel.variances) for kernel in self.kernels])
        components = np.split(self.pca.inverse(features), ends[:-1])[number]
        return self.kernels[number].pre_image(components / self.scales[number])


def _joined(components: Sequence[Array], scales: Sequence[float]) -> Array:
    return np.hstack([each * scale for each, scale in zip(components, scales, strict=True)])
