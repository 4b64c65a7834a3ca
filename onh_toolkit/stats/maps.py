"""Where two groups differ, over any number of pixels or sectors, with people as the cases."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from statsmodels.stats.weightstats import CompareMeans, DescrStatsW

from onh_toolkit.cohort.people import labels_and_people
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.topography import Array
from onh_toolkit.published import DIAGNOSES
from onh_toolkit.stats.validation import Validation

MIN_PEOPLE = 3
BLOCK = 250  # permutations at a time
MAX_SIDE, MAX_SCANS, CHUNK = 64, 4000, 128  # pixels; scans of each group; scans at a time


@dataclass(frozen=True, eq=False)
class Maps:
    """Abnormality, in mm deeper than healthy, as right eyes centred on the disc.

    Attributes
    ----------
    pixels, sectors, hours : DataFrame
        A row a place; `pixels` is indexed by y and x. From `eye_maps`, a column an eye. From
        `group_maps`, the columns of `compare_places`, so that each table is corrected by itself.
    x, y : ndarray
        The columns' and rows' positions in mm, +x nasal and +y superior.
    """

    pixels: pd.DataFrame
    sectors: pd.DataFrame
    hours: pd.DataFrame
    x: Array
    y: Array

    def image(self, column: str) -> Array:
        """Give a column of `pixels` as (rows, columns)."""
        return self.pixels[column].to_numpy().reshape(len(self.y), len(self.x))


def eye_maps(validation: Validation, scans: LazyScans) -> Maps:
    """Gather the abnormality maps, each made by the model that left its person out."""
    table = validation.scores.assign(row=np.arange(len(scans))).dropna(subset="score")
    parts: dict[str, list[pd.DataFrame]] = {"pixel": [], "sector": [], "hour": []}
    for fold, rows in table.groupby("fold")["row"]:
        for some in np.split(np.sort(rows), range(CHUNK, len(rows), CHUNK)):
            maps = validation.classifiers[fold].abnormality_maps(scans[some])
            step = -(-len(maps.x) // MAX_SIDE)
            kept = slice(step // 2, None, step)
            x, y = maps.x[kept], maps.y[kept]
            values = maps.values[:, kept, kept].reshape(len(some), -1).copy()
            parts["pixel"].append(pd.DataFrame(values, maps.ids))
            for by in ("sector", "hour"):
                parts[by].append(maps.profiles(by).rename_axis(columns=by))
    pixels, sectors, hours = (pd.concat(part).dropna().T for part in parts.values())
    pixels.index = pd.MultiIndex.from_product([y, x], names=["y", "x"])
    return Maps(pixels, sectors, hours, x, y)


def group_maps(maps: Maps, scores: pd.DataFrame, seed: int = 0) -> Maps:
    """Compare the maps of the groups in a table of scores."""
    table = scores[(scores["label"] >= 0) & scores.index.isin(maps.pixels.columns)]
    table = table.sample(frac=1, random_state=seed).groupby("label").head(MAX_SCANS)
    pixels, sectors, hours = (
        compare_places(part[table.index].T, table["label"], table["patient"], seed=seed)
        for part in (maps.pixels, maps.sectors, maps.hours)
    )
    return Maps(pixels, sectors, hours, maps.x, maps.y)


def compare_places(
    values: pd.DataFrame,
    labels: ArrayLike,
    patients: ArrayLike | None = None,
    permutations: int = 1999,
    seed: int = 0,
) -> pd.DataFrame:
    """Compare the groups at every place, allowing for the number of places.

    Each person counts once, with the mean of their scans; one with an eye in each group counts as
    glaucoma, with that eye. The diagnoses are shuffled among the people, and each place's Welch t
    is set against the largest anywhere (Westfall and Young). So if the groups do not differ, the
    chance that any p is below 0.05 is 5%.

    Parameters
    ----------
    values : DataFrame
        A row a scan, and a column a pixel or sector. A row with any NaN is left out.
    labels, patients : array-like (scans,)
    permutations, seed : int

    Returns
    -------
    DataFrame
        A row a place: `normal` and `glaucoma`, the means, each with the `_low` and `_high` of its
        95% interval and its `_people`; their `difference`, with Welch's interval; `t`; and
        `p_corrected`, which tests that difference against zero.

    Examples
    --------
    >>> values = pd.DataFrame({"TI": [*range(8), *range(10, 18)], "N": [1, 2] * 8})
    >>> (compare_places(values, [0] * 8 + [1] * 8)["p_corrected"] < 0.05).to_dict()
    {'TI': True, 'N': False}
    """
    means, ill = _person_means(values, labels, patients)
    table, groups = pd.DataFrame(index=values.columns), _described(means, ill)
    for name, group in zip(DIAGNOSES.values(), groups, strict=True):
        table[[name, f"{name}_low", f"{name}_high"]] = np.c_[group.mean, *group.tconfint_mean()]
        table[f"{name}_people"] = len(group.data)
    centred = means - means.mean(axis=0)
    [t] = _welch(ill[None], centred)
    shuffled = np.random.default_rng(seed).permuted(np.tile(ill, (permutations, 1)), axis=1)
    blocks = np.split(shuffled, range(BLOCK, permutations, BLOCK))
    largest = np.sort(np.concatenate([np.abs(_welch(b, centred)).max(axis=1) for b in blocks]))
    beyond = permutations - np.searchsorted(largest, np.abs(t) * (1 - 1e-4))  # ties count
    table["difference"] = table["glaucoma"] - table["normal"]
    table = table.assign(t=t, p_corrected=(1 + beyond) / (1 + permutations))
    with np.errstate(invalid="ignore"):  # a place where nobody differs has no interval
        low, high = CompareMeans(*groups[::-1]).tconfint_diff(usevar="unequal")
    return table.assign(difference_low=low, difference_high=high)


def share_lost(
    values: pd.DataFrame, labels: ArrayLike, patients: ArrayLike | None = None
) -> pd.DataFrame:
    """Estimate what share of a width or area the glaucoma group lacks, beside the normal group.

    Parameters
    ----------
    values, labels, patients
        As for `compare_places`. The values are positive, such as the rim width in each sector.

    Returns
    -------
    DataFrame
        A row a place: the means of `normal` and `glaucoma`, and `lost`, which is one less their
        ratio, with the `_low` and `_high` of its 95% interval.

    Examples
    --------
    >>> rim = pd.DataFrame({"TI": [3, 4, 5, 0.5, 1, 1.5]})
    >>> share_lost(rim, [0, 0, 0, 1, 1, 1])["lost"].to_dict()
    {'TI': 0.75}
    """
    normal, glaucoma = groups = _described(*_person_means(values, labels, patients))
    ratio = glaucoma.mean / normal.mean
    # The delta method gives the standard error of the ratio's logarithm.
    error = np.hypot(*(group.std_mean / group.mean for group in groups))
    factor = np.exp(stdtrit(min(normal.nobs, glaucoma.nobs) - 1, 0.975) * error)
    ends = {"lost": 1 - ratio, "lost_low": 1 - ratio * factor, "lost_high": 1 - ratio / factor}
    return pd.DataFrame({"normal": normal.mean, "glaucoma": glaucoma.mean, **ends}, values.columns)


def _person_means(
    values: pd.DataFrame, labels: ArrayLike, patients: ArrayLike | None
) -> tuple[Array, Array]:
    """Give the (people, places) means, and whether each person has glaucoma."""
    labels, people = labels_and_people(labels, patients, values.index)
    known = (labels >= 0) & values.notna().all(axis=1).to_numpy()
    worst = pd.Series(np.where(known, labels, -1)).groupby(people).transform("max").to_numpy()
    used = known & (labels == worst)
    ill = pd.Series(labels[used]).groupby(people[used]).max().to_numpy() == 1
    if min(ill.sum(), (~ill).sum()) < MIN_PEOPLE:
        raise OnhError(f"too few eyes: this needs {MIN_PEOPLE} people in both groups")
    return values[used].groupby(people[used]).mean().to_numpy(np.float32), ill


def _described(means: Array, ill: Array) -> list[DescrStatsW]:
    return [DescrStatsW(means[rows].astype(float)) for rows in (~ill, ill)]


def _welch(ill: Array, centred: Array) -> Array:
    """Compute Welch's t as (groupings, places), for people whose values sum to zero."""
    first, second = int(ill[0].sum()), int((~ill[0]).sum())
    members, squared = ill.astype(np.float32), centred**2
    sums, squares, total = members @ centred, members @ squared, squared.sum(axis=0)
    variance = (squares - sums**2 / first) / (first * (first - 1))
    variance += (total - squares - sums**2 / second) / (second * (second - 1))
    least = 1e-7 * total / len(centred) + 1e-30
    return sums * (1 / first + 1 / second) / np.sqrt(np.maximum(variance, least))
