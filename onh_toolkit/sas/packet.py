"""The shift-averaged wavelet packet of Pun and Lee (2004), its best basis and its inverse.

A node is named as in PyWavelets: a letter a level, `a` for the approximation and `h`, `v`, `d`
for the details. Its coefficients lie in one square of an array of the image's own shape.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType
from typing import Self

import numpy as np
import pywt
from scipy.linalg import cho_factor, cho_solve
from scipy.special import entr

from onh_toolkit.errors import ModelError
from onh_toolkit.eye.topography import Array

QUADRANTS = {"a": (0, 0), "v": (0, 1), "h": (1, 0), "d": (1, 1)}
BINS = 256  # of the paper's histogram, over each node's own range
BLOCK = 16
RIDGE = 1e-3


@dataclass(frozen=True)
class Packet:
    """splits: the nodes that are split, parents first. The root is ''."""

    wavelet: str
    size: int
    splits: tuple[str, ...]

    @classmethod
    def standard(cls, wavelet: str, size: int, levels: int) -> Self:
        """Make the tree of an ordinary wavelet transform, which the paper's search ended with."""
        return cls(wavelet, size, tuple("a" * level for level in range(levels)))

    @classmethod
    def best_basis(
        cls, wavelet: str, images: Array, levels: int, pays: Callable[[Array, Array], Array]
    ) -> Self:
        """Split every approximation, and each detail whose split pays in over half the images."""
        splits, nodes = [], [("", images)]
        for name, values in nodes:
            children = _split(values, wavelet)
            if not name.strip("a") or np.mean(pays(values, children)) > 0.5:
                splits.append(name)
                for letter in QUADRANTS if len(name) + 1 < levels else ():
                    nodes.append((name + letter, children[square(letter, len(children[0]))]))
        return cls(wavelet, images.shape[-1], tuple(splits))

    @property
    def levels(self) -> int:
        return sum(not name.strip("a") for name in self.splits)

    @property
    def leaves(self) -> list[str]:
        children = (name + letter for name in self.splits for letter in QUADRANTS)
        return [name for name in children if name not in self.splits]

    def transform(self, images: Array) -> Array:
        """Compute the coefficients of (..., size, size) images."""
        flat = images.reshape(-1, self.size, self.size)
        coefficients = np.empty(flat.shape, np.result_type(images, np.float32))
        count = max(1, 2**16 // self.size**2)  # as many images as stay in the processor's cache
        for start in range(0, len(flat), count):
            out = coefficients[start : start + count]
            _split(np.asarray(flat[start : start + count], out.dtype), self.wavelet, out)
            for name in self.splits[1:]:
                node = out[square(name, self.size)]
                _split(node, self.wavelet, node)
        return coefficients.reshape(images.shape)

    def details(self, border: Callable[[int], int]) -> list[tuple[slice, slice]]:
        """List the usable square of each detail node: all but the `border` for its side."""
        squares = []
        for name in self.leaves:
            _, rows, columns = square(name, self.size)
            side = rows.stop - rows.start
            if name.strip("a") and side > 2 * (edge := border(side)) + 1:
                inner = (slice(each.start + edge, each.stop - edge) for each in (rows, columns))
                squares.append((next(inner), next(inner)))
        return squares


class Synthesis:
    """The inverse packet: an image from some of its coefficients, by regularised least squares.

    The plain inverse transform does not undo the averaging of shifts. Each coefficient's atom is
    the outer product of a column and a row filter, so the atoms' Gram matrix is a product too.
    """

    def __init__(self, packet: Packet, kept: Array) -> None:
        size = packet.size
        rows, columns = np.divmod(kept, size)
        self.down, self.across = np.zeros((2, len(kept), size))
        for name in packet.leaves:
            _, r, c = square(name, size)
            own = (r.start <= rows) & (rows < r.stop) & (c.start <= columns) & (columns < c.stop)
            self.down[own] = atoms(packet, name, 0)[rows[own] - r.start]
            self.across[own] = atoms(packet, name, 1)[columns[own] - c.start]
        gram = (self.down @ self.down.T) * (self.across @ self.across.T)
        gram.flat[:: len(kept) + 1] += RIDGE
        self.factor = cho_factor(gram, overwrite_a=True, check_finite=False)

    def __call__(self, coefficients: Array) -> Array:
        """Turn (..., kept) coefficients into (..., size, size) images."""
        weights = cho_solve(self.factor, coefficients.T, check_finite=False).T
        return (self.down.T * weights[..., None, :]) @ self.across


def square(name: str, size: int) -> tuple[EllipsisType, slice, slice]:
    """Give the index of a node's coefficients."""
    row = column = 0
    for letter in name:
        size //= 2
        row, column = row + size * QUADRANTS[letter][0], column + size * QUADRANTS[letter][1]
    return ..., slice(row, row + size), slice(column, column + size)


def histogram_entropy(values: Array) -> Array:
    """Compute a node's cost: Shannon's entropy of its histogram, in each image."""
    counts = np.array([np.histogram(image, BINS)[0] for image in values])
    return entr(counts / values[0].size).sum(axis=1)


def histogram_pays(parents: Array, children: Array) -> Array:
    """Say for each image whether its four children's costs sum to less than their parent's."""
    parts = (children[square(letter, children.shape[-1])] for letter in QUADRANTS)
    return sum(map(histogram_entropy, parts)) < histogram_entropy(parents)


def _split(values: Array, wavelet: str, out: Array | None = None) -> Array:
    """Transform one level along both axes. `out` may be `values` itself."""
    blocks = _blocks(wavelet, values.shape[-1], values.dtype)
    half, out = np.empty(values.shape, values.dtype), np.empty_like(values) if out is None else out
    for rows, reach, block, _ in blocks:
        np.matmul(block, values[..., reach, :], out=half[..., rows, :])
    for columns, reach, _, transposed in blocks:
        np.matmul(half[..., reach], transposed, out=out[..., columns])
    return out


@functools.lru_cache(maxsize=256)
def _blocks(wavelet: str, size: int, dtype: np.dtype) -> list[tuple[slice, slice, Array, Array]]:
    """Cut `_filters` into strips of rows, each with only the columns that are not zero."""
    matrix, height = _filters(wavelet, size).astype(dtype), size if size <= 64 else BLOCK
    blocks = []
    for top in range(0, size, height):
        rows = slice(top, top + height)
        first, last = np.flatnonzero(matrix[rows].any(axis=0))[[0, -1]]
        block = matrix[rows, first : last + 1]
        blocks.append((rows, slice(first, last + 1), block.copy(), block.T.copy()))
    return blocks


def _filters(wavelet: str, size: int) -> Array:
    """Make one level's matrix along one axis: low-pass over high-pass, the mean of two shifts."""
    if wavelet not in pywt.wavelist(kind="discrete"):
        raise ModelError(f"{wavelet!r} is not one of PyWavelets' discrete wavelets")
    shifts = (np.eye(size) + np.eye(size)[np.minimum(np.arange(size) + 1, size - 1)]) / 2
    low, high = pywt.dwt(shifts, wavelet, mode="constant", axis=0)  # the edge is repeated
    # Of the longer output, keep the half that is centred on the image.
    taps = pywt.Wavelet(wavelet).dec_lo
    first = round((np.average(range(len(taps)), weights=taps) - 1) / 2)
    first = min(max(first, 0), len(low) - size // 2)
    return np.vstack([band[first : first + size // 2] for band in (low, high)])


def atoms(packet: Packet, name: str, axis: int) -> Array:
    """Make the (node, image) matrix of a node along the rows (axis 0) or columns."""
    matrix = np.eye(packet.size)
    for letter in name:
        bands = np.split(_filters(packet.wavelet, len(matrix)), 2)
        matrix = bands[QUADRANTS[letter][axis]] @ matrix
    return matrix
