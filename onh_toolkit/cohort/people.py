"""Which rows are one person, one eye or one visit, and how values are matched to rows."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from onh_toolkit.errors import ModelError, OnhError
from onh_toolkit.eye.topography import Array
from onh_toolkit.io.text import some


def matched_rows(given: pd.Index, wanted: pd.Index, what: str) -> Array | slice:
    """Find where each wanted id stands among those given, or go by position if they share none.

    Rows that are merely numbered from 0 have no ids to disagree with.
    """
    if given.equals(wanted):
        return slice(None)
    found = wanted.isin(given)
    if found.all() and given.is_unique:
        return given.get_indexer(wanted)
    texts = [ids.astype(str).str.casefold() for ids in (given, wanted)]
    numbered = (ids.tolist() == list(map(str, range(len(ids)))) for ids in texts)
    if texts[1].isin(texts[0]).any() and not any(numbered):
        odd = [*wanted[~found], *given[given.duplicated() | ~given.isin(wanted)]]
        raise OnhError(
            f"the ids of {what} match only some of the eyes', or repeat: see {some(odd)}. "
            "Correct them, or leave the ids out to match by position"
        )
    return slice(None)


def aligned(values: Any, index: pd.Index | None) -> Any:
    """Put a Series in the order of `index`. Anything else goes by position."""
    if index is None or not isinstance(values, pd.Series):
        return values
    return values.iloc[matched_rows(values.index, index, str(values.name or "a Series"))]


def checked_labels(y: ArrayLike, count: int) -> Array:
    labels = np.asarray(y)
    if labels.shape != (count,):
        raise ModelError(f"there are {count} eyes but the labels have the shape {labels.shape}")
    if not np.isin(labels, [-1, 0, 1]).all():
        raise ModelError("a label must be 1 (glaucoma), 0 (normal) or -1 (no diagnosis)")
    return labels.astype(int)


def number_people(groups: ArrayLike | None, eyes: int) -> Array:
    """Number each eye's person, whatever the rows' order. With no groups, each is one."""
    if groups is None:
        return np.arange(eyes)
    if np.shape(groups) != (eyes,):
        raise OnhError(f"there are {eyes} eyes but the groups have the shape {np.shape(groups)}")
    people = pd.factorize(np.asarray(groups), sort=True)[0]
    if (people < 0).any():
        raise OnhError(f"the patient is missing in row {np.argmax(people < 0)}")
    return people


def labels_and_people(y: ArrayLike, groups: ArrayLike | None, ids: pd.Index) -> tuple[Array, Array]:
    """Check the arguments of a classifier's `fit`, and put them in the order of its rows."""
    return checked_labels(aligned(y, ids), len(ids)), number_people(aligned(groups, ids), len(ids))


def number_eyes(table: pd.DataFrame) -> pd.Series:
    """Number the eyes, which an eye's scans share. A scan of unknown side is an eye of its own."""
    sides = table.reindex(columns=["eye"])["eye"].astype(object)
    sides = sides.where(sides.isin(["OD", "OS"]), np.arange(len(table)).astype(str))
    return table.groupby([table["patient"].to_numpy(), sides.to_numpy()], dropna=False).ngroup()


def count_scans(table: pd.DataFrame) -> str:
    """Count the rows in words: "3 eyes", or "9 scans of 3 eyes" if some eye has several."""
    eyes = number_eyes(table).nunique()
    if eyes == len(table):
        return f"{eyes:,} eyes"
    return f"{len(table):,} scans of {eyes:,} eyes"
