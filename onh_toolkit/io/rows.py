"""The rows of a table that are no eyes: units under the header, totals and footnotes."""

import re

import pandas as pd

from onh_toolkit.io.text import folded

_UNIT = re.compile(
    r"[(\[].*[)\]]|(in )?([cmuμ]m ?\^?[23]?|1/mm|mm/mm|microns?|db|mm ?hg|%|°|deg(rees)?|d|dpt"
    r"|y|yrs?|years?|jahre|ans|años|ratio|units?:?|[dmy]{2,4}[./-][dmy]{2,3}[./-][dmy]{2,4})"
)
_TOTAL = re.compile(
    r"((grand|sub|column|overall)[ -]?)?(totals?|totale|totaal|sum|summe|somme|gesamt|mean|means"
    r"|average|avg|median|mittelwert|moyenne|media|promedio|gemiddelde|overall|all)"
    r"([\s:.(±/].*)?|.* (total|average|mean)"
)
# These could be someone's initials, or a diagnosis.
_SPREAD = re.compile(
    r"(n|count|s\.?d|se|sem|std?\.? ?(dev)?|standard (deviation|error)|variance|min(imum)?"
    r"|max(imum)?|range|iqr)[.:]?"
)
_FILE_ENDING = re.compile(r"\.[a-z]\w{1,4}$|/|\\")


def other_rows(cells: pd.DataFrame, diagnosed: pd.Series, sided: pd.Series) -> dict[int, str]:
    """What each row that is no eye holds, by its number.

    `diagnosed` and `sided` mark the rows with a known diagnosis and a known side.
    """
    names = cells.get("file", pd.Series("", cells.index)).map(folded)
    suspects = cells[~sided & ~names.map(_FILE_ENDING.search).astype(bool)]
    rows = {
        number: [cell for cell in row if cell] or [""]
        for number, row in zip(suspects.index, suspects.to_numpy().tolist(), strict=True)
    }
    first = {number: folded(row[0]) for number, row in rows.items()}
    totals = [number for number in rows if _TOTAL.fullmatch(first[number])]
    if sum(diagnosed[totals]) > max(2, len(cells) / 10):
        totals = []  # the word is a value of its column, such as a sector
    others = dict.fromkeys(totals, "a summary")
    top = cells.index[0]
    if top in rows and not diagnosed[top] and _holds_units(rows[top]):
        others[top] = "units"
    identity = cells.filter(["id", "file", "patient"]).ne("").any(axis=1)
    for number in reversed(cells.index):  # up from the foot, as far as the last eye
        if number in others:
            continue
        if number not in rows:
            break
        if _SPREAD.fullmatch(first[number]) and (totals or not diagnosed[number]):
            others[number] = "a summary"
        elif diagnosed[number]:
            break
        elif len(rows[number]) == 1 and len(cells.columns) > 2 and first[number].count(" ") > 1:
            others[number] = "a note"
        elif not identity[number] and identity.mean() > 0.8:
            others[number] = "no patient, id or file"
        else:
            break
    return dict(sorted(others.items()))


def _holds_units(cells: list[str]) -> bool:
    words = list(map(folded, cells))
    has_number = any(re.fullmatch(r"-?[\d.,]*\d", word) for word in words)
    return not has_number and any(map(_UNIT.fullmatch, words))
