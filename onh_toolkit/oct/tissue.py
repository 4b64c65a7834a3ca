"""A volume's brightness on one scale, whatever the device stored: vitreous 0, typical tissue 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.status import Cause
from onh_toolkit.eye.topography import FILLER, Array

DEPTH_RANGE_MM = (0.5, 15.0)
WORKING_DZ_MM = 0.016  # finer samples are averaged, which also tames the speckle
RESOLVING_DZ_MM = 0.04  # deeper voxels do not show the layers one by one
# How many times typical tissue the brightest voxels are. Real logarithmic scans have 1.7 to 3.5.
LINEAR_RANGE, COMPRESSED_RANGE = 4.5, 3.2
BRIGHT_MM = 0.2  # every A-scan holds at least this much bright tissue
MIN_NOISE = 0.05
SPECKLE_SD = 1.1  # the most that the noise's SD can be, over the mean jump between neighbours


@dataclass(frozen=True, eq=False)
class Tissue:
    """A volume made ready for segmenting. Depths are in mm from its first sample.

    signal: (levels, B-scans, A-scans), with the vitreous at 0 and typical tissue at 1.
    noise: the SD of the vitreous on that scale.
    step: the distance between levels.
    start: the depth of the first level's upper edge.
    binned: whether each level is the mean of several samples.
    """

    signal: Array
    noise: float
    step: float
    start: float
    binned: bool

    @classmethod
    def of(cls, cube: Array, dz: float) -> Self:
        """From a cube[depth, B-scan, A-scan] whose samples are `dz` mm apart."""
        if len(cube) < 8 or not DEPTH_RANGE_MM[0] <= len(cube) * dz <= DEPTH_RANGE_MM[1]:
            raise ScanError(
                f"{len(cube)} samples of {dz:g} mm make the volume {len(cube) * dz:g} mm deep, but "
                f"it must have 8 or more over {DEPTH_RANGE_MM[0]:g} to {DEPTH_RANGE_MM[1]:g} mm: "
                "is depth the first axis, and its step in mm?",
                Cause.SCALE,
            )
        merged = min(max(1, round(WORKING_DZ_MM / dz)), len(cube) // 8)
        signal, noise = _normalised(displayed(cube, merged, dz))
        return cls(signal, noise, dz * merged, -dz / 2, merged > 1)

    @property
    def resolved(self) -> bool:
        return self.step <= RESOLVING_DZ_MM

    @cached_property
    def quality(self) -> float:
        """The contrast of tissue over the noise in dB. Even shading in the dark is no noise."""
        sample = _sample(self.signal)
        dark = ndimage.uniform_filter1d(sample, 5, axis=2)[..., 1:] < 0.5
        jumps = np.abs(np.diff(sample, axis=2))[dark]
        speckle = SPECKLE_SD * jumps.mean() if jumps.any() else self.noise
        return float(-20 * np.log10(max(min(self.noise, speckle), MIN_NOISE)))

    def level(self, depth: Array) -> Array:
        """Depths as levels from the volume's upper edge."""
        return (depth - self.start) / self.step

    def depth(self, level: Array) -> Array:
        return level * self.step + self.start

    def under(self, surface: Array, distances: Array) -> Array:
        """The signal at each of some distances under a surface that has no holes."""
        level = (self.level(surface) - 0.5).astype("f4")
        level = level + (distances / self.step).astype("f4")[:, None, None]
        np.clip(level, 0, len(self.signal) - 1.001, out=level)
        whole = np.floor(level)
        flat = _flat(whole.astype(np.intp))
        before, change = self.signal.take(flat), self.signal[1:].take(flat)
        level -= whole  # in place, as these lines are a tenth of a coarse cube's time
        change -= before
        change *= level
        return before + change


def voxels(cube: Array, start: Array, offsets: range) -> Array:
    """The voxels at each of some offsets from a level that varies from A-scan to A-scan."""
    levels = start + np.array(offsets)[:, None, None]
    np.minimum(np.maximum(levels, 0, out=levels), len(cube) - 1, out=levels)
    return cube.take(_flat(levels))


def along_depth(matrix: Array, cube: Array) -> Array:
    """A matrix applied to every A-scan."""
    flat = matrix.astype(np.float32) @ cube.reshape(len(cube), -1)
    return flat.reshape(len(matrix), *cube.shape[1:])


def displayed(cube: Array, merged: int, dz: float) -> Array:
    """The means of `merged` samples in depth, with linear brightness compressed and no filler."""
    sample = _sample(cube).astype(np.float32)
    sample = sample[np.abs(sample) < FILLER]
    result = np.zeros((len(cube) // merged, *cube.shape[1:]), np.float32)
    if not sample.size:
        return result
    sample = np.sort(sample[:: 1 + sample.size // 50_000])  # quantiles come faster so
    levels = np.quantile(sample, [0.01, 0.3, max(0.9, 1 - BRIGHT_MM / len(cube) / dz), 0.99, 0.999])
    power = _compression(levels)
    blocks = cube[: len(result) * merged].reshape(len(result), merged, *cube.shape[1:])
    if cube.dtype == np.uint8 and power == 1:
        return blocks.mean(axis=1, dtype=np.float32, out=result)
    darkest, vitreous, _, bright, _ = levels if power == 1 else np.maximum(levels, 0) ** power
    span = 2 * (bright - darkest)
    for level, block in zip(result, blocks, strict=True):  # a level at a time, to spare memory
        values = block.astype(np.float32)
        if power != 1:
            values = np.maximum(values, 0) ** power
        values[~((values >= darkest - span) & (values <= bright + span))] = vitreous
        values.mean(axis=0, out=level)
    return result


def _flat(levels: Array) -> Array:
    """Levels (n, B-scans, A-scans), changed in place into positions in the flattened cube."""
    levels *= levels[0].size
    levels += np.arange(levels[0].size).reshape(levels.shape[1:])
    return levels


def _normalised(cube: Array) -> tuple[Array, float]:
    """The cube, changed in place, and the vitreous's noise SD. With no tissue, it is all 0."""
    sample = _sample(cube)
    smooth = ndimage.uniform_filter1d(sample, 5, axis=2)
    threshold, total = smooth.mean(), smooth.sum(dtype=float)
    # Isodata. scikit-image's works on a histogram, which would move stored models' scores.
    for _ in range(8):
        bright = smooth > threshold
        if (count := np.count_nonzero(bright)) in (0, bright.size):
            return np.zeros_like(cube), 1.0
        above = np.sum(smooth * bright, dtype=float)
        threshold = (above / count + (total - above) / (bright.size - count)) / 2
    black, low, vitreous, high = np.quantile(np.sort(sample[~bright]), [0, 0.16, 0.5, 0.84])
    contrast = sample[bright].mean() - vitreous
    if contrast < 1.5 * (vitreous - low):  # noise alone
        return np.zeros_like(cube), 1.0
    # Dim tissue widens the upper tail, so that is used only where the lower one is clipped.
    noise = high - vitreous if black == low < vitreous else vitreous - low
    cube -= vitreous
    cube /= contrast
    return cube, max(float(noise / contrast), MIN_NOISE)


def _sample(cube: Array) -> Array:
    stride = max(1, cube.shape[1] // 12)
    return cube[:, stride // 2 :: stride]


def _compression(levels: Array) -> float:
    """The power that makes linear brightness look as devices show it, or 1 if it does already."""

    def spread(values: Array) -> float:
        _, vitreous, tissue, bright, brightest = values
        # A sprinkling of filler must not pass for the long tail of linear speckle.
        return (min(brightest, vitreous + 2 * (bright - vitreous)) - vitreous) / (tissue - vitreous)

    # On a linear scale the vitreous's noise is next to nothing beside the tissue.
    darkest, vitreous, tissue = levels[:3]
    quiet = vitreous - darkest < 0.1 * (tissue - vitreous)
    if tissue <= 0 or not quiet or spread(levels) < LINEAR_RANGE:
        return 1.0
    return 0.25 if spread(np.maximum(levels, 0) ** 0.25) < COMPRESSED_RANGE else 0.0625
