"""A volume's brightness on one scale, whatever the device stored: vitreous 0, typical tissue 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.status import Cause
from onh_toolkit.eye.topography import FILLER, Array

Pair = tuple[float, float]

DEPTH_RANGE_MM = (0.5, 15.0)
WORKING_DZ_MM = 0.016  # finer samples are averaged, which also tames the speckle
RESOLVING_DZ_MM = 0.04  # deeper voxels do not show the layers one by one
# The tissue's speckle over the vitreous's. Real logarithmic scans have 2 to 3, and squared 7 to 13.
SPECKLE_RATIO, MOST_SPECKLE_RATIO = 2.4, 3.2
SAMPLE_VOXELS = 50_000
MIN_NOISE = 0.05
SPECKLE_SD = 1.1  # the most that the noise's SD can be, over the mean jump between neighbours
UNCROPPED = "there is {} the B-scans: crop each picture to its B-scan"
BESIDE = "a fundus image or a border beside"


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
        """Prepare a cube[depth, B-scan, A-scan] whose samples are `dz` mm apart."""
        if len(cube) < 8 or not DEPTH_RANGE_MM[0] <= len(cube) * dz <= DEPTH_RANGE_MM[1]:
            raise ScanError(
                f"{len(cube)} samples of {dz:g} mm make the volume {len(cube) * dz:g} mm deep, but "
                f"it must have 8 or more over {DEPTH_RANGE_MM[0]:g} to {DEPTH_RANGE_MM[1]:g} mm: "
                "is depth the first axis, and its step in mm?",
                Cause.SCALE,
            )
        merged = min(max(1, round(WORKING_DZ_MM / dz)), len(cube) // 8)
        grey, step = displayed(cube, merged), dz * merged
        _refuse_surround(_sample(grey))
        # A volume that was interpolated in depth holds no more than the one it was made from.
        grain = min(_grain(grey), len(grey) // 8)
        thinned = grain if grain * step > RESOLVING_DZ_MM else 1
        signal, noise = _normalised(np.ascontiguousarray(grey[::thinned]))
        return cls(signal, noise, step * thinned, (step * (1 - thinned) - dz) / 2, merged > thinned)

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

    @property
    def lit(self) -> float:
        """The share of voxels above black, which an export with more contrast lowers."""
        return float(np.mean(_sample(self.signal) > _sample(self.signal).min()))

    def level(self, depth: Array) -> Array:
        """Convert depths to levels from the volume's upper edge."""
        return (depth - self.start) / self.step

    def depth(self, level: Array) -> Array:
        return level * self.step + self.start

    def under(self, surface: Array, distances: Array) -> Array:
        """Interpolate the signal at some distances under a surface that has no holes."""
        level = (self.level(surface) - 0.5).astype("f4")
        level = level + (distances / self.step).astype("f4")[:, None, None]
        np.clip(level, 0, len(self.signal) - 1.001, out=level)
        whole = np.floor(level)
        flat = _flat(whole.astype(np.intp))
        before, change = (self.signal[first:].take(flat, mode="wrap") for first in (0, 1))
        level -= whole  # in place, as these lines are a tenth of a coarse cube's time
        change -= before
        change *= level
        return before + change


def voxels(cube: Array, start: Array, offsets: range) -> Array:
    """Take the voxels at some offsets from a level that varies from A-scan to A-scan."""
    levels = start + np.array(offsets)[:, None, None]
    np.minimum(np.maximum(levels, 0, out=levels), len(cube) - 1, out=levels)
    return cube.take(_flat(levels))


def along_depth(matrix: Array, cube: Array) -> Array:
    """Apply a matrix to every A-scan."""
    flat = matrix.astype(np.float32) @ cube.reshape(len(cube), -1)
    return flat.reshape(len(matrix), *cube.shape[1:])


def displayed(cube: Array, merged: int) -> Array:
    """Average `merged` samples in depth, on a device's usual grey scale and with no filler."""
    sample = _sample(cube)[:: 1 + _sample(cube).size // SAMPLE_VOXELS].astype(np.float32)
    known = sample[np.abs(sample) < FILLER]
    result = np.zeros((len(cube) // merged, *cube.shape[1:]), np.float32)
    if not known.size:
        return result
    darkest, vitreous, tissue, bright = _percentiles(known, [1, 30, 90, 99])

    def unfilled(values: Array, power: float = 1) -> Array:
        # Stretched levels have a long tail, which is no filler.
        span = (bright - darkest) * (3 ** min(1 / power, 8) - 1)
        return np.where((values >= darkest - span) & (values <= bright + span), values, vitreous)

    has_tail = bright - vitreous > 2 * (tissue - vitreous)  # as every stretched real scan has
    power = _compression(unfilled(sample)) if has_tail else 1.0
    blocks = cube[: len(result) * merged].reshape(len(result), merged, *cube.shape[1:])
    if cube.dtype == np.uint8 and power == 1:
        return blocks.mean(axis=1, dtype=np.float32, out=result)
    for level, block in zip(result, blocks, strict=True):  # a level at a time, to spare memory
        values = unfilled(block.astype(np.float32), power)
        (values if power == 1 else np.maximum(values, 0) ** power).mean(axis=0, out=level)
    return result


def _refuse_surround(sample: Array) -> None:
    """Raise `ScanError` if the B-scans show more than a bright retina on a dark ground."""
    black, middle, white = _percentiles(sample, [1, 50, 99])
    picture = (sample.mean(axis=1) - black) / (white - black or np.inf)
    ends = picture[[0, -1]].mean(axis=1)
    if ends[0] > 0.6 and middle - black > 0.65 * (white - black):
        raise ScanError("the greys are reversed: export the B-scans white on black", Cause.INVERTED)
    even = np.mean(sample[..., 1:] == sample[..., :-1], axis=(1, 2))  # a border has no speckle
    has_bar = even.mean() < 0.85 and np.any((even[[0, -1]] > 0.7) & (ends > 0.5))
    # Every A-scan is equally dark somewhere, in the vitreous or behind the eye.
    darkest = np.sort(picture, axis=0)[len(picture) // 20]
    # A dim fundus image is known by being the same in the next picture, which speckle never is.
    same, lit = sample[:, 1:] == sample[:, :-1], sample[:, 1:] > 0.95 * black + 0.05 * white
    repeated = (np.mean(same & lit, axis=(0, 1)) > 0.25) & (same.mean(axis=(0, 1)).min() < 0.3)
    if has_bar or np.mean(repeated | (darkest > _percentiles(darkest, [20]) + 0.15)) > 0.02:
        raise ScanError(UNCROPPED.format("a bright border above or below" if has_bar else BESIDE))


def _grain(cube: Array) -> int:
    """Count the levels over which the speckle changes as much as from A-scan to A-scan."""
    down, along = (np.abs(np.diff(_sample(cube), axis=axis)).mean() for axis in (0, 2))
    return round(along / down) if down else 1


def _flat(levels: Array) -> Array:
    """Change levels (n, B-scans, A-scans) in place into positions in the flattened cube."""
    levels *= levels[0].size
    levels += np.arange(levels[0].size).reshape(levels.shape[1:])
    return levels


def _normalised(cube: Array) -> tuple[Array, float]:
    """Scale the cube in place, and measure the vitreous's noise SD. With no tissue, all is 0."""
    sample = _sample(cube)
    smooth = ndimage.uniform_filter1d(sample, 5, axis=2)
    threshold, total = smooth.mean(), float(smooth.sum())
    # Isodata. scikit-image's works on a histogram, which would move stored models' scores.
    for _ in range(8):
        bright = smooth > threshold
        if (count := np.count_nonzero(bright)) in (0, bright.size):
            return np.zeros_like(cube), 1.0
        above = float(np.vdot(smooth, bright.astype(np.float32)))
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


def _percentiles(values: Array, percents: list[int]) -> Array:
    """Pick percentiles from the sorted values, which is several times faster than numpy's own."""
    return np.sort(values, axis=None)[np.array(percents) * values.size // 100]


def _sample(cube: Array) -> Array:
    """Take a dozen of the B-scans."""
    stride = max(1, cube.shape[1] // 12)
    return cube[:, stride // 2 :: stride]


def _compression(sample: Array) -> float:
    """Find the power that undoes stretched grey levels, such as linear or squared ones, or 1.

    A stretch makes the tissue's speckle far stronger than the vitreous's, whatever the anatomy.
    """
    smooth = ndimage.uniform_filter1d(sample, 4, axis=2)[..., 1:]
    low, high = _percentiles(smooth, [40, 90])
    parts, power = (smooth <= low, smooth >= high), 1.0
    # Where the vitreous was cut to black, its speckle is understated.
    least = 0.5 if np.mean(sample == sample.min()) > 0.25 else 1 / 16
    for most in (MOST_SPECKLE_RATIO, 0, 0):  # Newton's steps, if the first finds a stretch
        values = np.sign(sample) * np.abs(sample) ** power
        jumps = np.abs(np.diff(values, axis=2))
        calm, rough = (jumps[part].mean() for part in parts)
        if not (calm > 0 and rough > most * calm):
            break
        dark, light = (np.abs(values[..., 1:][part]).mean() for part in parts)
        excess = np.log(rough / calm / SPECKLE_RATIO) / np.log(light / dark)
        power = max(least, power * (1 - excess))
    return float(power)
