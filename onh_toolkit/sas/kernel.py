"""Kernel PCA with a Gaussian kernel and its pre-image, and ordinary PCA."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn import decomposition

from onh_toolkit.eye.topography import Array

NEIGHBOURS = 10


def squared_distances(points: Array, others: Array) -> Array:
    """Compute the squared distance from each point to each other one, as (points, others)."""
    distances = points @ others.T
    distances *= -2
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return np.maximum(distances, 0, out=distances)


@dataclass(frozen=True, eq=False)
class PCA:
    """Ordinary PCA. axes: (components, inputs), orthonormal, by falling variance."""

    mean: Array
    axes: Array

    @classmethod
    def fit(cls, points: Array, most: int, variance: float = 1.0) -> Self:
        """Keep at most `most` components, and no more than explain the share `variance`."""
        pca = decomposition.PCA(min(most, *points.shape), svd_solver="covariance_eigh").fit(points)
        count = np.searchsorted(np.cumsum(pca.explained_variance_ratio_), variance) + 1
        return cls(pca.mean_, pca.components_[:count])

    def transform(self, points: Array) -> Array:
        return (points - self.mean) @ self.axes.T

    def inverse(self, components: Array) -> Array:
        return components @ self.axes + self.mean


@dataclass(frozen=True, eq=False)
class KernelPCA:
    """PCA with the kernel exp(-|u - v|² / 2 width²).

    points: the training points. weights: (points, components). variances: of the components.
    """

    points: Array
    width: float
    kernel_means: Array
    weights: Array
    variances: Array

    @classmethod
    def fit(cls, points: Array, width: float, most: int, squares: Array | None = None) -> Self:
        """Fit at most `most` components. Only arrays are kept, as a model file needs.

        `squares` are the points' squared distances, if they are known already.
        """
        squares = squared_distances(points, points) if squares is None else squares
        # Less 1, which centring removes anyway, single precision is enough.
        kernel = np.expm1(squares / (-2 * width**2))
        means = 1 + kernel.mean(axis=0, dtype=float)
        solver = {"eigen_solver": "arpack", "tol": 1e-7, "random_state": 0, "copy_X": False}
        pca = decomposition.KernelPCA(most, kernel="precomputed", **solver).fit(kernel)
        real = pca.eigenvalues_ > 1e-6 * pca.eigenvalues_[0]  # the rest is float32's rounding
        values, vectors = pca.eigenvalues_[real].astype(float), pca.eigenvectors_[:, real]
        vectors = vectors - vectors.mean(axis=0, dtype=float)  # `components` relies on it
        return cls(points, width, means, vectors / np.sqrt(values), values / len(points))

    @property
    def training_components(self) -> Array:
        return self.weights * self.variances * len(self.points)

    def distances(self, points: Array) -> Array:
        """Compute the squared distance to every training point."""
        return squared_distances(points.astype(float), self.points.astype(float))

    def transform(self, points: Array) -> Array:
        return self.components(self.distances(points))

    def components(self, distances: Array) -> Array:
        """Compute the components of the points that lie at these `distances`."""
        # The weights sum to zero, so only the training side of the kernel needs centring.
        return (np.exp(distances / (-2 * self.width**2)) - self.kernel_means) @ self.weights

    def pre_image(self, components: Array, neighbours: int = NEIGHBOURS) -> Array:
        """Find the point whose distances to its neighbours match those in feature space.

        Kwok and Tsang (2004), in the span of the nearest training points.
        """
        training = self.training_components
        # Each training point also has a part outside the kept components.
        norms = 1 - 2 * self.kernel_means + self.kernel_means.mean()
        in_features = components @ components - 2 * training @ components + norms
        nearest = np.argsort(in_features)[:neighbours]
        wanted = -2 * self.width**2 * np.log(np.maximum(1 - in_features[nearest] / 2, 1e-12))
        centre = self.points[nearest].mean(axis=0, dtype=float)
        offsets = self.points[nearest] - centre
        right = (np.square(offsets).sum(axis=1) - wanted) / 2
        return centre + np.linalg.pinv(offsets @ offsets.T, 1e-8) @ right @ offsets
