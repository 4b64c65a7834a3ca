"""A few numbers that sum up each eye: its mixture of patterns of damage, and its shape."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF, PCA

from onh_toolkit.cohort.people import number_people
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.topography import Array
from onh_toolkit.stats.inference import normal_scores
from onh_toolkit.stats.maps import Maps

SPLITS = 3
PATTERN_NAMES = {f"pattern_{n}": f"Pattern {n} of damage" for n in range(1, 7)}
COMPONENT_NAMES = {f"component_{n}": f"Component {n} of shape" for n in (1, 2, 3)}
MAX_EYES, PEOPLE_A_PATTERN = 2000, 4  # that patterns are learnt from


@dataclass(frozen=True, eq=False)
class Patterns:
    """A cohort's patterns of damage, the largest first. Get them from `Analysis.patterns`.

    Attributes
    ----------
    maps : ndarray (patterns, rows, columns)
        From 0 to 1, as right eyes centred on the disc.
    weights : DataFrame
        By id, `pattern_1` and so on: how much deeper than healthy each pattern makes the eye at
        its peak, in mm. NaN for an eye with no map.
    replication : Series
        The correlation between each pattern as two random halves of the people give it. The maps
        share one prior, which flatters it.
    explained : float
        The share of the maps' sum of squares that the patterns hold.
    x, y : ndarray
        The columns' and rows' positions in mm, +x nasal and +y superior.
    """

    maps: Array
    weights: pd.DataFrame
    replication: pd.Series
    explained: float
    x: Array
    y: Array


def damage_patterns(maps: Maps, eyes: pd.DataFrame, count: int, seed: int = 0) -> Patterns:
    """Split the eyes' losses of tissue into a few patterns, by non-negative factorisation."""
    losses, rng = maps.pixels.T.clip(lower=0), np.random.default_rng(seed)
    some = losses.sample(min(len(losses), MAX_EYES), random_state=seed)
    people = number_people(eyes["patient"][some.index], len(some))
    if not 1 <= count <= (most := (people.max() + 1) // PEOPLE_A_PATTERN):
        raise OnhError(f"these people can give from 1 to {most} patterns, not {count}")

    def factorised(rows: pd.DataFrame) -> NMF:
        return NMF(count, init="nndsvda", tol=1e-3, max_iter=2000, random_state=seed).fit(rows)

    whole, agreement = factorised(some), []
    for _ in range(SPLITS):
        first = rng.permutation(people.max() + 1)[people] % 2 == 0
        one, other = (factorised(some[half]).components_ for half in (first, ~first))
        one = _matched(one, whole.components_)
        agreement.append(np.diag(_correlations(one, _matched(other, one))))
    weights, shapes = whole.transform(losses), whole.components_
    explained = 1 - np.sum((losses.to_numpy() - weights @ shapes) ** 2) / np.sum(losses.values**2)
    order, peaks = np.argsort(-weights.sum(axis=0) * shapes.sum(axis=1)), shapes.max(axis=1)
    names = [f"pattern_{n + 1}" for n in range(count)]
    table = pd.DataFrame((weights * peaks)[:, order], losses.index, names).reindex(eyes.index)
    images = (shapes / peaks[:, None])[order].reshape(count, len(maps.y), len(maps.x))
    replication = pd.Series(np.mean(agreement, axis=0)[order], names, name="replication")
    return Patterns(images, table, replication, explained, maps.x, maps.y)


def components(measures: pd.DataFrame) -> pd.DataFrame:
    """Give the first principal components of the measures, each made normal by rank."""
    normal = normal_scores(measures).dropna(how="all").fillna(0)
    if min(normal.shape) < (count := len(COMPONENT_NAMES)):
        raise OnhError(f"principal components need {count} measures of shape")
    values = PCA(count, svd_solver="full").fit_transform(normal)
    return pd.DataFrame(values, normal.index, [*COMPONENT_NAMES]).reindex(measures.index)


def _correlations(first: Array, second: Array) -> Array:
    return np.corrcoef(first, second)[: len(first), len(first) :]


def _matched(patterns: Array, reference: Array) -> Array:
    """Put patterns in the order of the reference's that they are most like."""
    return patterns[linear_sum_assignment(_correlations(reference, patterns), maximize=True)[1]]
