"""Classifiers that take whichever measures of the nerve a cohort has."""

from collections.abc import Sequence
from typing import ClassVar

import pandas as pd

from onh_toolkit import published
from onh_toolkit.classifiers.base import LEAST_COMPLETE, TableClassifier
from onh_toolkit.cohort.measuring import WHOLE_DISC
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.measures import STRUCTURAL, Family, columns_of, declared, describe

SURFACE = [name for name in published.MEASURES.index if describe(name).family is Family.SHAPE]
DISC = [name for name in WHOLE_DISC if name != "disc_area"]  # which the first paper leaves out


def shape_columns(table: pd.DataFrame) -> list[str]:
    """Our measures of shape if the table has them, else its known HRT and OCT parameters.

    Any that a manifest or a surface model declared join them.
    """
    numbers = table.select_dtypes("number")
    found = columns_of(numbers, *STRUCTURAL)
    if "fR" in table:
        ours = [name for name in [*SURFACE, *DISC] if name in numbers]
        found = list(dict.fromkeys([*ours, *(name for name in found if name in declared(table))]))
    if not found:
        raise ModelError(
            "there are no images, and no column of the table is a known measure of the nerve: "
            "list yours under `measures`, in the manifest or in Cohort"
        )
    return found


class ColumnClassifier(TableClassifier):
    """With `features=None`, takes the `shape_columns`. Of a bare table of features, with no
    `label`, `patient` or `status`, it takes all that are not known to be something else.
    """

    default_features: ClassVar[Sequence[str]] = (*SURFACE, *DISC)  # of a cohort with images

    def _candidates(self, table: pd.DataFrame) -> list[str]:
        if self.features is not None:
            return self._wanted()
        if {"label", "patient", "status"} & set(table):
            names = shape_columns(table)
        else:
            names = columns_of(table.select_dtypes("number"), *STRUCTURAL, Family.UNKNOWN)
        # An eye that lacks a feature gets no score, so a column that many lack is left out.
        counts = table[names].count()
        return list(counts.index[counts >= LEAST_COMPLETE * counts.max()])
