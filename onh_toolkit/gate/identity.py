"""Telling that two ids name one person, or that two rows hold one scan."""

import hashlib
import re
import string
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from onh_toolkit.cohort.scans import Step
from onh_toolkit.eye.scan import Array, Scan

DIGEST = "gate_digest"
WORD = re.compile(rf"\d+|[^\d\s\u2010-\u2019{re.escape(string.punctuation)}]+")
SIDE_IN_ID = re.compile(r"(?i)(?<![a-z])(o[ds]|[rl]e?|right|left)(?![a-z])")
LEAST_COLUMNS = 4  # rows that agree in fewer measures may do so by chance


def person_keys(patients: Iterable[object]) -> list[str]:
    """One key for all ids that differ only in case, leading zeros or punctuation.

    >>> person_keys(["P000265", "p-265", "1-11", "11-1", "12-345", "12345", 7.0, "007"])
    ['p 265', 'p 265', '1 11', '11 1', '12345', '12345', '7', '7']
    """
    texts = [unicodedata.normalize("NFKC", str(id)).casefold() for id in patients]
    words = [WORD.findall(text.removesuffix(".0")) or [text] for text in texts]
    spaced = [_without_zeros(each) for each in words]
    joined = [_without_zeros(WORD.findall("".join(each))) for each in words]
    # 12-345 is 12345 where that stands too, but 1-11 is not 11-1.
    known = set(spaced)
    return [short if short in known else long for long, short in zip(spaced, joined, strict=True)]


def respellings(patients: pd.Series) -> list[list[str]]:
    """The spellings of each person who has several, in the order in which they stand."""
    names = pd.Series(patients.dropna().unique(), dtype=object)
    keys = pd.Series(person_keys(names), dtype=object)
    return [list(each) for _, each in names[keys.duplicated(keep=False)].groupby(keys)]


def completed_patients(patients: pd.Series) -> pd.Series:
    """Each row's person under one spelling; if missing, its fellow eye's, or else its id."""
    ids, patients = patients.index.to_series(), patients.astype(object)
    fellows = ids.str.replace(SIDE_IN_ID, "\0", regex=True)
    for known in (patients, ids):
        patients = patients.where(patients.notna(), known.groupby(fellows).transform("first"))
    patients = patients.astype(str)
    spellings = {name: names[0] for names in respellings(patients) for name in names}
    return patients.map(lambda name: spellings.get(name, name)).astype(str)


def without_sides(patients: pd.Series) -> pd.Series:
    """The patients; less the side, where an id stands in for one."""
    names = patients.astype(str)
    return names.mask(names.isin(names.index), names.str.replace(SIDE_IN_ID, "", regex=True))


def scan_digest(scan: Scan) -> str:
    """The same for equal depths, whatever the file, its format and the side; '' if it is blank."""
    rows = scan.depth[:: max(1, len(scan.depth) // 64)]
    if not np.fmax.reduce(rows, axis=None) > np.fmin.reduce(rows, axis=None):
        return ""
    return min(_digest(rows), _digest(rows[:, ::-1]))


# As a large result it stays in memory, for every validation asks for it again.
DIGEST_STEP = Step(scan_digest, "Comparing scans", large=True)


def row_digests(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """For a table with no images: the same for equal measures; missing where too few are known."""
    chosen = table.reindex(columns=list(dict.fromkeys(columns)))
    texts = chosen.select_dtypes(exclude="number")
    chosen[texts.columns] = texts.apply(pd.to_numeric, errors="coerce")
    values = chosen.to_numpy(float, na_value=np.nan)
    # Grades, counts and numbers rounded to one decimal are often equal by chance.
    telling = (np.abs(values - values.round(1)) > 1e-9).sum(axis=1) >= LEAST_COLUMNS
    digests = [_digest(row, "<f8") for row in values.round(9)]
    return pd.Series(digests, table.index, str).where(telling)


def _without_zeros(words: list[str]) -> str:
    return " ".join(word.lstrip("0") or "0" for word in words)


def _digest(values: Array, precision: str = "<f4") -> str:
    plain = np.where(np.isnan(values), np.inf, values + 0.0)  # NaN and 0 each have several codes
    # The letter keeps a spreadsheet from reading it as a number.
    return "x" + hashlib.sha256(plain.astype(precision).tobytes()).hexdigest()[:15]
