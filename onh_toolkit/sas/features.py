"""From images to the few features that the Gaussian process sees, and back again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from onh_toolkit.errors import ModelError
from onh_toolkit.eye.topography import Array
from onh_toolkit.sas.kernel import PCA, KernelPCA
from onh_toolkit.sas.packet import Packet, Synthesis

EYES_PER_COMPONENT = 4
MAX_FEATURES = 30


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
    familiar: float = np.inf

    @classmethod
    def fit(
        cls, packet: Packet, coefficients: Array, counts: Array, kept: Array
    ) -> tuple[Self, Array]:
        """Centre and scale the kept ones of (eyes, size, size) coefficients, and give them too."""
        points = coefficients.reshape(len(coefficients), -1).take(kept, axis=1)
        mean = points.mean(axis=0, dtype=float)
        points -= mean
        scale = float(np.median(np.linalg.norm(points, axis=1)))
        if scale < 1e-5:
            raise ModelError("most training images of one channel are the same image")
        points /= scale
        return cls(packet, counts, kept, mean, scale), points

    def encode(self, coefficients: Array) -> Array:
        """Turn (eyes, size, size) coefficients into (eyes, kept) points."""
        return (coefficients.reshape(len(coefficients), -1)[:, self.kept] - self.mean) / self.scale

    def project(self, image: Array) -> Array:
        """Project a difference image onto the kept coefficients."""
        return self.packet.transform(image).ravel()[self.kept] / self.scale

    def image(self, change: Array) -> Array:
        """Rebuild a difference image from a difference of points."""
        return self._synthesis(change * self.scale)

    @cached_property
    def _synthesis(self) -> Synthesis:
        return Synthesis(self.packet, self.kept)


@dataclass(frozen=True, eq=False)
class Reduction:
    """Kernel PCA of each channel's points, then ordinary PCA of the joined, scaled components."""

    kernels: list[KernelPCA]
    scales: list[float]
    pca: PCA

    @classmethod
    def fit(cls, kernels: Sequence[KernelPCA], scales: Sequence[float], variance: float) -> Self:
        """Join each channel's kernel components, and keep this share of their variance."""
        joined = _joined([kernel.training_components for kernel in kernels], scales)
        most = min(MAX_FEATURES, max(2, len(joined) // EYES_PER_COMPONENT))
        return cls(list(kernels), list(scales), PCA.fit(joined, most, variance))

    @cached_property
    def training_features(self) -> Array:
        return self.features([kernel.training_components for kernel in self.kernels])

    def transform(self, points: Sequence[Array]) -> Array:
        """Reduce each channel's (eyes, coefficients) points to (eyes, features)."""
        return self.features([k.transform(p) for k, p in zip(self.kernels, points, strict=True)])

    def features(self, components: Sequence[Array]) -> Array:
        """Reduce each channel's kernel components to (eyes, features)."""
        return self.pca.transform(_joined(components, self.scales))

    def pre_image(self, features: Array, number: int) -> Array:
        """Take one eye's features back to one channel's point."""
        ends = np.cumsum([len(kernel.variances) for kernel in self.kernels])
        components = np.split(self.pca.inverse(features), ends[:-1])[number]
        return self.kernels[number].pre_image(components / self.scales[number])


def _joined(components: Sequence[Array], scales: Sequence[float]) -> Array:
    return np.hstack([each * scale for each, scale in zip(components, scales, strict=True)])
