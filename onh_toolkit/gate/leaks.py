"""Ways in which a model could be tested on a person whom it was trained on."""

import pandas as pd

from onh_toolkit.gate.identity import person_keys, respellings, without_sides


def leaks_within(patients: pd.Series, digests: pd.DataFrame) -> list[str]:
    """A sentence for each person under two names, and for each scan under two people.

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
    """A sentence if two cohorts share a person, however spelt. Both are indexed by id."""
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
    """A sentence if two cohorts share a scan, whatever it is called."""
    for kind in digests.columns.intersection(others.columns):
        ours, theirs = digests[kind].dropna(), others[kind].dropna()
        if len(shared := theirs[theirs.isin(ours)]):
            return [
                f"the data of {len(shared)} eyes are in both cohorts ({shared.index[0]} is "
                f"{ours.eq(shared.iloc[0]).idxmax()} again); leave them out of one"
            ]
    return []


def copies(digests: pd.DataFrame) -> list[list[str]]:
    """The ids of each scan that stands more than once."""
    found: dict[tuple[str, ...], None] = {}
    for _, column in digests.items():
        repeated = column[column.duplicated(keep=False)]
        found |= dict.fromkeys(tuple(ids) for ids in repeated.groupby(repeated).groups.values())
    return [list(ids) for ids in found]
