"""A person's two eyes together: one score for both, and the gap between them."""

import numpy as np
import pandas as pd

from onh_toolkit.cohort.dates import parse_dates
from onh_toolkit.cohort.people import number_eyes
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import ASYMMETRY, declare, declared
from onh_toolkit.stats.eyes import Columns, numbers, require_columns

SAME_VISIT = pd.Timedelta(days=183)


def by_person(scores: pd.DataFrame, eyes: pd.DataFrame | None = None) -> pd.DataFrame:
    """Give each person the score of their worse eye, and glaucoma if either eye has it.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient. Undiagnosed scans are left out.
    eyes : DataFrame, optional
        With the side of each scan in `eye`. An eye with several scans then gets their mean, so
        that more visits do not raise a person's score.

    Returns
    -------
    DataFrame
        A row a person, with score, label and patient: any function of scores takes it.

    Examples
    --------
    >>> scores = pd.DataFrame({"score": [0.2, 0.9], "label": [0, 1], "patient": "A"})
    >>> by_person(scores).to_dict("records")
    [{'score': 0.9, 'label': 1, 'patient': 'A'}]
    """
    require_columns(scores, ["score", "label", "patient"])
    known = scores.loc[scores["label"] >= 0, ["score", "label", "patient"]]
    if eyes is not None:
        known = known.join(eyes.filter(["eye"]))
    known["score"] = known["score"].groupby(number_eyes(known).to_numpy()).transform("mean")
    people = known.groupby("patient")[["score", "label"]].max()
    return people.assign(patient=people.index).rename_axis("id")


def asymmetry(eyes: pd.DataFrame, columns: Columns = None) -> pd.DataFrame:
    """Compute each measure's absolute difference between a scan and the fellow eye's.

    Parameters
    ----------
    eyes : DataFrame
        A row a scan with patient, eye, label and the measures, as `eye_table` gives it. Where
        there are dates, the fellow eye's scan is the nearest within six months.
    columns : sequence of str, optional
        By default the measures of shape.

    Returns
    -------
    DataFrame
        A row a scan, and a column such as `rim_area_asymmetry` for each measure, in its unit.
        NaN for a scan with no fellow.

    Examples
    --------
    >>> eyes = pd.DataFrame({"patient": "A", "eye": ["OD", "OS"], "label": 1, "r0": [0.5, 0.75]})
    >>> asymmetry(eyes, ["r0"])["r0_asymmetry"].tolist()
    [0.25, 0.25]
    """
    values = numbers(eyes, columns)
    scans = eyes.reindex(columns=["patient", "eye", "date"]).assign(row=np.arange(len(eyes)))
    scans = scans[scans["eye"].isin(["OD", "OS"]) & values.notna().any(axis=1)]
    if scans.groupby(["patient", "eye"])["date"].nunique().gt(1).any():
        scans["date"] = parse_dates(scans["date"], eyes=number_eyes(scans))
    else:  # nothing to choose between, so a date that cannot be read does no harm
        scans["date"] = pd.to_datetime(scans["date"], format="ISO8601", errors="coerce")
    pairs = scans.merge(scans, on="patient", suffixes=("", "_fellow"))
    pairs["gap"] = (pairs["date"] - pairs["date_fellow"]).abs()
    pairs = pairs[(pairs["eye"] != pairs["eye_fellow"]) & ~(pairs["gap"] > SAME_VISIT)]
    if pairs.empty:
        raise OnhError("nobody has both eyes measured at one visit")
    nearest = pairs.sort_values("gap", kind="stable").drop_duplicates("row")
    own, fellow = values.iloc[nearest["row"]], values.iloc[nearest["row_fellow"]]
    gaps = (own - fellow.to_numpy()).abs().reindex(eyes.index).add_suffix(ASYMMETRY)
    return declare(gaps, declared(eyes).values())
