"""Where every eye went, and what the failures cost."""

import pandas as pd

from onh_toolkit import published as paper
from onh_toolkit.cohort.people import number_eyes
from onh_toolkit.eye.status import SCORED, Status
from onh_toolkit.stats.accuracy import calls


def flow(eyes: pd.DataFrame) -> pd.DataFrame:
    """Count each group's scans at each step from the cohort's list to the measures.

    Parameters
    ----------
    eyes : DataFrame
        As `eye_table` gives it.

    Returns
    -------
    DataFrame
        A row a step: scans by group, `all` of them, and their `eyes` and `people`. Excluded,
        unusable, failed and measured add up to those listed.
    """
    steps = {"Listed": pd.Series(True, eyes.index)}
    if {"status", "modality", "manual"} <= set(eyes):
        status, read = eyes["status"], eyes["modality"].notna()
        measured, excluded = status.isin(SCORED), status == Status.EXCLUDED
        steps |= {
            "Excluded for quality": excluded,
            "File missing or unusable": ~measured & ~excluded & ~read,
            "Fit failed": ~measured & ~excluded & read,
            "Measured": measured,
            "of which cupless": status == Status.NO_CUP,
            "of which manual (mended fits)": measured & eyes["manual"],
        }
    marks = pd.DataFrame(steps)
    table = pd.DataFrame({g: marks[eyes["label"] == k].sum() for k, g in paper.GROUPS.items()})
    owners = pd.DataFrame({"eyes": number_eyes(eyes), "people": eyes["patient"]})
    distinct = pd.DataFrame({step: owners[rows].nunique() for step, rows in steps.items()}).T
    return table.assign(all=marks.sum()).join(distinct).rename_axis("step")


def status_counts(scores: pd.DataFrame) -> pd.Series:
    """How many scans of a score table have each status."""
    return scores["status"].value_counts().reindex(list(map(str, Status)), fill_value=0)


def failure_effect(scores: pd.DataFrame, threshold: float = 0.5) -> pd.DataFrame:
    """Sensitivity and specificity if the eyes with no score are dismissed, or referred.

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
        rows[name] = {
            "eyes": eyes,
            "unscored": unscored,
            "scored_only": right / scored,
            "unscored_as_normal": (right + unscored * (label == 0)) / eyes,
            "unscored_as_glaucoma": (right + unscored * (label == 1)) / eyes,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("rate")
