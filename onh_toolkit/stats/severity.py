"""Structure against function: scores beside the visual field's mean deviation (MD)."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from onh_toolkit.cohort.people import number_people
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import Family, columns_of
from onh_toolkit.stats.eyes import numbers
from onh_toolkit.stats.roc import flat, roc_analysis

STAGES = ["advanced (below −12 dB)", "moderate (−6 to −12 dB)", "early (−6 dB or better)"]
MIN_PEOPLE = 5
BEST_MD = 4  # dB; hardly any field is this much better than normal


def mean_deviation(eyes: pd.DataFrame) -> pd.Series:
    """Find the table's column of MD in dB, under any of its usual headings."""
    for name in columns_of(eyes, Family.VISUAL_FIELD):
        if "md" in name.lower().replace("mean deviation", "md") and eyes[name].notna().any():
            md = numbers(eyes, [name])[name]
            if (high := md.quantile(0.95)) > max(BEST_MD, -md.quantile(0.05)):
                raise OnhError(
                    f"{name} reaches +{high:.0f} dB, but a loss must be negative: if it is a mean "
                    "defect, as an Octopus gives it, change its sign"
                )
            return md
    raise OnhError("there are no visual fields: give the table a column named md")


def against_field(scores: pd.DataFrame, eyes: pd.DataFrame) -> pd.DataFrame:
    """Correlate a score with MD (Spearman), in all diagnosed eyes and in glaucoma alone.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient.
    eyes : DataFrame
        With a column of MD.

    Returns
    -------
    DataFrame
        For each set: `scans`, `people`, and `rho` with its `_low`, `_high` and `p`, which count
        people. A score that rises with damage has a negative rho.
    """
    known = scores.assign(md=mean_deviation(eyes)).query("label >= 0")
    known = known.dropna(subset=["score", "md"])
    sets = {"all": known, "glaucoma": known[known["label"] == 1]}
    rows = {
        name: _spearman(part)
        for name, part in sets.items()
        if part["patient"].nunique() >= MIN_PEOPLE and part[["score", "md"]].nunique().min() > 1
    }
    if not rows:
        raise OnhError(f"too few eyes: this needs {MIN_PEOPLE} people whose scores and MDs vary")
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("among")


def by_severity(
    scores: pd.DataFrame,
    eyes: pd.DataFrame,
    n_boot: int = 2000,
    seed: int = 0,
    specificity: float = 0.85,
) -> pd.DataFrame:
    """Compute the ROC statistics of each stage of glaucoma against all the normal eyes.

    Parameters
    ----------
    scores, eyes : DataFrame
        As for `against_field`. The stages are cut at an MD of −6 and −12 dB.
    n_boot, seed, specificity
        As for `roc_analysis`.

    Returns
    -------
    DataFrame
        A row a stage, the earliest first: its `glaucoma` scans, and the area, partial area and
        sensitivity with their intervals.
    """
    md = mean_deviation(eyes).reindex(scores.index)
    stages = pd.cut(md, [-np.inf, -12, -6, np.inf], right=False, labels=STAGES).astype(object)
    stages = stages.fillna("no visual field").where(scores["label"] == 1)
    rows = {}
    for stage in [*STAGES[::-1], "no visual field"]:
        if count := scores["score"][stages == stage].count():
            part = scores[(stages == stage) | (scores["label"] == 0)]
            rows[stage] = {"glaucoma": count}
            with suppress(OnhError):  # too few people: the count stands alone
                roc = roc_analysis(part.label, part.score, part.patient, n_boot, seed, specificity)
                rows[stage] |= flat(roc.summary)
    if not any("auc" in row for row in rows.values()):
        raise OnhError("too few eyes: no stage has 2 people, or fewer than 2 are normal")
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("stage")


def _spearman(scans: pd.DataFrame) -> dict[str, float]:
    """Correlate the ranks, with an interval on Fisher's scale from each person's influence."""
    ranks = scans[["score", "md"]].rank()
    x, y = ((ranks - ranks.mean()) / ranks.std(ddof=0)).to_numpy().T
    rho = float(np.clip(np.mean(x * y), -1 + 1e-9, 1 - 1e-9))
    people = number_people(scans["patient"], len(scans))
    influence = np.bincount(people, x * y - rho * (x**2 + y**2) / 2) / len(x)
    count = len(influence)
    # Ranking adds variance that the influences miss: Bonett and Wright's factor allows for it.
    variance = np.sum(influence**2) * count / (count - 3) * (1 + rho**2 / 2)
    error = max(np.sqrt(variance) / (1 - rho**2), 1e-9)
    low, high = np.tanh(np.arctanh(rho) + np.array([-1, 1]) * stdtrit(count - 2, 0.975) * error)
    p = 2 * stdtr(count - 2, -abs(np.arctanh(rho)) / error)
    return {"scans": len(x), "people": count, "rho": rho, "rho_low": low, "rho_high": high, "p": p}
