"""An eye's own departure from what it would be if it were healthy.

An image is taken as a healthy one, which varies as the healthy training eyes do, plus a smooth
loss, which is likelier where glaucoma differs on average. Both are Gaussian, so the expected loss
is a linear filter of the image. It is worked out on nodes 0.16 mm apart.
"""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy import ndimage
from scipy.linalg import cho_factor, cho_solve

from onh_toolkit.eye.images import gaussian_weights
from onh_toolkit.eye.topography import Array, centred_axis
from onh_toolkit.sas.features import WaveletBasis
from onh_toolkit.sas.images import CELL_MM, Grid, without_rim_plane
from onh_toolkit.sas.packet import Packet, atoms

NODE_MM = CELL_MM / 2
HEALTHY_MM = 0.15  # the scale of the healthy variation that the training eyes did not show
LOSS_MM = (0.15, 0.4)  # a loss has a sharp part and a broad one
LEAST_LOSS_MM = 0.045  # its SD where the groups do not differ
TYPICAL = 3.0  # the variance of how much of the groups' mean difference an eye has
FAINT = 1.8  # in SDs of healthy eyes' estimates: a smaller departure fades
RIDGE = 0.02


@dataclass(frozen=True, eq=False)
class DamageModel:
    """The healthy variation and the likely losses of one channel.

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
        """Estimate the (eyes, size, size) departures of (eyes, nodes) images."""
        weights, spread = self._estimator
        losses = self._one_sided(self.enlarged((nodes - self.healthy.mean(axis=0)) @ weights))
        # Most of a small estimate is healthy variation. A large one keeps its size.
        return -losses * np.expm1(-np.square(losses / (FAINT * spread)))

    @property
    def spread(self) -> Array:
        """(size, size): the SD of the estimate among healthy eyes."""
        return self._estimator[1]

    def enlarged(self, nodes: Array) -> Array:
        """Interpolate (..., nodes) values onto the whole grid."""
        side, matrix = 2 * self.grid.cells, _interpolation(self.grid)
        return matrix @ nodes.reshape(*nodes.shape[:-1], side, side) @ matrix.T

    @cached_property
    def _estimator(self) -> tuple[Array, Array]:
        """The filter from an image to its loss, and `spread`."""
        if self.direction == 0:
            envelope = 0.7 * np.abs(self.typical) + 0.5 * np.median(self.healthy.std(axis=0))
        else:
            envelope = 0.7 * np.abs(self._one_sided(self.typical)) + LEAST_LOSS_MM
        loss = np.outer(envelope, envelope) * _correlation(self.grid, *LOSS_MM)
        loss += np.outer(TYPICAL * self.typical, self.typical)
        seen = shared = loss
        if self.levelled:
            shared = without_rim_plane(loss, _nodes(self.grid))
            seen = without_rim_plane(shared.T, _nodes(self.grid))
        healthy = self._healthy_covariance()
        factor = cho_factor((seen + healthy).T, overwrite_a=True, check_finite=False)
        # In single precision, since a panel holds one for every channel of every fold.
        weights = cho_solve(factor, shared, check_finite=False).astype(np.float32)
        variance = np.sum(healthy.astype(np.float32) @ weights * weights, axis=0, dtype=float)
        return weights, np.maximum(self.enlarged(np.sqrt(variance)), 1e-9)

    def _healthy_covariance(self) -> Array:
        sample = np.cov(self.healthy, rowvar=False)
        sd = np.sqrt(np.diagonal(sample) + 1e-12)
        speckle = 0.2 if self.direction == 0 else 1e-3
        unseen = np.outer(0.1 * sd, sd) * _correlation(self.grid, HEALTHY_MM)
        unseen.flat[:: len(sd) + 1] += speckle * sd**2
        return 0.9 * sample + unseen

    def _one_sided(self, losses: Array) -> Array:
        return np.where(self.direction * losses < 0, 0, losses)


def at_nodes(basis: WaveletBasis, grid: Grid, points: Array) -> Array:
    """Rebuild (eyes, nodes) images, less the mean image, from the deepest level of their points."""
    back = _from_coefficients(basis.packet, grid)
    side = len(back)
    rows, columns = np.divmod(basis.kept, grid.size)
    coarse = (rows < side) & (columns < side)
    coefficients = np.zeros((len(points), side, side))
    coefficients[:, rows[coarse], columns[coarse]] = points[:, coarse] * basis.scale
    return (back @ coefficients @ back.T).reshape(len(points), -1)


def _nodes(grid: Grid) -> Array:
    return centred_axis(2 * grid.cells, NODE_MM)


@lru_cache(maxsize=4)
def _correlation(grid: Grid, *scales_mm: float) -> Array:
    """Correlate every two nodes, by the sum of a Gaussian for each scale."""
    along = (gaussian_weights(_nodes(grid), scale) for scale in scales_mm)
    return np.sum([np.kron(each, each) for each in along], axis=0)


@cache
def _from_coefficients(packet: Packet, grid: Grid) -> Array:
    """Invert, along one axis and with a ridge, the map from nodes to the deepest level."""
    deepest = "a" * (grid.levels - 1)
    filters = np.vstack([atoms(packet, deepest + letter, 1) for letter in "av"])
    forward = filters @ _interpolation(grid)
    normal = forward.T @ forward
    ridge = RIDGE * np.linalg.norm(normal, 2) * np.eye(len(normal))
    return (1 + RIDGE) * np.linalg.solve(normal + ridge, forward.T)


@cache
def _interpolation(grid: Grid) -> Array:
    """Make the (size, side) matrix of cubic splines through the nodes of one axis."""
    zoom = (2 ** (grid.levels - 1), 1)
    return ndimage.zoom(np.eye(2 * grid.cells), zoom, mode="reflect", grid_mode=True)
