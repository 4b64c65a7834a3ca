"""Which wavelet coefficients to keep: those that are large in many training images."""

from collections.abc import Sequence

import numpy as np

from onh_toolkit.eye.topography import Array
from onh_toolkit.sas.packet import square

Squares = Sequence[tuple[slice, slice]]


def count_large(coefficients: Array, details: Squares, sample: int | None = None) -> Array:
    """Count in how many of the (images, size, size) each coefficient of the `details` is large.

    Each node of each image has its own threshold, which a `sample` of its coefficients may set.
    """
    counts = np.zeros(coefficients.shape[1:], np.int32)
    for rows, columns in details:
        sizes = np.abs(coefficients[:, rows, columns])
        values = sizes.reshape(len(sizes), -1)
        thresholds = isodata(values[:, :: values.shape[1] // sample | 1] if sample else values)
        counts[rows, columns] = (sizes > thresholds[:, None, None]).sum(axis=0, dtype=np.int32)
    return counts


def select(counts: Array, details: Squares, node: str, most: int) -> Array:
    """Give the flat positions of one whole `node`, and of the `most` details most often large."""
    positions = np.arange(counts.size).reshape(counts.shape)
    coarse = positions[square(node, len(counts))].ravel()
    usable = np.zeros(counts.shape, bool)
    for part in details:
        usable[part] = True
    others = np.setdiff1d(positions[usable], coarse)
    ranked = others[np.argsort(-counts.ravel()[others], kind="stable")]
    return np.sort(np.concatenate([coarse, ranked[: min(most, len(others) // 8)]]))


def isodata(values: Array) -> Array:
    """Find Ridler and Calvard's threshold of each row: midway between the means either side.

    scikit-image's takes one image at a time, and would be most of the time of training.
    """
    ordered = np.sort(values, axis=1)
    running = np.cumsum(ordered, axis=1)
    below = np.arange(1, ordered.shape[1], dtype=ordered.dtype)
    midway = (running[:, :-1] / below + (running[:, -1:] - running[:, :-1]) / below[::-1]) / 2
    first = (midway <= ordered[:, 1:]).argmax(axis=1)  # the lowest cut that is its own midpoint
    return midway[range(len(values)), first]
