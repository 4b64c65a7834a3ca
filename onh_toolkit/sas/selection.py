"""Which wavelet coefficients to keep: those that are large in many training images."""

import numpy as np

from onh_toolkit.sas.packet import Packet, square
from onh_toolkit.scan import Array

SAMPLE = 1024  # of a larger node's coefficients are enough to place its threshold


def count_large(packet: Packet, coefficients: Array) -> Array:
    """In how many of the (images, size, size) each usable detail coefficient is large."""
    counts = np.zeros(coefficients.shape[1:], np.int32)
    for rows, columns in packet.details():
        sizes = np.abs(coefficients[:, rows, columns])
        values = sizes.reshape(len(sizes), -1)
        thresholds = isodata(values[:, :: values.shape[1] // SAMPLE | 1])
        counts[rows, columns] = (sizes > thresholds[:, None, None]).sum(axis=0, dtype=np.int32)
    return counts


def select(packet: Packet, counts: Array, most: int) -> Array:
    """Flat positions of the whole deepest level, and of the `most` other details most often large.

    By count alone, vessels' fine edges would crowd out the coarse details that show a notch.
    """
    positions = np.arange(counts.size).reshape(counts.shape)
    deepest = max((name for name in packet.splits if not name.strip("a")), key=len)
    coarse = positions[square(deepest, packet.size)].ravel()
    details = np.setdiff1d(np.concatenate([positions[p].ravel() for p in packet.details()]), coarse)
    ranked = details[np.argsort(-counts.ravel()[details], kind="stable")]
    return np.sort(np.concatenate([coarse, ranked[: min(most, len(details) // 8)]]))


def isodata(values: Array) -> Array:
    """Ridler and Calvard's threshold of each row: midway between the means below and above it."""
    ordered = np.sort(values, axis=1)
    running = np.cumsum(ordered, axis=1)
    below = np.arange(1, ordered.shape[1], dtype=ordered.dtype)
    midway = (running[:, :-1] / below + (running[:, -1:] - running[:, :-1]) / below[::-1]) / 2
    first = (midway <= ordered[:, 1:]).argmax(axis=1)  # the lowest cut that is its own midpoint
    return midway[range(len(values)), first]
