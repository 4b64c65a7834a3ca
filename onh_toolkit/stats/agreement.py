"""How far reviewers agree."""

from itertools import combinations

import numpy as np
import pandas as pd

N_BOOT = 500
COLUMNS = ["eyes", "agreed", "kappa", "low", "high"]


def agreement(notes: pd.DataFrame) -> pd.DataFrame:
    """`COLUMNS` for each pair of reviewers in `ReviewNotes.table` who share an eye."""
    verdict = notes["masked_verdict"].where(notes["masked_verdict"] != "", notes["verdict"])
    given = notes.assign(verdict=verdict)[verdict != ""].dropna(subset="patient")
    wide = given.reset_index().pivot(index=["patient", "id"], columns="reviewer", values="verdict")
    rows = {}
    for pair in combinations(wide, 2):
        both = wide[list(pair)].dropna()
        if len(both):
            rows[pair] = _pair_agreement(both)
    index = pd.MultiIndex.from_tuples(list(rows), names=["reviewer", "other"])
    return pd.DataFrame(list(rows.values()), index, COLUMNS)


def _pair_agreement(both: pd.DataFrame) -> list[float]:
    from statsmodels.stats.inter_rater import cohens_kappa

    people, names = pd.factorize(both.index.get_level_values("patient"))
    codes, verdicts = pd.factorize(both.to_numpy().ravel())
    tables = np.zeros((len(names), len(verdicts), len(verdicts)))
    np.add.at(tables, (people, codes[0::2], codes[1::2]), 1)
    shares = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), shares, N_BOOT)
    with np.errstate(invalid="ignore"):  # with only one verdict in use, kappa is undefined
        kappa, *resampled = (
            cohens_kappa(np.tensordot(weights, tables, 1), return_results=False)
            for weights in [np.ones(len(names)), *draws]
        )
    low, high = pd.Series(resampled).quantile([0.025, 0.975])
    if low == high:  # too few people, or no disagreement, to show any spread
        low = high = np.nan
    return [len(both), np.trace(tables.sum(axis=0)) / len(both), kappa, low, high]
