"""A column of dates, read with one format. What is ambiguous, mixed or far off is refused."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from onh_toolkit.errors import OnhError

YEAR = pd.Timedelta(days=365.25)
BASELINE = pd.Timestamp("1800-01-01")  # year 0, where no one can take it for a real date
EXCEL_DAY_ZERO = pd.Timestamp("1899-12-30")
EXCEL_DAYS = (29_221, 73_051)  # 1980 to 2100; other numbers are more likely codes
MAX_GAP_YEARS = 15  # between one visit of an eye and the next
# Formats of what `_spelt_out` gives, in which m3 is March by its name. The first need no order.
FORMATS = {
    "": ["%Y %m %d", "year %Y %m %d", "%d m%m %Y", "m%m %d %Y", "%Y m%m %d", "m%m %d %y"],
    "dmy": ["%d %m %Y", "%d %m %y", "%d m%m %y"],
    "mdy": ["%m %d %Y", "%m %d %y", "%d m%m %y"],
    "ymd": ["%y %m %d", "%y m%m %d"],
}
# In English, German, Dutch, French, Spanish and Italian. Three letters or more name a month.
MONTHS = [
    "january januar jänner januari janvier enero gennaio",
    "february februar februari février fevrier febrero febbraio",
    "march märz maerz mrz maart mrt mars marzo",
    "april avril abril aprile",
    "may mai mei mayo maggio",
    "june juni juin junio giugno",
    "july juli juillet julio luglio",
    "august augustus août aout agosto",
    "september septembre septiembre settembre",
    "october oktober octobre octubre ottobre",
    "november novembre noviembre",
    "december dezember décembre decembre diciembre dicembre",
]
YEARS_FROM_BASELINE = re.compile(r"[1-4]?\d([.,]\d+)?")
_TIME = re.compile(
    r"(?:[\s,t_:]+|(?<=^\d{8})-?)([01]?\d(?=:)|[01]\d|2[0-3])(?::|(?=\d{4}))([0-5]\d)"
    r"(?::?([0-5]\d)(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|gmt|[+-]\d\d:?(?:\d\d)?)?$"
)
_DECORATION = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b|[年月日]"
)


def parse_dates(
    dates: Iterable[Any], order: str | None = None, eyes: ArrayLike | None = None
) -> pd.DatetimeIndex:
    """Read dates from text of one format, Excel's day numbers, date objects or years.

    Parameters
    ----------
    dates : iterable
        One 25/03/2021 shows that 01/02/2021 is in February. Numbers under 50 are years from
        baseline, which count from 1800-01-01.
    order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, where the dates themselves leave it open.
    eyes : array, optional
        The eye that each date belongs to. By default all are one eye's.

    Returns
    -------
    pandas.DatetimeIndex
        Times as the clock showed them, with no zone. A blank is NaT.

    Raises
    ------
    OnhError
        If one is no date, could be either of two, has another format than the rest, or lies over
        15 years from its eye's other visits.

    Examples
    --------
    >>> parse_dates(["01/02/2021", "25/03/2021", "4/5/2022 9:30"]).month.tolist()
    [2, 3, 5]
    """
    found, faults = read_dates(dates, order, eyes)
    if faults:
        raise OnhError(next(iter(faults.values())))
    return pd.DatetimeIndex(found)


def read_dates(
    dates: Iterable[Any], order: str | None, eyes: ArrayLike | None
) -> tuple[pd.Series, dict[str, str]]:
    """Read dates as `parse_dates` does, and return a message for each text that is at fault."""
    if (order or "") not in FORMATS:
        raise OnhError(f"the order of a date is dmy, mdy or ymd, not {order!r}")
    texts = pd.Series(["" if pd.isna(date) else str(date).strip() for date in dates], dtype=object)
    spelt = pd.DataFrame(list(map(cache(_spelt_out), texts)), columns=["day", "seconds"])
    # 25-Mar-21 is how spreadsheets write a date, so its year is first only if `order` says so.
    formats = FORMATS[order] if order else [*FORMATS["dmy"], *FORMATS["mdy"], "%y %m %d"]
    readings = pd.DataFrame(
        {f: pd.to_datetime(spelt["day"], format=f, errors="coerce") for f in FORMATS[""] + formats}
    )
    best = readings.loc[:, readings.count() == readings.count().max()]
    found = best.iloc[:, 0] + pd.to_timedelta(spelt["seconds"], "s")

    faults = {}
    for row in texts.index[found.isna() & texts.ne("")]:
        if readings.loc[row].notna().any():
            faults[row] = (
                f"has another format than {texts[found.idxmin()]!r}: write all as 2024-12-31, from "
                "their source if Excel converted only some, since it may have swapped day and month"
            )
        else:
            faults[row] = f"is no date{f' in the order {order}' * bool(order)}: write 2024-12-31"
    if (is_open := best.min(axis=1) < best.max(axis=1)).any():  # one setting settles them all
        choices = sorted(set(best.loc[is_open.idxmax()].dropna()))
        faults[is_open.idxmax()] = (
            f"may be {' or '.join(f'{date.day} {date:%B %Y}' for date in choices)}: write dates as "
            "2024-12-31, or give `date_order: dmy` (day first), `mdy` or `ymd` in the manifest"
        )
    for row in [] if faults else _far_off(found, eyes):
        faults[row] = (
            f"is over {MAX_GAP_YEARS} years from its eye's other visits: correct it or, if it "
            "stands for an unknown date, leave it blank"
        )
    return found, {texts[row]: f"the date {texts[row]!r} {why}" for row, why in faults.items()}


def iso_text(date: datetime) -> str:
    """Write a date as 2024-12-31, with the time unless it is midnight."""
    return date.isoformat(" ", "seconds").removesuffix(" 00:00:00")


def day_name(date: pd.Timestamp) -> str:
    """Write a visit's day as 2024-12-31 or, if it was given in years from baseline, as year 2.5."""
    return f"year {(date - BASELINE) / YEAR:.1f}" if date < EXCEL_DAY_ZERO else f"{date:%Y-%m-%d}"


def _spelt_out(text: str) -> tuple[str, int]:
    """Split a text into its day, as numbers with spaces between them, and its time in seconds."""
    text, seconds = text.lower(), 0
    if YEARS_FROM_BASELINE.fullmatch(text):
        day = (BASELINE + float(text.replace(",", ".")) * YEAR).round("D")
        return f"year {day:%Y %m %d}", 0
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        days = float(text.replace(",", "."))
        if EXCEL_DAYS[0] <= days < EXCEL_DAYS[1]:
            text = str((EXCEL_DAY_ZERO + pd.Timedelta(days=days)).round("s"))
    if time := _TIME.search(text):
        hour = int(time[1]) % 12 + {"a": 0, "p": 12}[time[4]] if time[4] else int(time[1])
        text, seconds = text[: time.start()], 3600 * hour + 60 * int(time[2]) + int(time[3] or 0)
    text = re.sub(r"^(\d{4})(0\d|1[0-2])(\d\d)(\.0)?$", r"\1 \2 \3", text)
    text = re.sub(r"^(\d\d)(\d\d)(\d{4})$", r"\1 \2 \3", text)
    words = re.findall(r"\d+|[^\W\d_]+", _DECORATION.sub(" ", text))
    return " ".join(word if word.isdecimal() else _month(word) for word in words), seconds


def _month(word: str) -> str:
    """Name a month as m1 to m12, unless the word begins no month's name, or those of two."""
    numbers = [number for number, names in enumerate(MONTHS, 1) if f" {word}" in f" {names}"]
    return f"m{numbers[0]}" if len(numbers) == 1 and len(word) >= 3 else "?"


def _far_off(dates: pd.Series, eyes: ArrayLike | None) -> pd.Index:
    """Find the dates that a long gap parts from their eye's visit nearest the column's middle."""
    years = (dates.dt.year + dates.dt.day_of_year / 366).dropna().sort_values()
    eye = pd.Series(0 if eyes is None else np.asarray(eyes), dates.index)[years.index]
    spell = (years.groupby(eye).diff() > MAX_GAP_YEARS).groupby(eye).cumsum()
    central = (years - years.median()).abs().groupby(eye).transform("idxmin")
    return years.index[spell != spell[central].to_numpy()].sort_values()
