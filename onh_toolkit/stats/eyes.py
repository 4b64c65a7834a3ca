"""The table of eyes that the statistics take, and how its columns are picked and checked."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from onh_toolkit.classifiers.columns import shape_columns
from onh_toolkit.cohort import measuring
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import Family, columns_of, declare, declared
from onh_toolkit.surface.fit import as_model
from onh_toolkit.surface.models import SurfaceModel

Columns = Sequence[str] | None
MAX_CATEGORIES = 12
GRADES = {"within": 0, "wnl": 0, "normal": 0, "borderline": 1, "bl": 1, "outside": 2, "onl": 2}


def eye_table(
    cohort: Cohort,
    disc: bool = False,
    model: str | SurfaceModel = "swindale",
    as_published: bool = False,
) -> pd.DataFrame:
    """Join the cohort's table to the measures, if it has images.

    Parameters
    ----------
    cohort : Cohort
    disc : bool, default False
        Add the disc's measures.
    model, as_published
        As for `measure`.

    Returns
    -------
    DataFrame
        A row a scan, by id. Status, reason and cause are the surface fit's. OCT also has the
        columns of `measure_layers`, with the reason for any gap in `layer_reason`.
    """
    if not cohort.has_images:
        return measuring.feature_table(cohort, [])
    measures = measuring.all_measures(cohort, as_model(model), as_published, disc)
    return measuring.beside_users(measures, cohort.table)


def covariates(eyes: pd.DataFrame) -> list[str]:
    """List the columns that describe the eye or person: disc area, and the user's own."""
    ours = {*measuring.MEASURES, *measuring.DISC_MEASURES}
    ours |= set(columns_of(eyes, Family.BOOKKEEPING, Family.LAYER))
    with suppress(OnhError):
        ours |= set(shape_columns(eyes))
    ours.discard("disc_area")
    others = eyes[[name for name in eyes if name not in ours]]
    numeric, counts = others.select_dtypes("number").columns, others.nunique()
    usable = (counts.index.isin(numeric) & (counts > 0)) | counts.between(2, MAX_CATEGORIES)
    return list(counts.index[usable])


def numbers(eyes: pd.DataFrame, columns: Columns = None) -> pd.DataFrame:
    """Give the columns as floats; by default, the measures of shape."""
    wanted = shape_columns(eyes) if columns is None else list(dict.fromkeys(columns))
    if wanted == ["age"] and not eyes.filter(wanted).count().any():
        raise OnhError("there are no ages: give the table a column named age")
    require_columns(eyes, ["label", "patient", *wanted])
    values = eyes[wanted]
    worded = values.select_dtypes(exclude="number")
    values = values.assign(**worded.apply(pd.to_numeric, errors="coerce")).astype(float)
    if len(text := np.argwhere((values.isna() & eyes[wanted].notna()).to_numpy())):
        row, column = eyes.index[text[0, 0]], wanted[text[0, 1]]
        raise OnhError(
            f"the column {column} must hold numbers, but has {eyes.at[row, column]!r} for {row}"
        )
    values = values.where(np.isfinite(values)).rename_axis(columns="measure")
    return declare(values, declared(eyes).values())


def device_score(table: pd.DataFrame, column: str) -> pd.Series:
    """Read a device's own score. Grades may be words, as the HRT prints them."""
    require_columns(table, [column])
    wording = table[column].astype(str).str.lower().str.extract(rf"^ *({'|'.join(GRADES)})\b")[0]
    scores = wording.map(GRADES).astype(object).where(wording.notna(), table[column])
    return numbers(table.assign(**{column: scores}), [column])[column]


def described(values: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """Give each column's n, mean and sd, under a prefix."""
    values = values.astype(float)
    moments = {"n": values.count(), "mean": values.mean(), "sd": values.std()}
    return pd.DataFrame(moments).add_prefix(f"{prefix}_")


def require_columns(eyes: pd.DataFrame, columns: Sequence[str]) -> None:
    if absent := [name for name in columns if name not in eyes]:
        raise OnhError(f"the table is missing the columns {', '.join(absent)}")


def notes(values: pd.DataFrame, result: pd.Series) -> pd.Series:
    """Say why each column has no result, or ''."""
    reasons = values.nunique().map({0: "no values", 1: "constant"}).astype(object)
    return reasons.fillna("too few eyes").where(result.isna(), "")


def beside(table: pd.DataFrame, printed: pd.DataFrame, wanted: bool = True) -> pd.DataFrame:
    """Add any published values of a table's rows to it, if they are wanted."""
    known = printed.reindex(table.index).dropna(axis=1, how="all")
    return table.join(known.add_prefix("published_")) if wanted else table


def traits_of(eyes: pd.DataFrame, columns: Columns = None) -> pd.DataFrame:
    """Keep numbers as they are, and make a true-or-false column for each category.

    By default the columns are the `covariates`.
    """
    columns = covariates(eyes) if columns is None else columns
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
