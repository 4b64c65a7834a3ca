"""An eye's own departure from what it would be if it were healthy.

An image is taken as a healthy one, which varies as the healthy training eyes do, plus a smooth
loss, which is likelier where glaucoma differs on average. Both are Gaussian, so the expected loss
is a linear filter of the image. It is worked out on nodes 0.16 mm apart.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import ndimage
from scipy.linalg import solve

from onh_toolkit.sas.features import WaveletBasis
from onh_toolkit.sas.images import CELL_MM, Grid, levelling
from onh_toolkit.sas.packet import Packet, atoms
from onh_toolkit.scan import Array, centred_axis

NODE_MM = CELL_MM / 2
HEALTHY_MM = 0.15  # the scale of the healthy variation that the training eyes did not show
LOSS_MM = (0.15, 0.4)  # a loss has a sharp part and a broad one
LEAST_LOSS_MM = 0.045  # its SD where the groups do not differ
TYPICAL = 3.0  # the variance of how much of the groups' mean difference an eye has
FAINT = 1.8  # in SDs of healthy eyes' estimates: a smaller departure fades
RIDGE = 0.02


@dataclass(frozen=True, eq=False)
class DamageModel:
    """One channel's.

    healthy: (eyes, nodes), the healthy training images.
    typical: (nodes,), the glaucomatous eyes' mean less the healthy eyes'.
    direction: 1 if tissue loss raises the channel, -1 if it lowers it, 0 if it can do either.
    levelled: the images lack the plane of the rim, and so a part of any wide loss.
    """

    grid: Grid
    healthy: Array
    typical: Array
    direction: int
    levelled: bool = False

    @property
    def typical_map(self) -> Array:
        """The groups' mean difference, as far as it is a loss."""
        return self._one_sided(self.enlarged(self.typical))

    def maps(self, nodes: Array) -> Array:
        """The (eyes, size, size) departures of (eyes, nodes) images."""
        losses = self._one_sided(self.enlarged((nodes - self.healthy.mean(axis=0)) @ self._filter))
        # Most of a small estimate is healthy variation. A large one keeps its size.
        return -losses * np.expm1(-np.square(losses / (FAINT * self.spread)))

    @cached_property
    def spread(self) -> Array:
        """(size, size): the SD of the estimate among healthy eyes."""
        variance = np.sum(self._healthy_covariance() @ self._filter * self._filter, axis=0)
        return np.maximum(self.enlarged(np.sqrt(variance)), 1e-9)

    def enlarged(self, nodes: Array) -> Array:
        """(..., nodes) values on the whole grid."""
        side, matrix = 2 * self.grid.cells, _interpolation(self.grid)
        return matrix @ nodes.reshape(*nodes.shape[:-1], side, side) @ matrix.T

    @cached_property
    def _filter(self) -> Array:
        if self.direction == 0:
            envelope = 0.7 * np.abs(self.typical) + 0.5 * np.median(self.healthy.std(axis=0))
        else:
            envelope = 0.7 * np.abs(self._one_sided(self.typical)) + LEAST_LOSS_MM
        loss = np.outer(envelope, envelope) * sum(map(self._correlation, LOSS_MM))
        loss += TYPICAL * np.outer(self.typical, self.typical)
        seen = shared = loss
        if self.levelled:
            level = levelling(self._axis)
            shared = level @ loss
            seen = shared @ level.T
        # In single precision, since a panel holds one for every channel of every fold.
        return solve(seen + self._healthy_covariance(), shared, assume_a="pos").astype(np.float32)

    def _healthy_covariance(self) -> Array:
        sample = np.cov(self.healthy, rowvar=False)
        sd = np.sqrt(np.diagonal(sample) + 1e-12)
        speckle = 0.2 if self.direction == 0 else 1e-3
        unseen = 0.1 * self._correlation(HEALTHY_MM) + speckle * np.eye(len(sd))
        return 0.9 * sample + np.outer(sd, sd) * unseen

    def _one_sided(self, losses: Array) -> Array:
        return np.where(self.direction * losses < 0, 0, losses)

    @property
    def _axis(self) -> Array:
        return centred_axis(2 * self.grid.cells, NODE_MM)

    def _correlation(self, scale_mm: float) -> Array:
        along = np.exp(-(((self._axis - self._axis[:, None]) / scale_mm) ** 2) / 2)
        return np.kron(along, along)


def at_nodes(basis: WaveletBasis, grid: Grid, points: Array) -> Array:
    """(eyes, nodes) images, less the mean image, from the deepest level of their points."""
    back = _from_coefficients(basis.packet, grid)
    side = len(back)
    rows, columns = np.divmod(basis.kept, grid.size)
    coarse = (rows < side) & (columns < side)
    coefficients = np.zeros((len(points), side, side))
    coefficients[:, rows[coarse], columns[coarse]] = points[:, coarse] * basis.scale
    return (back @ coefficients @ back.T).reshape(len(points), -1)


@cache
def _from_coefficients(packet: Packet, grid: Grid) -> Array:
    """Along one axis, the regularised inverse of the map from nodes to the deepest level."""
    deepest = "a" * (grid.levels - 1)
    filters = np.vstack([atoms(packet, deepest + letter, 1) for letter in "av"])
    forward = filters @ _interpolation(grid)
    normal = forward.T @ forward
    ridge = RIDGE * np.linalg.norm(normal, 2) * np.eye(len(normal))
    return (1 + RIDGE) * np.linalg.solve(normal + ridge, forward.T)


@cache
def _interpolation(grid: Grid) -> Array:
    """The (size, side) matrix of cubic splines through the nodes of one axis."""
    zoom = (2 ** (grid.levels - 1), 1)
    return ndimage.zoom(np.eye(2 * grid.cells), zoom, mode="reflect", grid_mode=True)
