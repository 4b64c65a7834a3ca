"""Dates as people and spreadsheets write them. Day and month are never told apart by a guess."""

import contextlib
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import pandas as pd

from onh_toolkit.errors import OnhError

ORDERS = ("dmy", "mdy", "ymd")
HOW_TO_SETTLE = (
    "write dates as 2024-12-31, or give `date_order: dmy` (day first) or `date_order: mdy` "
    "(month first) in the manifest"
)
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
EXCEL_DAY_ZERO = datetime(1899, 12, 30)
EXCEL_DAYS = (29_221, 73_051)  # 1980 to 2100; other numbers are more likely codes
YEARS = range(1900, 2250)
YEAR = pd.Timedelta(days=365.25)
_TIME = re.compile(
    r"[\s,t_:]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt|[+-]\d\d:?(?:\d\d)?)?$"
)
_PACKED_TIME = re.compile(r"(?<=^\d{8})[t_ -]?(\d\d)(\d\d)(\d\d)()(?:\.\d+)?z?$")
_DECORATION = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b|[年月日]"
)


def parse_dates(dates: Iterable[Any], order: str | None = None) -> pd.DatetimeIndex:
    """Read dates from text in the usual spellings, Excel's day numbers, or date objects.

    Parameters
    ----------
    dates : iterable
        They are read together, so one 25/03/2021 shows that 01/02/2021 is in February.
    order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, where the dates themselves leave it open.

    Returns
    -------
    pandas.DatetimeIndex
        Times as the clock showed them, with no zone. A blank is NaT.

    Raises
    ------
    OnhError
        If one is no date, or could be either of two.

    Examples
    --------
    >>> parse_dates(["01/02/2021", "25/03/2021", "4 May 2022"]).month.tolist()
    [2, 3, 5]
    """
    texts = ["" if pd.isna(date) else str(date).strip() for date in dates]
    found, faults = read_dates(filter(None, texts), order)
    if faults:
        text, fault = next(iter(faults.items()))
        raise OnhError(f"the date {text!r} {fault}")
    return pd.DatetimeIndex([found.get(text) for text in texts])


def read_dates(
    texts: Iterable[str], order: str | None = None
) -> tuple[dict[str, datetime], dict[str, str]]:
    """The date of each text that has one, and the end of a sentence on each that has not."""
    if order not in (None, *ORDERS):
        raise OnhError(f"the order of a date is one of {', '.join(ORDERS)}, not {order!r}")
    readings = {text: possible_dates(text, order) for text in dict.fromkeys(texts)}
    shown = {next(iter(dates)) for dates in readings.values() if len(dates) == 1} - {""}
    found, faults = {}, {}
    for text, dates in readings.items():
        if len(shown) == 1 and shown <= dates.keys():
            dates = {each: dates[each] for each in shown}
        choices = sorted(set(dates.values()))
        if len(choices) == 1:
            found[text] = choices[0]
        elif choices:
            either = " or ".join(f"{date.day} {date:%B %Y}" for date in choices)
            faults[text] = f"may be {either}: {HOW_TO_SETTLE}"
        elif order:
            faults[text] = f"is no date in the order {order}: write it as 2024-12-31"
        else:
            faults[text] = "is no date: write it as 2024-12-31"
    return found, faults


def possible_dates(text: str, order: str | None = None) -> dict[str, datetime]:
    """Each date that a text can mean, by the order that gives it; by "" if its form leaves none."""
    text = text.lower().strip()
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        days = float(text.replace(",", "."))
        if not EXCEL_DAYS[0] <= days < EXCEL_DAYS[1]:
            return {}
        return {"": EXCEL_DAY_ZERO + timedelta(seconds=round(days * 86_400))}
    text, clock = _split_time(text)
    dates = {}
    for name, (year, month, day) in _arrangements(text, order).items():
        with contextlib.suppress(ValueError):
            if len(year) == 2:
                year = datetime.strptime(year, "%y").strftime("%Y")
            if int(year) in YEARS:
                dates[name] = datetime(int(year), int(month), int(day), *clock)
    return dates


def iso_text(date: datetime) -> str:
    """2024-12-31, with the time unless it is midnight."""
    return date.isoformat(" ", "seconds").removesuffix(" 00:00:00")


def _split_time(text: str) -> tuple[str, tuple[int, int, int]]:
    if not (time := _TIME.search(text) or _PACKED_TIME.search(text)):
        return text, (0, 0, 0)
    hour, minute, second = (int(part or 0) for part in time.groups()[:3])
    if time[4]:
        hour = hour % 12 + {"a": 0, "p": 12}[time[4]]
    return text[: time.start()], (hour, minute, second)


def _arrangements(text: str, order: str | None) -> dict[str, tuple[str, ...]]:
    """The year, month and day, in each order that the text's form allows."""
    if packed := re.fullmatch(r"(\d{8})(\.0)?", text):
        digits = packed[1]
        if digits[4:6] <= "12":  # a month, where a year that came last would have 19 or 20
            return {"": (digits[:4], digits[4:6], digits[6:])}
        text = f"{digits[:2]}/{digits[2:4]}/{digits[4:]}"
    parts = re.findall(r"\d+|[^\W\d_]+", _DECORATION.sub(" ", text))
    numbers = [part for part in parts if part.isdecimal()]
    if len(parts) != 3 or len(numbers) < 2:
        return {}
    if len(numbers) == 2:
        month = _month(next(part for part in parts if part not in numbers))
        year, day = numbers if len(numbers[0]) == 4 or order == "ymd" else numbers[::-1]
        return {"": (year, month, day)}
    if len(parts[0]) == 4:
        return {"": tuple(parts)}
    if order:
        orders: tuple[str, ...] = (order,)
    elif "-" in text:
        orders = ORDERS
    else:
        orders = ("dmy", "mdy")
    return {each: tuple(parts[each.index(unit)] for unit in "ymd") for each in orders}


def _month(word: str) -> str:
    """Its number, or "" if the word begins no month's name, or those of two."""
    numbers = [str(number) for number, names in enumerate(MONTHS, 1) if f" {word}" in f" {names}"]
    return numbers[0] if len(numbers) == 1 and len(word) >= 3 else ""
