"""Where every eye went, and what the failures cost."""

from collections.abc import Mapping

import pandas as pd

from onh_toolkit import published as paper
from onh_toolkit.cohort.people import number_eyes
from onh_toolkit.eye.status import SCORED, Cause, Status
from onh_toolkit.stats.accuracy import calls

UNUSABLE, NO_FIT, OTHER = "File missing or unusable", "Fit failed", "Refused by another check"
FAILURES = {
    Cause.UNUSABLE: UNUSABLE,
    Cause.NO_FIT: NO_FIT,
    Cause.NO_DISC: "No optic disc found in the image",
    Cause.HOLES: "Too many missing pixels",
    Cause.NOISE: "Too noisy",
    Cause.SCALE: "Implausible scale",
    Cause.INVERTED: "Depth seems inverted",
    Cause.SEGMENTATION: "Surface not found in the B-scans",
    Cause.OUT_OF_VOLUME: "Retina outside the volume",
    Cause.UNEXPECTED: "Unexpected error",
}


def flow(eyes: pd.DataFrame, review: Mapping[str, pd.Index] | None = None) -> pd.DataFrame:
    """Count each group's scans at each step from the cohort's list to the measures.

    Parameters
    ----------
    eyes : DataFrame
        As `eye_table` gives it.
    review : mapping of str to ids, optional
        The `steps` of `Analysis.review`, which get a row each.

    Returns
    -------
    DataFrame
        A row a step: scans by group, `all` of them, and their `eyes` and `people`. Each
        cause of failure has a row. Those rows, the excluded and the measured add up to the listed.
    """
    steps = {"Listed": pd.Series(True, eyes.index)}
    if {"status", "cause", "manual"} <= set(eyes):
        status = eyes["status"]
        measured, excluded = status.isin(SCORED), status == Status.EXCLUDED
        failure = eyes["cause"].map(FAILURES).fillna(OTHER).mask(measured | excluded)
        steps["Excluded for quality"] = excluded
        steps |= {each: failure == each for each in [UNUSABLE, NO_FIT, *failure.dropna().unique()]}
        steps |= {
            "Measured": measured,
            "of which cupless": status == Status.NO_CUP,
            "of which manual (mended fits)": measured & eyes["manual"],
        }
    for step, ids in (review or {}).items():
        steps["Reviewed" if step == "reviewed" else f"of which {step}"] = eyes.index.isin(ids)
    marks = pd.DataFrame(steps)
    table = pd.DataFrame({g: marks[eyes["label"] == k].sum() for k, g in paper.GROUPS.items()})
    owners = pd.DataFrame({"eyes": number_eyes(eyes), "people": eyes["patient"]})
    distinct = pd.DataFrame({step: owners[rows].nunique() for step, rows in steps.items()}).T
    return table.assign(all=marks.sum()).join(distinct).rename_axis("step")


def failure_effect(scores: pd.DataFrame, threshold: float = 0.5) -> pd.DataFrame:
    """Give the sensitivity and specificity if the eyes with no score are dismissed, or referred.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    threshold : float, default 0.5

    Returns
    -------
    DataFrame
        Each rate in the scored eyes only, and with the others taken as normal or as glaucoma.
    """
    correct = calls(scores, threshold).groupby("label")["correct"].agg(["sum", "size"])
    rows = {}
    for label, name in {1: "sensitivity", 0: "specificity"}.items():
        right, scored = correct.loc[label]
        eyes = (scores["label"] == label).sum()
        unscored = eyes - scored
        rows[name] = {"eyes": eyes, "unscored": unscored, "scored_only": right / scored}
        for call, group in paper.DIAGNOSES.items():
            rows[name][f"unscored_as_{group}"] = (right + unscored * (label == call)) / eyes
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("rate")
