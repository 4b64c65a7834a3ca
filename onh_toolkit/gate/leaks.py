"""Leaks between training and test: two ids that name one person, or two rows with one scan."""

import hashlib
import re
import string
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from onh_toolkit.eye.images import fill_holes, less_parabola
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array, Topography

DIGEST, FINGERPRINT = "gate_digest", "fingerprint"
WORD = re.compile(rf"\d+|[^\d\s\u2010-\u2019{re.escape(string.punctuation)}]+")
SIDE_IN_ID = re.compile(r"(?i)(?<![a-z])(o[ds]|[rl]e?|right|left)(?![a-z])")
# How far a copy's unit vectors of shape and of noise may lie from its original's. The shapes of
# two real eyes lie 0.18 apart or more, and their noise about 1.4.
COPY_SHAPE, COPY_NOISE = 0.06, 0.45
LEAST_COLUMNS = 4  # rows that agree in fewer measures may do so by chance


def person_keys(patients: Iterable[object]) -> list[str]:
    """Give one key to all ids that differ only in case, leading zeros or punctuation.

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
    """List the spellings of each person who has several, in the order in which they stand."""
    names = pd.Series(patients.dropna().unique(), dtype=object)
    keys = pd.Series(person_keys(names), dtype=object)
    return [list(each) for _, each in names[keys.duplicated(keep=False)].groupby(keys)]


def completed_patients(patients: pd.Series) -> pd.Series:
    """Name each row's person in one spelling; if missing, its fellow eye's, or else its id."""
    ids, patients = patients.index.to_series(), patients.astype(object)
    fellows = ids.str.replace(SIDE_IN_ID, "\0", regex=True)
    for known in (patients, ids):
        patients = patients.where(patients.notna(), known.groupby(fellows).transform("first"))
    patients = patients.astype(str)
    spellings = {name: names[0] for names in respellings(patients) for name in names}
    return patients.map(lambda name: spellings.get(name, name)).astype(str)


def without_sides(patients: pd.Series) -> pd.Series:
    """Strip the side from each id that stands in for a patient."""
    names = patients.astype(str)
    return names.mask(names.isin(names.index), names.str.replace(SIDE_IN_ID, "", regex=True))


def scan_digest(scan: Topography) -> str | None:
    """Digest the depths, whatever the file, its format and the side; None if they are blank."""
    rows = scan.depth[:: max(1, len(scan.depth) // 64)]
    if not np.fmax.reduce(rows, axis=None) > np.fmin.reduce(rows, axis=None):
        return None
    return min(_digest(rows), _digest(rows[:, ::-1]))


def fingerprint(scan: Scan) -> Array | None:
    """Describe a scan's shape and noise, so that a rounded or rescaled copy lies within 1 of it."""
    depth = scan.depth[:, ::-1] if scan.eye == "OS" else scan.depth  # as the camera saw it
    depth = _shrunk(fill_holes(depth), 36)
    axis = np.linspace(-1, 1, 6)
    shape = less_parabola(axis, axis, _shrunk(depth, 6))
    noise = np.diff(np.diff(depth, 2, axis=0), 2, axis=1)[2::5, 2::5]
    if not (usual := np.median(np.abs(noise))) > 1e-3 * np.ptp(depth):  # a formula, and no scan
        return None
    parts = {COPY_SHAPE: shape, COPY_NOISE: np.tanh(noise / usual)}  # lest the cup's wall prevail
    return np.concatenate([each / np.linalg.norm(each) / by for by, each in parts.items()], None)


def row_digests(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Digest each row's measures; missing where too few are known."""
    chosen = table.reindex(columns=list(dict.fromkeys(columns)))
    texts = chosen.select_dtypes(exclude="number")
    chosen[texts.columns] = texts.apply(pd.to_numeric, errors="coerce")
    values = chosen.to_numpy(float, na_value=np.nan)
    # Grades, counts and numbers rounded to one decimal are often equal by chance.
    telling = (np.abs(values - values.round(1)) > 1e-9).sum(axis=1) >= LEAST_COLUMNS
    digests = [_digest(row, "<f8") for row in values.round(9)]
    return pd.Series(digests, table.index, str).where(telling)


def _shrunk(image: Array, size: int) -> Array:
    """Average an image over the cells of a square grid."""
    for _ in range(2):
        edges = np.linspace(0, len(image), size + 1)[:, None] - np.arange(len(image))
        image = (np.diff(edges.clip(0, 1), axis=0) @ image).T * (size / len(image))
    return image


def _without_zeros(words: list[str]) -> str:
    return " ".join(word.lstrip("0") or "0" for word in words)


def _digest(values: Array, precision: str = "<f4") -> str:
    plain = np.where(np.isnan(values), np.inf, values + 0.0)  # NaN and 0 each have several codes
    # The letter keeps a spreadsheet from reading it as a number.
    return "x" + hashlib.sha256(plain.astype(precision).tobytes()).hexdigest()[:15]


def leaks_within(patients: pd.Series, digests: pd.DataFrame) -> list[str]:
    """Describe each person under two names, and each scan under two people.

    Both are indexed by id. Rows that agree in any column of `digests` hold the same scan.
    """
    leaks = [
        f"the patients {names[0]!r} and {names[1]!r} differ only in case, zeros or punctuation: "
        "spell them alike in `patient`, or rename one if they are different people"
        for names in respellings(patients)
    ]
    for ids in copies(digests):
        first = patients[ids].drop_duplicates()
        if len(first) > 1:
            leaks.append(
                f"{first.index[0]} and {first.index[1]} hold the same data under two people, "
                f"{first.iloc[0]!r} and {first.iloc[1]!r}: remove one, or correct its `patient`"
            )
    return leaks


def shared_people(patients: pd.Series, others: pd.Series) -> list[str]:
    """Say if two cohorts share a person, however spelt. Both are indexed by id."""
    ours, theirs = without_sides(patients).unique(), without_sides(others).unique()
    keys = person_keys([*ours, *theirs])
    spelling = dict(zip(keys[: len(ours)], ours, strict=True))
    pairs = zip(keys[len(ours) :], theirs, strict=True)
    shared = [(spelling[key], name) for key, name in pairs if key in spelling]
    if not shared:
        return []
    example = " or ".join(map(repr, dict.fromkeys(shared[0])))
    return [
        f"{len(shared)} patients, such as {example}, are in both cohorts; leave them out of one, "
        "or rename them in `patient` if they are different people"
    ]


def shared_scans(digests: pd.DataFrame, others: pd.DataFrame) -> list[str]:
    """Say if two cohorts share a scan, whatever it is called."""
    both = pd.concat([digests, others])
    groups = copies(both.reset_index(drop=True))
    shared = [both.index[rows] for rows in groups if rows[0] < len(digests) <= rows[-1]]
    if not shared:
        return []
    return [
        f"the data of {len(shared)} eyes are in both cohorts ({shared[0][-1]} is "
        f"{shared[0][0]} again); leave them out of one"
    ]


def copies(digests: pd.DataFrame) -> list[list[Any]]:
    """List the ids of each scan that stands more than once: by any digest, or by `FINGERPRINT`."""
    same = DisjointSet(range(len(digests)))
    for name, column in digests.reset_index(drop=True).items():
        known = column.dropna()
        rows = known.index.to_numpy()
        if name == FINGERPRINT and len(known):
            pairs = rows[KDTree(list(known)).query_pairs(1, output_type="ndarray")]
        else:
            _, first, kinds = np.unique(known, return_index=True, return_inverse=True)
            pairs = np.column_stack([rows, rows[first[kinds]]])
        for one, other in pairs.tolist():
            same.merge(one, other)
    return [list(digests.index[sorted(rows)]) for rows in same.subsets() if len(rows) > 1]
