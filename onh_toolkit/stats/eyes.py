"""The table of eyes that the statistics take, and how its columns are picked and checked."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from onh_toolkit.classifiers.base import feature_table
from onh_toolkit.classifiers.columns import SURFACE, shape_columns
from onh_toolkit.cohort import Cohort
from onh_toolkit.errors import OnhError

Columns = Sequence[str] | None
MOST_CATEGORIES = 12


def eye_table(cohort: Cohort) -> pd.DataFrame:
    """The cohort's table, joined by the surface measures if it has images."""
    return feature_table(cohort, SURFACE)


def covariates(eyes: pd.DataFrame) -> list[str]:
    """The user's columns that describe the eye or person, apart from shape and diagnosis."""
    ours = {"label", "patient", "id", "file", "status", "reason", "modality", "manual", "low_fp"}
    ours |= {"x0", "y0", "z0", "pixel_mm"}
    with suppress(OnhError):
        ours |= set(shape_columns(eyes)) - {"disc_area"}
    numeric = eyes.select_dtypes("number").columns
    return [
        name
        for name, values in eyes.items()
        if name not in ours
        and 1 < values.nunique() <= (np.inf if name in numeric else MOST_CATEGORIES)
    ]


def numbers(eyes: pd.DataFrame, columns: Columns = None) -> pd.DataFrame:
    """The columns as floats; by default, the measures of shape."""
    wanted = shape_columns(eyes) if columns is None else list(dict.fromkeys(columns))
    require_columns(eyes, ["label", "patient", *wanted])
    values = eyes[wanted].apply(pd.to_numeric, errors="coerce").astype(float)
    if len(text := np.argwhere((values.isna() & eyes[wanted].notna()).to_numpy())):
        row, column = eyes.index[text[0, 0]], wanted[text[0, 1]]
        raise OnhError(
            f"the column {column} must hold numbers, but has {eyes.at[row, column]!r} for {row}"
        )
    return values.where(np.isfinite(values)).rename_axis(columns="measure")


def require_columns(eyes: pd.DataFrame, columns: Sequence[str]) -> None:
    if absent := [name for name in columns if name not in eyes]:
        raise OnhError(f"the table is missing the columns {', '.join(absent)}")


def notes(values: pd.DataFrame, result: pd.Series) -> pd.Series:
    """Why each column has no result, or ''."""
    reasons = values.nunique().map({0: "no values", 1: "constant"}).astype(object)
    return reasons.fillna("too few eyes").where(result.isna(), "")


def beside(table: pd.DataFrame, printed: pd.DataFrame, wanted: bool = True) -> pd.DataFrame:
    """The table, with the published values of its rows if they are wanted and there are any."""
    if not wanted:
        return table
    return table.join(
        printed.reindex(table.index).dropna(axis=1, how="all").add_prefix("published_")
    )


def traits_of(eyes: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Numbers as they are, and a true-or-false column for each category."""
    require_columns(eyes, columns)
    traits = {}
    for name in columns:
        values = eyes[name]
        if name in eyes.select_dtypes("number"):
            traits[name] = values.astype(float)
            continue
        levels = sorted(values.dropna().unique(), key=str)
        for level in levels[1:] if len(levels) == 2 else levels:  # of two, one tells both
            traits[f"{name}: {level}"] = values.eq(level).astype("boolean").mask(values.isna())
    return pd.DataFrame(traits, eyes.index)
