"""Where every eye went, and what the failures cost."""

import pandas as pd

from onh_toolkit import published as paper
from onh_toolkit.stats.accuracy import calls

STATUSES = ["ok", "no_cup", "failed", "excluded", "refused", "unfamiliar"]


def flow(eyes: pd.DataFrame) -> pd.DataFrame:
    """Eyes of each group at each step from the cohort's list to the measures.

    Excluded, unreadable, failed and measured add up to those listed. The cupless and the
    manually mended are among the measured.
    """
    steps = {"Listed": pd.Series(True, eyes.index)}
    if {"status", "modality", "manual"} <= set(eyes):
        status, read = eyes["status"], eyes["modality"].notna()
        measured = status.isin(["ok", "no_cup"])
        steps |= {
            "Excluded for quality": status == "excluded",
            "File missing or unusable": (status == "failed") & ~read,
            "Fit failed": (status == "failed") & read,
            "Measured": measured,
            "of which cupless": status == "no_cup",
            "of which manual (mended fits)": measured & eyes["manual"],
        }
    marks = pd.DataFrame(steps)
    table = pd.DataFrame({g: marks[eyes["label"] == k].sum() for k, g in paper.GROUPS.items()})
    people = {step: eyes["patient"][rows].nunique() for step, rows in steps.items()}
    return table.assign(all=marks.sum(), people=pd.Series(people)).rename_axis("step")


def status_counts(scores: pd.DataFrame) -> pd.Series:
    """How many eyes of a score table have each status."""
    return scores["status"].value_counts().reindex(STATUSES, fill_value=0)


def failure_effect(scores: pd.DataFrame, threshold: float = 0.5) -> pd.DataFrame:
    """Sensitivity and specificity of the scored eyes, and of all eyes if those with no score
    are taken as normal (missed) or as glaucoma (referred).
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
