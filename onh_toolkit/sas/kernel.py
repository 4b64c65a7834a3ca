"""Kernel PCA with a Gaussian kernel and its pre-image, and ordinary PCA."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import eigh

from onh_toolkit.scan import Array
from onh_toolkit.stored import stored

NEIGHBOURS = 10


def squared_distances(points: Array, others: Array) -> Array:
    distances = points @ (-2 * others.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return np.maximum(distances, 0, out=distances)


@stored("pca", "mean", "axes")
@dataclass(frozen=True, eq=False)
class PCA:
    """axes: (components, inputs), orthonormal, by falling variance."""

    mean: Array
    axes: Array

    @classmethod
    def fit(cls, points: Array, most: int, variance: float = 1.0) -> Self:
        """At most `most` components, and no more than explain the share `variance`."""
        mean = points.mean(axis=0, dtype=float)
        centred = points - mean
        wide = centred.shape[1] > len(centred)
        values, vectors = _leading(centred @ centred.T if wide else centred.T @ centred, most)
        axes = (vectors / np.sqrt(values)).T @ centred if wide else vectors.T
        count = np.searchsorted(np.cumsum(values), variance * np.vdot(centred, centred)) + 1
        return cls(mean, axes[:count])

    def transform(self, points: Array) -> Array:
        return (points - self.mean) @ self.axes.T

    def inverse(self, components: Array) -> Array:
        return components @ self.axes + self.mean


@stored("kernel_pca", "points", "width", "kernel_means", "weights", "variances")
@dataclass(frozen=True, eq=False)
class KernelPCA:
    """points: the training points. weights: (points, components). variances: of the components."""

    points: Array
    width: float
    kernel_means: Array
    weights: Array
    variances: Array

    @classmethod
    def fit(cls, points: Array, width: float, most: int) -> Self:
        exact = points.astype(float)
        kernel = np.exp(squared_distances(exact, exact) / (-2 * width**2))
        means = kernel.mean(axis=0)
        values, vectors = _leading(kernel - means - means[:, None] + means.mean(), most)
        return cls(points, width, means, vectors / np.sqrt(values), values / len(points))

    @property
    def training_components(self) -> Array:
        return self.weights * self.variances * len(self.points)

    def distances(self, points: Array) -> Array:
        """Squared, to every training point."""
        return squared_distances(points.astype(float), self._exact)

    def transform(self, points: Array) -> Array:
        # The weights sum to zero, so only the training side of the kernel needs centring.
        kernel = np.exp(self.distances(points) / (-2 * self.width**2))
        return (kernel - self.kernel_means) @ self.weights

    def pre_image(self, components: Array, neighbours: int = NEIGHBOURS) -> Array:
        """The point whose distances to its neighbours match those in feature space.

        Kwok and Tsang (2004), in the span of the nearest training points.
        """
        training = self.training_components
        # Each training point also has a part outside the kept components.
        norms = 1 - 2 * self.kernel_means + self.kernel_means.mean()
        in_features = components @ components - 2 * training @ components + norms
        nearest = np.argsort(in_features)[:neighbours]
        wanted = -2 * self.width**2 * np.log(np.maximum(1 - in_features[nearest] / 2, 1e-12))
        centre = self._exact[nearest].mean(axis=0)
        offsets = self._exact[nearest] - centre
        right = (np.square(offsets).sum(axis=1) - wanted) / 2
        return centre + np.linalg.pinv(offsets @ offsets.T, 1e-8) @ right @ offsets

    @cached_property
    def _exact(self) -> Array:
        return self.points.astype(float)


def _leading(symmetric: Array, most: int) -> tuple[Array, Array]:
    """The largest eigenvalues and their vectors, each with its largest entry positive."""
    size = len(symmetric)
    values, vectors = eigh(symmetric, subset_by_index=(max(size - most, 0), size - 1))
    real = np.flatnonzero(values > max(values[-1], 0) * 1e-9 + 1e-12)[::-1]
    values, vectors = values[real], vectors[:, real]
    return values, vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(len(real))])
