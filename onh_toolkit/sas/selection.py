"""Which wavelet coefficients to keep: those that are large in many training images."""

import numpy as np

from onh_toolkit.eye.scan import Array
from onh_toolkit.sas.packet import Packet, square

SAMPLE = 1024  # of a larger node's coefficients are enough to place its threshold


def count_large(packet: Packet, coefficients: Array, as_published: bool = False) -> Array:
    """In how many of the (images, size, size) each usable detail coefficient is large."""
    counts = np.zeros(coefficients.shape[1:], np.int32)
    for rows, columns in packet.details(as_published):
        sizes = np.abs(coefficients[:, rows, columns])
        values = sizes.reshape(len(sizes), -1)
        thresholds = isodata(values[:, :: values.shape[1] // SAMPLE | 1])
        counts[rows, columns] = (sizes > thresholds[:, None, None]).sum(axis=0, dtype=np.int32)
    return counts


def select(packet: Packet, counts: Array, most: int, as_published: bool = False) -> Array:
    """Flat positions of the whole deepest level, and of the `most` other details most often large.

    By count alone, vessels' fine edges would crowd out the coarse details that show a notch.
    The paper keeps only the deepest level's approximation whatever its count.
    """
    positions = np.arange(counts.size).reshape(counts.shape)
    deepest = max((name for name in packet.splits if not name.strip("a")), key=len)
    if as_published:
        deepest += "a"
    coarse = positions[square(deepest, packet.size)].ravel()
    usable = np.zeros(counts.shape, bool)
    for part in packet.details(as_published):
        usable[part] = True
    details = np.setdiff1d(positions[usable], coarse)
    ranked = details[np.argsort(-counts.ravel()[details], kind="stable")]
    return np.sort(np.concatenate([coarse, ranked[: min(most, len(details) // 8)]]))


def isodata(values: Array) -> Array:
    """Ridler and Calvard's threshold of each row: midway between the means below and above it.

    scikit-image's takes one image at a time, and would be most of the time of training.
    """
    ordered = np.sort(values, axis=1)
    running = np.cumsum(ordered, axis=1)
    below = np.arange(1, ordered.shape[1], dtype=ordered.dtype)
    midway = (running[:, :-1] / below + (running[:, -1:] - running[:, :-1]) / below[::-1]) / 2
    first = (midway <= ordered[:, 1:]).argmax(axis=1)  # the lowest cut that is its own midpoint
    return midway[range(len(values)), first]
