"""How much of an eye's departure from the healthy mean is damage: a Wiener filter."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh

from onh_toolkit.sas.kernel import PCA
from onh_toolkit.scan import Array

MAX_AXES = 60


@dataclass(frozen=True, eq=False)
class DamageFilter:
    """Glaucoma's points are taken as healthy points plus damage that is independent of them.

    healthy: the healthy mean. typical: the glaucoma mean less that.
    sense, shapes: (patterns, coefficients), how each pattern of damage is measured, and its shape.
    """

    healthy: Array
    typical: Array
    sense: Array
    shapes: Array

    @classmethod
    def fit(cls, points: Array, labels: Array) -> Self:
        healthy = points[labels == 0].mean(axis=0, dtype=float)
        counts = np.bincount(labels[labels >= 0])
        axes = PCA.fit(points, min(MAX_AXES, max(2, counts.min() // 2))).axes
        normal, glaucoma = ((points[labels == label] - healthy) @ axes.T for label in (0, 1))
        # Few healthy eyes understate their weakest directions, which would then pass for damage.
        variation = normal.T @ normal / (len(normal) - 1)
        floor = np.diag(np.var(np.vstack([normal, glaucoma]), axis=0))
        variation += floor * SHRINK * len(axes) / len(normal) + 1e-9 * np.eye(len(axes))
        excess, patterns = eigh(glaucoma.T @ glaucoma / len(glaucoma), variation)
        gain = np.maximum(1 - CHANCE / np.maximum(excess, 1e-9), 0)
        sense, shapes = (patterns * gain).T @ axes, (variation @ patterns).T @ axes
        typical = points[labels == 1].mean(axis=0) - healthy
        return cls(healthy, typical, sense[gain > 0], shapes[gain > 0])

    def damage(self, point: Array) -> Array:
        return self.sense @ (point - self.healthy) @ self.shapes


SHRINK, CHANCE = 0.1, 1.0
