"""Where a departure is beyond those of healthy eyes, on the map and round the disc.

The limits are on an eye's largest patch or region, so that their chances are those of any mark at
all. They come from healthy training eyes, each mapped by a model that left its person out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from onh_toolkit.errors import ModelError
from onh_toolkit.eye.topography import Array, sector_masks
from onh_toolkit.sas.damage import DamageModel
from onh_toolkit.sas.images import Grid

CHANCES = (0.05, 0.01)
FOLDS = 10
PATCH_SD = 2  # a patch is where the map is over this many SDs of healthy eyes' maps
PROFILE_RADIUS_MM = 1.25
DIVISIONS = ("sector", "hour")


@dataclass(frozen=True, eq=False)
class HealthyLimits:
    """One channel's limits. people: a number for the person of each of the healthy eyes."""

    model: DamageModel
    people: Array

    def marks(self, maps: Array) -> Array:
        """Mark each pixel of (..., size, size) maps: 1 past the 5% limit, and 2 past the 1%."""
        return _passed(patch_volumes(maps, self.model.spread), self._limits["patch"])

    def profile_limits(self, by: str) -> Array:
        """Give the 5% and the 1% limit of the map's mean in each region, as (2, regions)."""
        spread = region_means(self.model.spread, self.model.grid, by)
        return np.outer(self._limits[by], spread)

    @cached_property
    def _limits(self) -> dict[str, Array]:
        model, grid = self.model, self.model.grid
        # In runs, since a model that does not know its people has fellow eyes side by side.
        ranks = np.unique(self.people, return_inverse=True)[1]
        folds = ranks * FOLDS // (ranks.max() + 1)
        largest: dict[str, list[float]] = {name: [] for name in ("patch", *DIVISIONS)}
        for fold in np.unique(folds):
            if np.sum(folds != fold) < 2:
                continue
            others = replace(model, healthy=model.healthy[folds != fold])
            maps = others.maps(model.healthy[folds == fold])
            largest["patch"].extend(patch_volumes(maps, others.spread).max(axis=(1, 2)))
            for by in DIVISIONS:
                ratios = region_means(maps, grid, by) / region_means(others.spread, grid, by)
                largest[by].extend(np.abs(ratios).max(axis=1))
        return {name: upper_limits(np.array(values)) for name, values in largest.items()}


@dataclass(frozen=True, eq=False, repr=False)
class AbnormalityMaps:
    """Many eyes' maps of one channel, in the right-eye frame, each centred on its disc.

    Attributes
    ----------
    ids : pandas.Index
    values : ndarray of shape (eyes, size, size)
        Each eye less its healthy reference, in the channel's unit. NaN for an eye that has no
        score.
    measured : ndarray of shape (eyes, size, size)
        False where a hole in the scan was filled in.
    x, y : ndarray of shape (size,)
        The columns' and rows' positions, in mm from the disc's centre.
    """

    ids: pd.Index
    values: Array
    measured: Array
    limits: HealthyLimits

    @property
    def x(self) -> Array:
        return self.limits.model.grid.axis

    @property
    def y(self) -> Array:
        return -self.x

    @property
    def marks(self) -> Array:
        """(eyes, size, size): 1 beyond the 5% limit of healthy eyes, 2 beyond the 1%, else 0."""
        return self.limits.marks(self.values) * self.measured

    def profiles(self, by: str = "sector") -> pd.DataFrame:
        """Average each eye's map by "sector" or clock "hour", within 1.25 mm of the centre."""
        return region_table(self.values, self.ids, self.limits.model.grid, by)


def region_table(maps: Array, names: Any, grid: Grid, by: str) -> pd.DataFrame:
    """Tabulate `region_means`, with a row for each map and a column for each region."""
    return pd.DataFrame(region_means(maps, grid, by), names, list(regions(grid, by)))


def profile(values: Array, grid: Grid, by: str, limits: HealthyLimits | None) -> pd.DataFrame:
    """Average one map in each region, and count the limits that it passes."""
    means = region_means(values, grid, by)
    bounds = np.full((2, len(means)), np.nan) if limits is None else limits.profile_limits(by)
    columns = {"departure": means, "limit_5": bounds[0], "limit_1": bounds[1]}
    columns["mark"] = _passed(np.abs(means), bounds)
    return pd.DataFrame(columns, pd.Index(list(regions(grid, by)), name=by))


def regions(grid: Grid, by: str) -> dict[str | int, Array]:
    """Mark the pixels of each region, from temporal through superior. Hour 9 is always temporal."""
    if by not in DIVISIONS:
        raise ModelError(f"a profile is by {' or '.join(DIVISIONS)}, not {by!r}")
    x, y = np.meshgrid(grid.axis, -grid.axis)
    near = np.hypot(x, y) < PROFILE_RADIUS_MM
    if by == "sector":
        return {name: mask & near for name, mask in sector_masks(x, y).items()}
    from_temporal = np.floor(np.degrees(np.arctan2(y, -x)) / 30 + 0.5) % 12
    return {(8 + count) % 12 + 1: (from_temporal == count) & near for count in range(12)}


def region_means(maps: Array, grid: Grid, by: str) -> Array:
    """Average (..., size, size) maps in each region, as (..., regions)."""
    return np.stack([maps[..., mask].mean(axis=-1) for mask in regions(grid, by).values()], -1)


def patch_volumes(maps: Array, spread: Array) -> Array:
    """Give each pixel of (..., size, size) maps the sum over its patch; 0 outside any.

    A limit on single pixels would be set by the spikes of a few healthy eyes, and miss most damage.
    """
    within_a_map = np.zeros((3,) * maps.ndim, bool)
    within_a_map[(1,) * (maps.ndim - 2)] = ndimage.generate_binary_structure(2, 1)
    sizes = np.where(np.abs(maps) > PATCH_SD * spread, np.abs(maps), 0)
    patches, _ = ndimage.label(sizes, within_a_map)
    return np.bincount(patches.ravel(), sizes.ravel())[patches]


def upper_limits(values: Array) -> Array:
    """Find what a further value exceeds with each of the `CHANCES`, whatever the distribution.

    NaN where there are too few values to say: 5% takes 19, and 1% takes 99.

    >>> upper_limits(np.arange(1, 60))
    array([57., nan])
    """
    allowed = np.floor(np.multiply(CHANCES, len(values) + 1) + 1e-9).astype(int)
    return np.append(np.nan, np.sort(values)[::-1])[allowed]


def _passed(sizes: Array, limits: Array) -> Array:
    return np.array([sizes > limit for limit in limits]).sum(axis=0, dtype=np.int8)
