"""A column of numbers, and the codes that stand in it for a missing value."""

import contextlib
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from onh_toolkit.io.text import decimal_marks, folded, parse_number

_USUAL_CODE = re.compile(r"-[19]|-?(9{2,}(\.9+)?|9\.9{2,}|9{2,}[78]|8{3,}|7{3,}|3276[78]|65535)")
POSSIBLE: dict[str, tuple[float, float]] = {"age": (0, 120), "md": (-40, 20)}
MIN_VALUES = 3  # to judge by


def read_numbers(cells: pd.Series, marks: set[str]) -> tuple[pd.Series, dict[str, str]]:
    """A column with each number parsed, and why each other cell is none."""
    if len(marks) > 1 and cells.str.fullmatch(r"\d{3}").any():
        marks = decimal_marks(cells.unique())  # 1.062 beside 994 may be thousands
    values: dict[str, float | str] = {}
    faults = {}
    for cell in cells.unique():
        try:
            values[cell] = parse_number(cell, marks)
        except ValueError as error:
            values[cell], faults[cell] = cell, str(error)
    return cells.map(values), faults


def without_codes(cells: pd.Series, codes: Iterable[str], marks: set[str]) -> pd.Series:
    """The column with a blank for each code. -999 stands for -999.0 and -999,00 too."""

    def meaning(text: str, marks: set[str]) -> float | str:
        with contextlib.suppress(ValueError):
            return parse_number(text, marks)
        return folded(text)

    meanings = {meaning(code, {"."}) for code in codes}
    coded = [cell for cell in cells.unique() if meaning(cell, marks) in meanings]
    return cells.mask(cells.isin(coded), "")


def undeclared_codes(values: pd.Series) -> list[float]:
    """The values, such as -999, that are usual codes and cannot belong among the others."""
    distinct = values.dropna().unique()
    usual = [value for value in distinct if _USUAL_CODE.fullmatch(f"{value:.10g}")]
    if not usual:
        return []
    others = values[~values.isin(usual)].dropna().to_numpy()
    if values.name in POSSIBLE:
        low, high = POSSIBLE[str(values.name)]
        if len(others) and not low <= np.median(others) <= high:
            return []  # another unit, such as months
    elif len(others) < MIN_VALUES:
        return []
    else:
        least, greatest = np.percentile(others, [1, 99], method="nearest")
        reach = max(greatest - least, abs(np.median(others)))
        low, high = least - reach, greatest + reach
        if least >= 0 and np.median(others) > 0:
            low = max(low, -0.5)  # an area, a volume or a thickness
    return [value for value in usual if not low <= value <= high]
