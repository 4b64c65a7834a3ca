"""Which rows are one person, one eye or one visit, and how values are matched to rows."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from onh_toolkit.errors import ModelError, OnhError
from onh_toolkit.eye.scan import Array


def aligned(values: Any, index: pd.Index | None) -> Any:
    """A Series in the order of `index` if they share their ids; anything else goes by position."""
    if index is None or not isinstance(values, pd.Series) or values.index.equals(index):
        return values
    shared = index.isin(values.index)
    if shared.all() and values.index.is_unique:
        return values.reindex(index)
    numbered = (each.equals(pd.RangeIndex(len(each))) for each in (index, values.index))
    if shared.any() and len(values) == len(index) and not any(numbered):
        raise OnhError(
            f"{values.name or 'a Series'} is indexed by other ids than the eyes, or repeats "
            "some: give it the same index, or match by position with .to_numpy()"
        )
    return values


def checked_labels(y: ArrayLike, count: int) -> Array:
    labels = np.asarray(y)
    if labels.shape != (count,):
        raise ModelError(f"there are {count} eyes but the labels have the shape {labels.shape}")
    if not np.isin(labels, [-1, 0, 1]).all():
        raise ModelError("a label must be 1 (glaucoma), 0 (normal) or -1 (no diagnosis)")
    return labels.astype(int)


def number_people(groups: ArrayLike | None, eyes: int) -> Array:
    """Each eye's person as 0, 1, 2..., whatever the rows' order. With no groups, each is one."""
    if groups is None:
        return np.arange(eyes)
    if np.shape(groups) != (eyes,):
        raise OnhError(f"there are {eyes} eyes but the groups have the shape {np.shape(groups)}")
    people = pd.factorize(np.asarray(groups), sort=True)[0]
    if (people < 0).any():
        raise OnhError(f"the patient is missing in row {np.argmax(people < 0)}")
    return people


def labels_and_people(y: ArrayLike, groups: ArrayLike | None, ids: pd.Index) -> tuple[Array, Array]:
    """The arguments of a classifier's `fit`, checked and in the order of its rows."""
    return checked_labels(aligned(y, ids), len(ids)), number_people(aligned(groups, ids), len(ids))


def number_eyes(table: pd.DataFrame) -> pd.Series:
    """One number for all the scans of an eye. A scan of unknown side is an eye of its own."""
    sides = table.reindex(columns=["eye"])["eye"].astype(object)
    sides = sides.where(sides.isin(["OD", "OS"]), np.arange(len(table)).astype(str))
    return table.groupby([table["patient"].to_numpy(), sides.to_numpy()], dropna=False).ngroup()


def count_scans(table: pd.DataFrame) -> str:
    """The rows in words: "3 eyes", or "9 scans of 3 eyes" if some eye has several."""
    eyes = number_eyes(table).nunique()
    if eyes == len(table):
        return f"{eyes:,} eyes"
    return f"{len(table):,} scans of {eyes:,} eyes"
