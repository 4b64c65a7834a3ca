"""The rows of a table that are no eyes: units under the header, totals and footnotes."""

import re

import pandas as pd

from onh_toolkit.errors import OnhError
from onh_toolkit.io.names import FILE_ENDING
from onh_toolkit.io.numbers import NUMBER
from onh_toolkit.io.text import BLANKS, folded, some

_UNIT = re.compile(
    r"[(\[].*[)\]]|(in )?([cmuμ]m ?\^?[23]?|1/mm|mm/mm|microns?|db|mm ?hg|%|°|deg(rees)?|d|dpt"
    r"|y|yrs?|years?|jahre|ans|años|ratio|units?:?|[dmy]{2,4}[./-][dmy]{2,3}[./-][dmy]{2,4})"
)
_TOTAL = re.compile(
    r"((grand|sub|column|overall)[ -]?)?(totals?|totale|totaal|sum|summe|somme|gesamt|mean|means"
    r"|average|avg|median|mittelwert|moyenne|promedio|gemiddelde|overall)"
    r"([\s:.(±/].*)?|.* (total|average|mean)|all|media"
)
# Statistics that could also be someone's initials or a diagnosis, so count only at the foot.
_SPREAD = re.compile(
    r"(n|count|s\.?d|se|sem|std?\.? ?(dev)?|standard (deviation|error)|variance|min(imum)?"
    r"|max(imum)?|range|iqr)[.:]?"
)
FOOT_ROWS, MOSTLY = 20, 0.8


def other_rows(cells: pd.DataFrame, diagnosed: pd.Series, sided: pd.Series) -> dict[int, str]:
    """Find the rows that are no eyes, and say what each holds, by its number.

    `diagnosed` and `sided` mark the rows with a known diagnosis and a known side.
    """
    has_file = cells.get("file", pd.Series("", cells.index)).str.contains(rf"{FILE_ENDING}|/|\\")
    suspects = cells[~sided & ~has_file]
    names = cells.filter(["id", "patient", "file"])
    filled = {number: list(filter(None, row)) or [""] for number, *row in suspects.itertuples()}
    foot, top = cells.index[-FOOT_ROWS:], cells.index[0]
    others = {}
    for number, *own in names.loc[suspects.index].itertuples():
        is_total = any(_TOTAL.fullmatch(folded(cell)) for cell in [filled[number][0], *own])
        # A summary at the foot may have a diagnosis: the median of a column of 0 and 1.
        if is_total and (number in foot or not diagnosed[number]):
            others[number] = "a summary"
    if len(others) > len(cells) / 2:
        others = {}  # the word is a value of its column, such as a sector
    has_totals = bool(others)
    others |= {n: "no value" for n, row in filled.items() if not re.search(r"\w", "".join(row))}
    first = [] if top not in filled or diagnosed[top] else list(map(folded, filled[top]))
    if any(map(_UNIT.fullmatch, first)) and not any(map(NUMBER.fullmatch, first)):
        others[top] = "units"
    elif first and top not in others:
        _refuse_headings(cells.drop(index=list(others)))

    named = names.ne("").any(axis=1)
    for number in reversed(foot.difference(list(others), sort=False)):  # up to the last eye
        row = filled.get(number)
        if row and _SPREAD.fullmatch(folded(row[0])) and (has_totals or not diagnosed[number]):
            others[number] = "a summary"
        elif not row or diagnosed[number]:
            break
        elif len(row) == 1 and len(cells.columns) > 2 and row[0].count(" ") > 1:
            others[number] = "a note"
        elif not named[number] and named.mean() > MOSTLY:
            others[number] = "no patient, id or file"
        else:
            break
    return dict(sorted(others.items()))


def _refuse_headings(cells: pd.DataFrame) -> None:
    """Raise if the first row has words over columns of numbers, as a second row of headings has."""
    first = cells.iloc[0]
    digits = cells.apply(lambda column: column.str.contains(r"\d"))
    numeric = digits.iloc[1:].sum() > MOSTLY * cells.iloc[1:].ne("").sum().clip(lower=2)
    words = first[numeric & first.str.fullmatch(r"\D+") & ~first.map(folded).isin([*BLANKS, "-"])]
    # Beside a number, a word may mark a missing value, unless it stands for the person.
    if len(words.filter(["id", "patient"]) if digits.iloc[0].any() else words):
        advice = "give each column one heading, in one row; or if it is an eye, give its side"
        raise OnhError(f"row {first.name} reads as more headings ({some(list(words))}): {advice}")
